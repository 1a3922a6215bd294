#include "config/query.h"

#define SETTINGS_STRUCT struct query
#include "config/fields.h"

#define LIST(member, what) ITEMS(member, what, ",\n", 256)

static const char *const sorts[] = { [QUERY_BY_SELF] = "self", [QUERY_BY_TOTAL] = "total", NULL };

static const char *const counts[] = { [QUERY_COUNTS_AUTO] = "auto",
				      [QUERY_COUNTS_EXACT] = "exact",
				      [QUERY_COUNTS_SAMPLED] = "sampled",
				      NULL };

/* clang-format off */
#define STORE_ROWS                                                                                 \
	{ .heading = "What to read",                                                               \
	  .name = "since", TEXT(since, "TIME"),                                                    \
	  .help = "Only what was recorded after this: 10m (ago), 03:15 or 2030-01-31 03:15" },     \
	{ .name = "until", TEXT(until, "TIME"),                                                    \
	  .help = "Only what was recorded before this" },                                          \
	{ .name = "match", LIST(match, "LABEL=VALUE"),                                             \
	  .help = "Only the samples with this label. It may have !=, wildcards and a|b" },         \
	{ .name = "state-dir", TEXT(state_dir, "DIR"),                                             \
	  .help = "The store to read if no file is given, in place of the daemon's" }

#define INPUT_ROWS                                                                                 \
	STORE_ROWS,                                                                                \
	{ .name = "type", TEXT(type, "NAME"),                                                      \
	  .help = "A sample type such as inuse_space, a kind such as memory, or a bpftrace map" }, \
	{ .name = "focus", TEXT(focus, "REGEX"),                                                   \
	  .help = "Only the stacks with a function or a file that matches" },                      \
	{ .name = "ignore", TEXT(ignore, "REGEX"),                                                 \
	  .help = "None of the stacks with a function or a file that matches" },                   \
	{ .name = "hide-kernel", SWITCH(hide_kernel),                                              \
	  .help = "Count the kernel's frames towards their callers" },                             \
	{ .name = "hide-system", SWITCH(hide_system),                                              \
	  .help = "Count the frames of the system's libraries towards their callers" },      \
	{ .name = "depth", NUMBER(depth, 0, PROFILE_MAX_DEPTH),                                    \
	  .help = "Only this many frames of each stack, from its leaf" },                          \
	{ .name = "min-count", NUMBER(min_count, 0, INT64_MAX),                                    \
	  .help = "None of the stacks whose value, in the type's own unit, is under this" },       \
	{ .name = "debug-dir", TEXT(debug_dirs, "DIR[:DIR]"),                                      \
	  .help = "Where to find debug files for unnamed code, in place of /usr/lib/debug" }

#define FRAME_ROWS                                                                                 \
	{ .name = "frames", CHOICE(frames, frame_mode_names),                                      \
	  .help = "Show the application's frames or all; auto hides only in interpreted stacks" }, \
	{ .name = "app", TEXT(app, "REGEX"),                                                       \
	  .help = "The application's files, if they are installed among its libraries" }

#define OUTPUT_ROWS(what)                                                                          \
	{ .heading = "Output",                                                                     \
	  .name = "output", .letter = 'o', TEXT(output, "FILE"), .help = (what) },                 \
	{ .name = "format", CHOICE(format, profile_format_names),                                  \
	  .help = "The output's format, where its name does not tell" }

#define TABLE_ROWS                                                                                 \
	{ .name = "json", SWITCH(json),                                                            \
	  .help = "Print JSON, with exact values and every row" },                                 \
	{ .name = "limit", .letter = 'n', NUMBER(limit, 0, UINT32_MAX),                            \
	  .help = "The most rows in a table, in place of 20; 0 for all" }

const struct setting report_options[] = {
	INPUT_ROWS,
	FRAME_ROWS,
	{ .heading = "What to show, in place of the top functions",
	  .name = "tree", SWITCH(tree),
	  .help = "The call tree" },
	{ .name = "function", TEXT(function, "NAME"),
	  .help = "One function's lines, callers and callees" },
	{ .name = "lines", SWITCH(lines),
	  .help = "The top lines of source" },
	{ .name = "source-dir", TEXT(source_dirs, "DIR[:DIR]"),
	  .help = "Where the source files are, if not at their recorded paths" },
	{ .name = "by", TEXT(by, "LABEL"),
	  .help = "The total for each value of a label" },
	{ .name = "growth", SWITCH(growth),
	  .help = "The call sites whose bytes in use rise fastest" },
	{ .name = "timeline", SWITCH(timeline),
	  .help = "The rate over time, with new versions and incidents" },
	{ .name = "wakers", SWITCH(wakers),
	  .help = "Each wait beside the function and the process that ended it" },
	{ .name = "idle", SWITCH(idle),
	  .help = "Count the waits of threads that had nothing to do" },
	OUTPUT_ROWS("Write x.html or x.svg, a flame graph; or convert to x.pb.gz or x.folded"),
	TABLE_ROWS,
	{ .name = "sort", CHOICE(sort, sorts), .preset = "self",
	  .help = "What ranks the top functions" },
};

const struct setting diff_options[] = {
	INPUT_ROWS,
	FRAME_ROWS,
	{ .heading = "Comparing",
	  .name = "normalize", SWITCH(normalize),
	  .help = "Scale BEFORE to the time that AFTER ran, or to its total if that is unknown" },
	{ .name = "counts", CHOICE(counts, counts), .preset = "auto",
	  .help = "Whether values are exact, or samples that have noise" },
	{ .name = "idle", SWITCH(idle),
	  .help = "Count the waits of threads that had nothing to do" },
	{ .name = "no-pairing", SWITCH(no_pairing),
	  .help = "Take no function for a renamed or inlined one" },
	{ .name = "fail-above", TEXT(fail_above, "PERCENT"),
	  .help = "Exit with 1 if a function grew, beyond noise, by over this much of BEFORE" },
	OUTPUT_ROWS("Write x.html or x.svg, a red and blue flame graph"),
	TABLE_ROWS,
};

const struct setting merge_options[] = {
	INPUT_ROWS,
	{ .heading = "Labels",
	  .name = "drop-label", LIST(drop_labels, "LABEL"),
	  .help = "Leave this label out. It may have wildcards" },
	{ .name = "rename-label", LIST(rename_labels, "OLD=NEW"),
	  .help = "Give a label another name" },
	{ .name = "split-by", TEXT(split_by, "LABEL"),
	  .help = "Write one file for each value of this label" },
	OUTPUT_ROWS("Where to write: x.pb.gz, x.folded, x.html, x.svg, or - for stdout"),
	{ .name = "drop-build-ids", SWITCH(drop_build_ids),
	  .help = "Leave them out, so that go tool pprof takes files from PPROF_BINARY_PATH" },
};

const struct setting changes_options[] = {
	STORE_ROWS,
	{ .name = "type", TEXT(type, "NAME"),
	  .help = "Only cpu, alloc_space or inuse_space; or offcpu or faults in their place" },
	TABLE_ROWS,
};

const struct setting incidents_options[] = {
	STORE_ROWS,
	{ .heading = "Output",
	  .name = "output", .letter = 'o', TEXT(output, "FILE"),
	  .help = "Write one incident's page, as x.html" },
	TABLE_ROWS,
};

const struct setting serve_options[] = {
	{ .heading = "Serving",
	  .name = "state-dir", TEXT(state_dir, "DIR"),
	  .help = "The store to show, in place of the daemon's" },
	{ .name = "listen", TEXT(listen, "[IP:]PORT"), .preset = QUERY_SERVE_ADDRESS,
	  .help = "Where to listen. A bare port is on loopback" },
	{ .name = "listen-token-file", TEXT(listen_token_file, "FILE"),
	  .help = "Holds the token that requests must give. Needed beyond loopback" },
};
/* clang-format on */

const size_t nr_report_options = ARRAY_SIZE(report_options);
const size_t nr_diff_options = ARRAY_SIZE(diff_options);
const size_t nr_merge_options = ARRAY_SIZE(merge_options);
const size_t nr_changes_options = ARRAY_SIZE(changes_options);
const size_t nr_incidents_options = ARRAY_SIZE(incidents_options);
const size_t nr_serve_options = ARRAY_SIZE(serve_options);

#include "agent/commands/offline.h"

#include <jansson.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "agent/commands/changes.h"
#include "agent/commands/default_store.h"
#include "agent/commands/incidents.h"
#include "agent/commands/offline_output.h"
#include "agent/commands/serve.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "config/help.h"
#include "profile/unnamed.h"
#include "report/diff/diff.h"
#include "report/diff/gate.h"
#include "report/filter.h"
#include "report/flame/flame.h"
#include "report/late_names.h"
#include "report/lines.h"
#include "report/load.h"
#include "report/marks.h"
#include "report/trim.h"
#include "report/views.h"
#include "report/waits.h"

#define EXIT_GREW 1
#define EXIT_ERROR 2
#define STDIN_PATIENCE_MS 3000

/* Something is piped in, and is not at its end before it has begun, as under cron. */
static bool stdin_has_data(void)
{
	struct pollfd input = { STDIN_FILENO, POLLIN };
	struct stat st;
	int waiting = 0;

	if (fstat(STDIN_FILENO, &st) < 0 || !(S_ISFIFO(st.st_mode) || S_ISREG(st.st_mode)))
		return false;
	/* ssh gives a command a pipe that may never speak. */
	if (poll(&input, 1, STDIN_PATIENCE_MS) == 0) {
		log_info("waiting for stdin; to read the store, give --since");
		poll(&input, 1, -1);
	}
	if (ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting)
		return true;
	log_info("stdin is empty, so this is from the daemon's store");
	return false;
}

static int choose_default_input(const struct query *query, struct selection *selection,
				struct error *err)
{
	if (selection->paths.len)
		return 0;
	if (query->command != QUERY_DIFF && !query->state_dir && !selection_has_range(selection) &&
	    stdin_has_data()) {
		strings_add(&selection->paths, "-");
		return 0;
	}
	return default_store_add(query, &selection->paths, err);
}

static int read_renames(const struct query *query, struct labels *renames, struct error *err)
{
	vec_for_each(text, &query->rename_labels) {
		AUTO(free) char *copy = xstrdup(*text);
		char *old, *new;
		bool negated;

		if (!text_split_test(copy, &old, &new, &negated) || negated || !*old || !*new)
			return error_msg(err, -EINVAL, "--rename-label: '%.80s' is not OLD=NEW",
					 *text);
		labels_set(renames, old, new);
	}
	return 0;
}

/* @side is one of a diff's, or NULL. */
static int choose(const struct query *query, const char *side, uint64_t now_ns,
		  struct selection *selection, struct error *err)
{
	if (filter_stacks(NULL, 0, query, err) < 0 ||
	    selection_init(selection, query, side ? NR_SIDES : 0, now_ns, err) < 0 ||
	    (side && selection_narrow(selection, side, now_ns, err) < 0))
		return error_code(err);
	return choose_default_input(query, selection, err);
}

static int load(const struct query *query, const struct selection *selection,
		struct load_options options, struct dataset *dataset, struct error *err)
{
	AUTO(labels) struct labels renames = {};
	AUTO(free) const char **drops = xcalloc(query->drop_labels.len + 1, sizeof(*drops));

	for (size_t i = 0; i < query->drop_labels.len; i++)
		drops[i] = query->drop_labels.items[i];
	if (filter_set_view(dataset, query, err) < 0 || read_renames(query, &renames, err) < 0)
		return error_code(err);
	options.type = query->type;
	options.edits =
		(struct copier_edits){ *drops ? drops : NULL, renames.len ? &renames : NULL };
	if (load_dataset(selection, &options, dataset, err) < 0)
		return error_code(err);
	if (query->command != QUERY_MERGE || query->debug_dirs)
		late_names_add(dataset, query->debug_dirs ?: settings_find("debug-dir")->preset);
	if (query->command != QUERY_MERGE)
		filter_demangle(dataset);
	return 0;
}

static char *title_of(const struct query *query)
{
	AUTO(strings) struct strings words = {};

	for (size_t i = 0; i < MIN(query->arguments.len, 3); i++)
		strings_add(&words, strchr(query->arguments.items[i], '=') ?
					    query->arguments.items[i] :
					    text_basename(query->arguments.items[i]));
	if (query->arguments.len > words.len)
		strings_add(&words, "...");
	strings_add_all(&words, &query->match);
	return words.len ? strings_join(&words, ", ") : xstrdup("smolder");
}

static bool is_new(struct interner *seen, const char *name)
{
	uint32_t count = interner_count(seen);

	return interner_add_str(seen, name) == count;
}

static void mention_other_types(const struct dataset *dataset, struct measure shown,
				struct sheet *sheet)
{
	AUTO(strings) struct strings others = {};
	AUTO(interner) struct interner seen = {};

	interner_add_str(&seen, measure_name(shown));
	vec_for_each(profile, &dataset->profiles)
		for (struct measure it = { *profile }; it.index < it.profile->types.len; it.index++)
			if (profile_nr_samples(*profile) && is_new(&seen, measure_name(it)))
				strings_add(&others, measure_name(it));

	AUTO(free) char *all = strings_join(&others, ", ");

	if (others.len)
		sheet_say(sheet, "--type also has %s.", all);
}

static void mention_unnamed_code(struct measure measure, struct sheet *sheet)
{
	struct unnamed_survey survey = unnamed_survey(measure.profile, measure.index);
	AUTO(free) char *advice = unnamed_advice(&survey);

	if (advice)
		sheet_say(sheet, "%s.", advice);
}

/* Scripts get every frame unless they ask. */
static enum frame_mode mode_of_tables(const struct query *query)
{
	return query->json && !query->frames_given ? FRAMES_ALL : query->frames;
}

/* Scripts, gates and converted files get every wait. */
static bool hides_idle_waits(const struct query *query)
{
	return !query->idle && !query->json && !query->fail_above &&
	       query->command != QUERY_MERGE &&
	       (!query->output || profile_format_is_graph(query->format));
}

static int print_report(const struct query *query, const struct dataset *dataset, struct error *err)
{
	AUTO(sheet) struct sheet sheet = {};
	struct measure measure;

	if (dataset_find(dataset, query->type, &measure, err) < 0)
		return error_code(err);

	bool is_of_waits = measure.profile->kind == PROFILE_OFFCPU;

	measure.view.mode = mode_of_tables(query);
	sheet_init(&sheet, measure, query->limit, query->json);
	if (query->growth) {
		if (view_growth(&sheet, dataset, measure, err) < 0)
			return error_code(err);
	} else {
		AUTO(free) char *span = sheet_describe_span(sheet.root, dataset, measure);

		sheet_say(&sheet, "%s: %s", measure_name(measure), span);
	}
	if (!query->type)
		mention_other_types(dataset, measure, &sheet);
	if (is_of_waits && dataset->idle_note)
		sheet_say(&sheet, "%s --idle shows it.", dataset->idle_note);
	if (!query_names_a_view(query) &&
	    (!is_of_waits || query->json || query->frames_given || query->sort == QUERY_BY_TOTAL))
		view_top(&sheet, measure, query->sort == QUERY_BY_TOTAL);
	if (!query_names_a_view(query) && is_of_waits && (query->json || !sheet.tables.len))
		view_waits(&sheet, measure);
	if ((query->wakers && view_wakers(&sheet, measure, query->idle, err) < 0) ||
	    (query->timeline && view_timeline(&sheet, dataset, measure, err) < 0))
		return error_code(err);
	if (query->tree)
		view_tree(&sheet, measure);
	if (query->lines && !query->function &&
	    lines_rank(&sheet, measure, query->sort == QUERY_BY_TOTAL, query->source_dirs, err) < 0)
		return error_code(err);
	if ((query->function &&
	     view_function(&sheet, measure, query->function, query->source_dirs, err) < 0) ||
	    (query->by && view_label(&sheet, measure, query->by, err) < 0))
		return error_code(err);
	if (!query->json && !query->by)
		mention_unnamed_code(measure, &sheet);
	sheet_print(&sheet, stdout);
	return 0;
}

/* Whoever reads the file will divide by its duration. */
static void leave_out_gaps(struct dataset *dataset)
{
	vec_for_each(profile, &dataset->profiles)
		if (dataset->covered_ns)
			(*profile)->duration_ns = MIN((*profile)->duration_ns, dataset->covered_ns);
}

static int report(struct query *query, struct error *err)
{
	AUTO(selection) struct selection selection = {};
	AUTO(dataset) struct dataset dataset = {};
	AUTO(free) char *title = title_of(query);
	bool prints = !query->output || query->json || query_names_a_view(query);
	bool has_timeline = query->timeline || (!prints && query->format == PROFILE_FORMAT_HTML);

	if (query->growth && (!query->type || strcmp(query->type, "memory") == 0)) {
		free(query->type);
		query->type = xstrdup("inuse_space");
	}
	if (query->wakers && !query->type)
		query->type = xstrdup("offcpu");
	if (choose(query, NULL, clock_unix_ns(), &selection, err) < 0 ||
	    load(query, &selection,
		 (struct load_options){ .with_slots = has_timeline || query->growth }, &dataset,
		 err) < 0)
		return query->wakers && strstr(err->text, "no sample type") ?
			       error_remedy(err,
					    "--wakers needs a recording with --profile offcpu") :
			       error_code(err);
	if (has_timeline)
		marks_add(&dataset, &selection);
	if (hides_idle_waits(query))
		waits_drop_idle(&dataset);
	if (filter_stacks(&dataset, 1, query, err) < 0)
		return error_code(err);
	trim_stacks(&dataset, 1, query);
	if (query->drop_build_ids)
		filter_drop_build_ids(&dataset);
	if (prints && print_report(query, &dataset, err) < 0)
		return error_code(err);
	if (query->format == PROFILE_FORMAT_PPROF)
		leave_out_gaps(&dataset);
	return query->output ? offline_write_dataset(query, &dataset, title, err) : 0;
}

static int write_diff(const struct query *query, struct diff *diff, struct error *err)
{
	AUTO(free) char *title = title_of(query);
	AUTO(bytes) struct bytes content = {};
	const struct flame_caption caption = { title, measure_name(diff->measures[BEFORE]),
					       measure_unit(diff->measures[BEFORE]), true };

	if (query->format == PROFILE_FORMAT_HTML) {
		diff_restack_whole(diff);
		flame_page_of_diff(&diff->stacks, &caption, &content);
	} else {
		flame_svg(&diff->stacks, &caption, &content);
	}
	return offline_write(query->output, &content, err);
}

/* Returns the exit status, or an error. */
static int judge(const struct query *query, const struct dataset *sides, struct error *err)
{
	AUTO(diff) struct diff diff = {}, of_json = {};
	AUTO(sheet) struct sheet sheet = {};

	if (diff_init(&diff, sides, query, query->frames, err) < 0)
		return error_code(err);

	/* The gate goes by the view that people get, so that --json cannot change its verdict. */
	bool views_differ =
		frames_are_charged(&diff.stacks.frames) && mode_of_tables(query) == FRAMES_ALL;

	if (views_differ && diff_init(&of_json, sides, query, FRAMES_ALL, err) < 0)
		return error_code(err);
	sheet_init(&sheet, diff.measures[BEFORE], query->limit, query->json);
	diff_describe(views_differ ? &of_json : &diff, &sheet);
	if (diff.measures[BEFORE].profile->kind == PROFILE_OFFCPU &&
	    (sides[BEFORE].idle_note || sides[AFTER].idle_note))
		sheet_say(&sheet, "Idle waiting is left out of both; --idle shows it.");

	bool grew = query->fail_above && gate_check(&diff, query->fail_share, &sheet);

	if (query->output && write_diff(query, &diff, err) < 0)
		return error_code(err);
	if (!query->output || query->json || (grew && strcmp(query->output, "-") != 0))
		sheet_print(&sheet, stdout);
	if (query->fail_above &&
	    !profile_total(diff.measures[AFTER].profile, diff.measures[AFTER].index))
		log_warn(
			"AFTER has no samples, so the gate cannot fail; check it, and any --focus");
	if (grew)
		log_error("a function grew by more than %s of the total before", query->fail_above);
	return grew ? EXIT_GREW : EXIT_SUCCESS;
}

struct sides {
	struct selection selections[NR_SIDES];
	struct dataset of[NR_SIDES];
};

static void cleanup_sides(struct sides *sides)
{
	for (enum side side = BEFORE; side < NR_SIDES; side++) {
		selection_fini(&sides->selections[side]);
		dataset_fini(&sides->of[side]);
	}
}

static int check_sides_differ(const struct sides *sides, struct error *err)
{
	const struct profile *before = *sides->of[BEFORE].profiles.items;
	const struct profile *after = *sides->of[AFTER].profiles.items;

	if (selection_differs_only_in_time(&sides->selections[BEFORE], &sides->selections[AFTER]) &&
	    before->time_ns == after->time_ns && before->duration_ns == after->duration_ns)
		return load_refuse_shared(before->time_ns, before->duration_ns, err);
	return 0;
}

static int compare(const struct query *query, struct error *err)
{
	static const char *const names[] = { [BEFORE] = "before", [AFTER] = "after" };
	AUTO(sides) struct sides sides = {};
	uint64_t now_ns = clock_unix_ns();

	for (enum side side = BEFORE; side < NR_SIDES; side++)
		if (choose(query, query->arguments.items[side], now_ns, &sides.selections[side],
			   err) < 0)
			return error_wrap(err, "%s", names[side]);
	for (enum side side = BEFORE; side < NR_SIDES; side++) {
		const struct load_options options = { .other_side = &sides.selections[!side] };

		if (load(query, &sides.selections[side], options, &sides.of[side], err) < 0)
			return error_wrap(err, "%s", names[side]);
		if (hides_idle_waits(query))
			waits_drop_idle(&sides.of[side]);
	}
	if (check_sides_differ(&sides, err) < 0 ||
	    filter_stacks(sides.of, NR_SIDES, query, err) < 0)
		return error_code(err);
	trim_stacks(sides.of, NR_SIDES, query);
	return judge(query, sides.of, err);
}

static int run(char **argv, struct error *err)
{
	AUTO(query) struct query query = {};

	if (query_parse(&query, argv, err) < 0)
		return error_code(err);
	if (query.wants_help) {
		help_print_command(query_command_row(*argv), stdout);
		return 0;
	}
	if (offline_check_output(&query, err) < 0)
		return error_code(err);
	if (query.command == QUERY_CHANGES)
		return changes_run(&query, err);
	if (query.command == QUERY_INCIDENTS)
		return incidents_run(&query, err);
	if (query.command == QUERY_SERVE)
		return serve_run(&query, err);
	return query.command == QUERY_DIFF ? compare(&query, err) : report(&query, err);
}

int offline_run(char **argv)
{
	struct error err;

	alloc_exit_on_failure(EXIT_ERROR);
	/* Left to itself, jansson would leave out the rows that it had no memory for. */
	json_set_alloc_funcs(xmalloc, free);

	int status = run(argv, &err);

	if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
		status = error_set(&err, -errno, "cannot write stdout");
	if (status < 0)
		log_error("%s", err.text);
	return status < 0 ? EXIT_ERROR : status;
}

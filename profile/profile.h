/*
 * A profile in memory, shaped like pprof's. Everything is interned: adding what is already there
 * returns the same id, and adding a sample that is already there adds to its values. String ids
 * count from 0, which is ""; mapping, function and location ids count from 1. A profile belongs to
 * one thread at a time.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "base/interner.h"
#include "profile/kind.h"

/* Kernel frames have address 0, and a mapping named "[kernel]" or "[kernel:MODULE]". */
#define PROFILE_KERNEL_MAPPING "[kernel]"

#define PROFILE_JIT_MAPPING "[jit]"
/* An interpreter's frames have a mapping such as "[runtime:python]". */
#define PROFILE_RUNTIME_PREFIX "[runtime:"

#define PROFILE_LABEL_PID "pid"
#define PROFILE_LABEL_COMM "comm"
#define PROFILE_LABEL_THREAD "thread_name"
#define PROFILE_LABEL_SERVICE "service_name"
#define PROFILE_LABEL_VERSION "service_version"
/* "unknown" on the allocations of a process whose frees were not all seen. */
#define PROFILE_LABEL_IN_USE "in_use"
/* Of an object in the Java heap, which has no in-use figures. */
#define PROFILE_LABEL_CLASS "class"
/* Why a thread was off the CPU. */
#define PROFILE_LABEL_WAIT "wait_reason"
/* What it waited on: see profile/wait_class.h. */
#define PROFILE_LABEL_WAIT_ON "wait_on"
/* Who ended the wait. The stack has its frames from the root, with ';' between. */
#define PROFILE_LABEL_WAKER "waker"
#define PROFILE_LABEL_WAKER_STACK "waker_stack"
#define PROFILE_LABEL_WAKER_COMM "waker_comm"
#define PROFILE_LABEL_WAKER_SERVICE "waker_service"
#define PROFILE_LABEL_SPAN "span_id"
#define PROFILE_LABEL_TRACE "trace_id"
/* The keys, with spaces between, of the sample's labels that must make no series. */
#define PROFILE_LABEL_LOCAL "local_labels"

#define PROFILE_MAX_COMMENTS 256
/* These four are for what is read from files. */
#define PROFILE_MAX_TYPES 64
#define PROFILE_MAX_DEPTH 16384
#define PROFILE_MAX_LABELS 256
#define PROFILE_MAX_ENTRIES (1 << 23) /* samples, locations, functions and strings together */
#define PROFILE_NUMBER_SIZE 24
/* Pyroscope cuts longer ones, and refuses the profile if that splits a character. */
#define PROFILE_MAX_STRING_BYTES 65535

enum profile_mapping_flag {
	PROFILE_HAS_FUNCTIONS = 1 << 0,
	PROFILE_HAS_FILENAMES = 1 << 1,
	PROFILE_HAS_LINE_NUMBERS = 1 << 2,
	PROFILE_HAS_INLINE_FRAMES = 1 << 3,
};

/* These structs are interned as bytes, so none has padding. Names are string ids. */

struct profile_type {
	uint32_t type, unit;
};

struct profile_mapping {
	uint64_t start, limit, file_off;
	uint32_t filename, build_id; /* the build-id is in hex */
};

struct profile_function {
	uint32_t name, system_name, filename, start_line;
};

struct profile_line {
	uint32_t function, line;
};

struct profile_location {
	uint64_t address;
	uint32_t mapping; /* 0 for none */
	uint32_t nr_lines;
	struct profile_line lines[]; /* the innermost inlined function first */
};

/* A string label if @str is not 0, else a numeric one. */
struct profile_label {
	uint32_t key, str;
	int64_t num;
	uint32_t unit, reserved;
};

struct profile_sample {
	const uint32_t *locations; /* leaf first */
	size_t nr_locations;
	const struct profile_label *labels;
	size_t nr_labels;
	const int64_t *values; /* one for each of the profile's types */
	uint32_t label_set;    /* from profile_sample() alone: equal for equal labels, and dense */
};

struct profile {
	enum profile_kind kind;
	uint64_t time_ns, duration_ns; /* time_ns is the start, in Unix time */
	int64_t period;		       /* in the unit of period_type */
	struct profile_type period_type;
	VEC(struct profile_type) types;
	uint32_t default_type;	/* a type's name, or 0 for the last type */
	VEC(uint32_t) comments; /* string ids */
	struct profile *lives;	/* owned, or NULL; see profile/lives.h. Copies do not get it. */

	/* Read these through the functions below. */
	struct interner strings, mappings, functions, locations, stacks, label_sets, samples;
	VEC(uint8_t) mapping_flags;
	VEC(int64_t) values;
	struct bytes scratch;
};

/* An empty profile with the sample types of @kind. The caller sets its times and its period. */
MUST_CHECK struct profile *profile_new(enum profile_kind kind);
void profile_free(struct profile *profile); /* accepts NULL */
DEFINE_AUTO(profile)

/* Ill-formed UTF-8 is repaired, and overlong text is cut. NULL is taken for "". */
uint32_t profile_add_string(struct profile *profile, const char *text);
uint32_t profile_add_string_len(struct profile *profile, const char *text, size_t len);
/* Add the main executable's first. @flags join those that the mapping already has. */
uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping,
			     unsigned int flags);
uint32_t profile_add_function(struct profile *profile, const struct profile_function *function);
/* Give every location a line, since servers drop frames that have none. */
uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
			      const struct profile_line *lines, size_t nr_lines);
/* The order of labels does not matter. Those with an empty string or a bare 0 are left out. */
void profile_add_sample(struct profile *profile, const struct profile_sample *sample);
/* The same in two steps, for many samples with the same labels. The second gives the index. */
uint32_t profile_add_label_set(struct profile *profile, const struct profile_label *labels,
			       size_t count);
size_t profile_add_row(struct profile *profile, const uint32_t *locations, size_t nr_locations,
		       uint32_t label_set, const int64_t *values);
/* A sample with no stack and no value. It says that a snapshot has these labels, and is empty. */
void profile_add_empty(struct profile *profile, uint32_t label_set);
/* A location that is a function's name and no more. */
uint32_t profile_add_frame(struct profile *profile, uint32_t mapping, const char *name);
/* Only before the first sample. */
void profile_add_type(struct profile *profile, const struct profile_type_name *name);
/* Repeats, and those past PROFILE_MAX_COMMENTS, are left out. */
void profile_add_comment(struct profile *profile, const char *text);

/* Leaves only the @kept sample types from index @first, and their values. */
void profile_keep_types(struct profile *profile, size_t first, size_t kept);
/* Takes the in-use types, and their values, out of a memory profile. */
void profile_drop_snapshots(struct profile *profile);

struct profile_label profile_label_str(struct profile *profile, const char *key, const char *value);
struct profile_label profile_label_num(struct profile *profile, const char *key, int64_t value);

/* What these return lives as long as the profile, except that adding a sample moves values. */
const char *profile_string(const struct profile *profile, uint32_t id);
const struct profile_mapping *profile_mapping(const struct profile *profile, uint32_t id);
unsigned int profile_mapping_flags(const struct profile *profile, uint32_t id);
const struct profile_function *profile_function(const struct profile *profile, uint32_t id);
const struct profile_location *profile_location(const struct profile *profile, uint32_t id);
size_t profile_bytes(const struct profile *profile); /* of memory */
size_t profile_nr_samples(const struct profile *profile);
struct profile_sample profile_sample(const struct profile *profile, size_t index);

/* The value of the string label @key on @sample, or NULL. */
const char *profile_sample_label(const struct profile *profile, const struct profile_sample *sample,
				 const char *key);
/* That of a label of either sort. A number is written to @number. */
const char *profile_sample_text(const struct profile *profile, const struct profile_sample *sample,
				const char *key, char number[PROFILE_NUMBER_SIZE]);
/* The name of its mapping, or "". */
const char *profile_location_file(const struct profile *profile,
				  const struct profile_location *location);
bool profile_location_in_kernel(const struct profile *profile,
				const struct profile_location *location);
/* The function at @line of @location, or "[unknown]". A location without lines is one frame. */
const char *profile_frame_name(const struct profile *profile,
			       const struct profile_location *location, size_t line);
/* The index of the sample type named @type, or of the default one for NULL; -1 if there is none. */
int profile_find_type(const struct profile *profile, const char *type);
/* Whether it tells of one moment, as bytes in use do, and so does not add up over time. */
bool profile_type_is_snapshot(const struct profile *profile, size_t type_index);
bool profile_has_snapshots(const struct profile *profile);
int64_t profile_total(const struct profile *profile, size_t type_index);
/* "samples, cpu", for messages. The caller frees it. */
MUST_CHECK char *profile_describe_types(const struct profile *profile);

/* Against the limits for files. */
MUST_CHECK int profile_check_sample_size(size_t depth, size_t nr_labels, struct error *err);
MUST_CHECK int profile_check_size(const struct profile *profile, struct error *err);

/* Whether a label ties its sample to a trace. */
static inline bool profile_label_is_link(const char *key)
{
	return strcmp(key, PROFILE_LABEL_SPAN) == 0 || strcmp(key, PROFILE_LABEL_TRACE) == 0;
}

/* Whether @key is in @listed, a value of PROFILE_LABEL_LOCAL, or is that label's own. */
static inline bool profile_label_is_local(const char *key, const char *listed)
{
	for (size_t len; *listed; listed += len + (listed[len] == ' ')) {
		len = strcspn(listed, " ");
		if (len == strlen(key) && memcmp(listed, key, len) == 0)
			return true;
	}
	return strcmp(key, PROFILE_LABEL_LOCAL) == 0;
}

/* Values come from files too, so sums saturate. */
static inline int64_t profile_value_add(int64_t a, int64_t b)
{
	int64_t sum;

	if (__builtin_add_overflow(a, b, &sum))
		return b < 0 ? INT64_MIN : INT64_MAX;
	return sum;
}

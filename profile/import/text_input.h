/* What the readers of text formats share. */
#pragma once

#include "profile/import/input.h"

struct text_frame {
	const char *name;
	const char *file;   /* the binary, or NULL */
	const char *source; /* or NULL */
	uint32_t line;
};

struct text_label {
	char key[16];
	const char *text; /* NULL for a number */
	int64_t number;
};

/* The location that a name had last. */
struct text_location {
	const struct profile *profile;
	uint32_t file, id;
};

struct text_input {
	char *rest; /* lines are cut from it in place */
	size_t line_number;
	bool line_is_indented;
	struct profile_list *profiles;
	struct interner names; /* of the profiles that this input added */

	/* The sample being read, which belongs to no profile until it is added. */
	VEC(struct text_frame) frames; /* leaf first */
	VEC(struct text_label) labels;
	VEC(uint32_t) locations;
	VEC(struct profile_label) added_labels;
	size_t last_sample; /* the index, in its profile, of the one added last */
	struct arena made_names;
	VEC(struct text_location) recent; /* by the name's string id */
};

/* A failure is on the current line. */
typedef int text_parser(struct text_input *input, struct error *err);

text_parser folded_parse, bpftrace_parse, perf_script_parse, dtrace_parse, heaptrack_parse;
/* These take a line without blanks at its ends, and may change it. */
bool bpftrace_starts_entry(char *line);
bool perf_script_starts_sample(char *line);
bool dtrace_is_frame(char *line);
bool heaptrack_starts_site(char *line);

/* The next line, without blanks at its ends; NULL after the last. */
char *text_input_line(struct text_input *input);
/* The profile called @name, made with these @types if it is new; NULL if there are too many. */
struct profile *text_input_profile(struct text_input *input, const char *name,
				   const struct profile_type_name *types, size_t nr_types);
/* Adds a frame on the root's side of the sample being read. */
void text_input_push(struct text_input *input, struct text_frame frame);
/* "[libc.so.6]", for code in @file that has no symbol. It lives as long as @input. */
char *text_input_unnamed(struct text_input *input, const char *file);
bool text_input_is_kernel_file(const char *file);
/*
 * Adds the sample that has been read, and starts another. @profile may be NULL, which is an error.
 */
MUST_CHECK int text_input_add(struct text_input *input, struct profile *profile,
			      const int64_t *values, struct error *err);
void text_input_reverse(struct text_frame *frames, size_t count);
/* Cuts "+0x1f" or "+31" off @name. */
void text_input_cut_offset(char *name);
/* Whether @text is a whole number and nothing else. Too large a one saturates. */
bool text_input_integer(const char *text, int64_t *value);
void text_input_fini(struct text_input *input);

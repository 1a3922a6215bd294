/*
 * The output of perf script. A sample is "COMM PID[/TID] [CPU] TIME: PERIOD EVENT:", and then
 * either its frames, one to a line, or its only frame on the same line: "ADDRESS SYMBOL+OFFSET
 * (FILE)".
 */
#include "profile/text_input.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define MAX_WORDS 24

struct header {
	char *comm, *event, *rest;
	int64_t pid, tid; /* the pid is 0 if only the thread is given */
	int64_t period;	  /* 0 if it is not given */
	double time_s;
};

struct parser {
	struct text_input *input;
	struct header header;
	struct arena names; /* that were made up for frames with no symbol */
	double first_s, last_s;
};

static bool is_made_of(const char *word, const char *chars, const char *end)
{
	size_t len = strspn(word, chars), end_len = strlen(end);

	return len && strncmp(word + len, end, end_len) == 0 &&
	       (!word[len + end_len] || isblank((unsigned char)word[len + end_len]));
}

static bool is_event(const char *word)
{
	return !isdigit((unsigned char)*word) && word[strcspn(word, " \t") - 1] == ':';
}

/* From the word that would be the pid. A comm can hold blanks and digits, so each is tried. */
static bool read_from(char *const *word, char *const *end, struct header *header)
{
	char *slash;

	if (!is_made_of(*word, DIGITS "/-", ""))
		return false;
	*header = (struct header){ .tid = strtoll(*word, &slash, 10) };
	if (*slash == '/') {
		header->pid = header->tid;
		header->tid = strtoll(slash + 1, NULL, 10);
	}
	word++;
	word += word < end && **word == '[' && is_made_of(*word + 1, DIGITS "-", "]");

	bool has_time = word < end && is_made_of(*word, DIGITS ".", ":");

	if (has_time)
		header->time_s = strtod(*word++, NULL);
	if (word + 1 < end && is_made_of(*word, DIGITS, "") && is_event(word[1]))
		header->period = strtoll(*word++, NULL, 10);
	if (word < end && is_event(*word))
		header->event = *word++;
	header->rest = word < end ? *word : NULL;
	return has_time || header->event;
}

/* It changes @line only if that is a header. */
static bool read_header(char *line, struct header *header)
{
	char *words[MAX_WORDS];
	size_t count = 0;

	if (!strchr(line, ':'))
		return false;
	for (char *at = line; *at && count < MAX_WORDS; at += strspn(at, " \t")) {
		words[count++] = at;
		at += strcspn(at, " \t");
	}
	for (size_t i = 1; i < count; i++) {
		if (!read_from(words + i, words + count, header))
			continue;
		words[i][-1] = '\0';
		header->comm = text_trim(line);
		if (header->event)
			header->event[strcspn(header->event, " \t") - 1] = '\0';
		return true;
	}
	return false;
}

bool perf_script_starts_sample(char *line)
{
	struct header header;

	return !strchr(line, ';') && read_header(line, &header);
}

/* Cuts the last brackets off @text, and returns what was in them; NULL if it ends otherwise. */
static char *cut_file(char *text)
{
	char *end = text + strlen(text), *at = end;

	if (!text_ends_with(text, ")"))
		return NULL;
	for (int depth = 0; at-- > text && (depth += (*at == ')') - (*at == '('));)
		;
	if (at < text || (at > text && at[-1] != ' '))
		return NULL;
	*at = end[-1] = '\0';
	return at + 1;
}

static bool read_frame(struct parser *p, char *line)
{
	size_t digits = strspn(line, DIGITS "abcdef");

	if (!digits || (line[digits] && line[digits] != ' '))
		return false;

	const char *file = cut_file(line + digits);
	char *name = text_trim(line + digits);
	bool in_kernel = digits == 16 && *line == 'f';

	if (file && (strcmp(file, "inlined") == 0 || strcmp(file, "[unknown]") == 0))
		file = NULL;
	text_input_cut_offset(name);
	if (file && !in_kernel && (!*name || strcmp(name, "[unknown]") == 0)) {
		AUTO(free)
		char *made = xasprintf(*file == '[' ? "%s" : "[%s]", text_basename(file));

		name = arena_dup(&p->names, made, strlen(made));
	}
	if (file && text_starts_with(text_basename(file), "perf-") && text_ends_with(file, ".map"))
		file = PROFILE_JIT_MAPPING;
	if (p->input->frames.len <= PROFILE_MAX_DEPTH)
		vec_push(&p->input->frames,
			 (struct text_frame){ *name ? name : "[unknown]",
					      in_kernel ? PROFILE_KERNEL_MAPPING : file });
	return true;
}

static bool is_clock(const char *event)
{
	return text_starts_with(event, "cpu-clock") || text_starts_with(event, "task-clock");
}

static struct profile *profile_for(struct text_input *input, const char *event, bool has_period)
{
	const struct profile_kind_info *cpu = &profile_kinds[PROFILE_CPU];
	const struct profile_type_name types[] = { cpu->types[0], { event, "count" } };

	if (!event)
		return text_input_profile(input, "", types, 1);
	if (!has_period || !is_clock(event))
		return text_input_profile(input, event, types, ARRAY_SIZE(types));

	/* Under a name of its own, or ticks without a period could be added to nanoseconds. */
	AUTO(free) char *timed = xasprintf("%s ns", event);
	struct profile *profile = text_input_profile(input, timed, cpu->types, cpu->nr_types);

	if (profile)
		profile->kind = PROFILE_CPU;
	return profile;
}

static int end_sample(struct parser *p, struct error *err)
{
	struct text_input *input = p->input;
	struct header header = p->header;

	if (!header.comm)
		return 0;
	p->header.comm = NULL;
	p->first_s = p->first_s && p->first_s < header.time_s ? p->first_s : header.time_s;
	p->last_s = MAX(p->last_s, header.time_s);
	/* What follows a tracepoint's name is its arguments, which are no frame. */
	if (!input->frames.len && header.rest && text_ends_with(header.rest, ")"))
		read_frame(p, header.rest);
	vec_push(&input->labels, (struct text_label){ PROFILE_LABEL_COMM, header.comm });
	vec_push(&input->labels, (struct text_label){ PROFILE_LABEL_PID, NULL, header.pid });
	vec_push(&input->labels, (struct text_label){ "tid", NULL, header.tid });
	return text_input_add(input, profile_for(input, header.event, header.period),
			      (int64_t[]){ 1, header.period ?: 1 }, err);
}

static int read_lines(struct parser *p, struct error *err)
{
	struct text_input *input = p->input;
	bool had_files = false;

	for (char *line; (line = text_input_line(input));) {
		struct header header = {};
		bool has_file = text_ends_with(line, ")");

		if (!*line || *line == '#' || strstr(line, ": PERF_RECORD_"))
			continue;
		if (read_header(line, &header)) {
			if (end_sample(p, err) < 0)
				return error_code(err);
			p->header = header;
		} else if (had_files && !has_file && !*input->rest) {
			return error_msg(err, -EBADMSG, "the output is cut off in '%.60s'", line);
		} else if (read_frame(p, line)) {
			had_files = has_file;
		} else if (!input->line_is_indented) { /* which a line of source would be */
			return error_msg(
				err, -EBADMSG,
				"'%.60s' is neither a sample nor a frame; keep perf script's "
				"stderr out of the file",
				line);
		}
	}
	return end_sample(p, err);
}

int perf_script_parse(struct text_input *input, struct error *err)
{
	struct parser p = { .input = input };
	size_t first = input->profiles->len;
	int code = read_lines(&p, err);
	double span_s = MIN(p.last_s - p.first_s, 1e9);

	for (size_t i = first; span_s > 0 && i < input->profiles->len; i++)
		input->profiles->items[i]->duration_ns = (uint64_t)(span_s * NS_PER_SEC);
	arena_fini(&p.names);
	return code;
}

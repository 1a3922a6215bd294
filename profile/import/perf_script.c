/*
 * The output of perf script. A sample is "COMM PID[/TID] [CPU] MISC TIME: PERIOD EVENT:", of which
 * -F may leave parts out, and then either its frames, one to a line, or its only frame on the same
 * line: "ADDRESS SYMBOL+OFFSET (FILE)".
 */
#include "profile/import/text_input.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"
#define ADDRESS_WIDTH 16
#define MAX_WORDS 24

struct header {
	const char *comm;
	char *event, *rest;
	int64_t pid, tid; /* the pid is 0 if only the thread is given */
	int64_t period;	  /* 0 if it is not given */
	double time_s;
	bool has_time;
};

struct parser {
	struct text_input *input;
	struct header header;
	size_t nr_inlined; /* the last frames, if they wait for their file */
	uint64_t last_address;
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

static bool is_date(const char *word)
{
	return strspn(word, DIGITS) == 4 && word[4] == '-';
}

/* From the word that would follow the comm. A comm can hold blanks and digits, so each is tried. */
static bool read_from(char *const *word, char *const *end, struct header *header)
{
	bool has_tid = is_made_of(*word, DIGITS "/-", "") && !is_date(*word);
	char *slash;

	*header = (struct header){};
	if (has_tid) {
		header->tid = strtoll(*word++, &slash, 10);
		if (*slash == '/') {
			header->pid = header->tid;
			header->tid = strtoll(slash + 1, NULL, 10);
		}
	}
	word += word < end && **word == '[' && is_made_of(*word + 1, DIGITS "-", "]");
	word += word < end && is_made_of(*word, "KUHGg", ""); /* misc */
	if (word + 1 < end && is_date(*word) && is_made_of(word[1], DIGITS ":.", ""))
		word += 2;
	header->has_time = word < end && is_made_of(*word, DIGITS ".", ":") &&
			   (*word)[strspn(*word, DIGITS)] == '.';
	if (header->has_time)
		header->time_s = strtod(*word++, NULL);
	if (word + 1 < end && is_made_of(*word, DIGITS, "") && is_event(word[1]))
		header->period = strtoll(*word++, NULL, 10);
	if (word < end && is_event(*word))
		header->event = *word++;
	header->rest = word < end ? *word : NULL;
	return header->has_time || (has_tid && header->event);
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
	for (size_t i = 0; i < count; i++) {
		/* Without a time, a frame or a comment could pass for a header. */
		if (!read_from(words + i, words + count, header) ||
		    (!header->has_time && (!i || text_starts_with(line, "# "))))
			continue;
		if (i)
			words[i][-1] = '\0';
		header->comm = i ? text_trim(line) : "";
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

static bool is_frame(const char *line)
{
	size_t digits = strspn(line, HEX);

	return digits && (!line[digits] || isblank((unsigned char)line[digits]));
}

/* perf-map-agent writes a Java method with those inlined into it as "outer->inner". */
static void add_generated_frames(struct text_input *input, char *name)
{
	for (char *at = name + strlen(name); at > name + 2; at--) {
		if (at[-2] == '-' && at[-1] == '>' && at[-3] != ' ' &&
		    isalpha((unsigned char)*at)) {
			text_input_push(input, (struct text_frame){ at, PROFILE_JIT_MAPPING });
			at[-2] = '\0';
		}
	}
	text_input_push(input, (struct text_frame){ name, PROFILE_JIT_MAPPING });
}

static void read_frame(struct parser *p, char *line)
{
	struct text_input *input = p->input;
	size_t digits = strspn(line, HEX);
	uint64_t address = strtoull(line, NULL, 16);
	const char *file = cut_file(line + digits);
	char *name = text_trim(line + digits);
	bool is_inlined = file && strcmp(file, "inlined") == 0;
	bool in_kernel = (digits == ADDRESS_WIDTH && *line == 'f') ||
			 (file && text_input_is_kernel_file(file));

	if (file && (is_inlined || strcmp(file, "[unknown]") == 0))
		file = NULL;
	text_input_cut_offset(name);
	if (file && !in_kernel && (!*name || strcmp(name, "[unknown]") == 0))
		name = text_input_unnamed(input, file);
	if (in_kernel)
		file = PROFILE_KERNEL_MAPPING;
	if (address != p->last_address || p->nr_inlined > input->frames.len)
		p->nr_inlined = 0;
	for (; file && p->nr_inlined; p->nr_inlined--)
		input->frames.items[input->frames.len - p->nr_inlined].file = file;
	p->nr_inlined = is_inlined ? p->nr_inlined + 1 : 0;
	p->last_address = address;
	if (file && text_starts_with(text_basename(file), "perf-") && text_ends_with(file, ".map"))
		add_generated_frames(input, name);
	else
		text_input_push(input, (struct text_frame){ *name ? name : "[unknown]", file });
}

/* perf calls a tracepoint "GROUP:NAME", and puts only modifiers after another event's colon. */
static bool is_tracepoint(const char *event)
{
	const char *colon = event ? strchr(event, ':') : NULL;

	return colon && colon[1 + strspn(colon + 1, "ukhIGHpPSDWeb")];
}

/*
 * The frame of a sample that has no call chain, or NULL. It follows any arguments and data address,
 * and is told from them by its address, which is padded to a fixed width.
 */
static char *find_only_frame(const struct header *header)
{
	char *found = NULL;

	for (char *at = header->rest; (at = strchr(at, ' '));) {
		size_t blanks = strspn(at, " ");

		at += blanks;
		if (is_frame(at) && blanks + strspn(at, HEX) > ADDRESS_WIDTH)
			found = at;
	}
	if (!is_tracepoint(header->event))
		return found ?: is_frame(header->rest) ? header->rest : NULL;
	if (!found && is_frame(header->rest) && text_ends_with(header->rest, ")"))
		return header->rest;
	return found && (text_ends_with(found, ")") || strchr(found, ' ') == strrchr(found, ' ')) ?
		       found :
		       NULL;
}

/* Registers, the instruction and the like come last, on the sample's line or on their own. */
static void cut_trailing_fields(char *line)
{
	static const char *const fields[] = { "ABI:", "ilen:", "insn:", "IPC:" };

	for (char *colon = line; (colon = strchr(colon, ':')); colon++) {
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
			size_t len = strlen(fields[i]) - 1;
			char *start = colon - MIN(len, (size_t)(colon - line));

			if (*start == *fields[i] && text_starts_with(start, fields[i]) &&
			    colon[1] != ':' && (start == line || start[-1] == ' ')) {
				*start = '\0';
				text_trim(line);
				return;
			}
		}
	}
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

	char *only_frame = !input->frames.len && header.rest ? find_only_frame(&header) : NULL;

	if (only_frame)
		read_frame(p, only_frame);
	p->nr_inlined = 0;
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

		/* A bar starts a line of source code. */
		if (*line == '|' || strstr(line, ": PERF_RECORD_"))
			continue;
		cut_trailing_fields(line);

		bool has_file = text_ends_with(line, ")");

		if (read_header(line, &header)) {
			if (end_sample(p, err) < 0)
				return error_code(err);
			p->header = header;
		} else if (is_frame(line)) {
			if (had_files && !has_file && !*input->rest)
				return error_msg(err, -EBADMSG, "the output is cut off in '%.60s'",
						 line);
			had_files = has_file;
			read_frame(p, line);
		} else if (*line && *line != '#' && !input->line_is_indented) {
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
	return code;
}

/* "root;caller;leaf 12" */
#include "profile/import/text_input.h"

#include <ctype.h>
#include <math.h>

#include "base/text.h"

/* How far to look for the bracket that closes around a semicolon. */
#define BRACKET_REACH 512

static bool closes_later(const char *text, int depth)
{
	for (int i = 0; depth && text[i] && i < BRACKET_REACH; i++)
		depth += (text[i] == '(') - (text[i] == ')');
	return !depth;
}

/* Names hold semicolons too: Java's f(La;)V and La;::f, and Rust's [u8; 32]. */
static char *end_of_frame(char *at)
{
	for (int parens = 0, squares = 0;; at++) {
		at += strcspn(at, "()[];");
		if (!*at)
			return at;
		parens = MAX(parens + (*at == '(') - (*at == ')'), 0);
		squares = MAX(squares + (*at == '[') - (*at == ']'), 0);
		if (*at == ';' && !(parens && closes_later(at, parens)) &&
		    !(squares && at[1] == ' ') && !text_starts_with(at, ";::"))
			return at;
	}
}

static void add_frame(struct text_input *input, char *name)
{
	static const char *const suffixes[][2] = { { "_[k]", PROFILE_KERNEL_MAPPING },
						   { "_[j]", PROFILE_JIT_MAPPING },
						   { "_[i]", NULL } };
	const char *file = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		if (text_ends_with(name, suffixes[i][0])) {
			name[strlen(name) - strlen(suffixes[i][0])] = '\0';
			file = suffixes[i][1];
		}
	}
	if (*name)
		text_input_push(input, (struct text_frame){ name, file });
}

static void read_stack(struct text_input *input, char *stack)
{
	while (*stack) {
		char *name = stack, *end = end_of_frame(stack);

		stack = end + (*end != '\0');
		*end = '\0';
		add_frame(input, text_trim(name));
	}
	text_input_reverse(input->frames.items, input->frames.len);
}

static bool read_count(const char *text, int64_t *count)
{
	char *end;

	if (text_input_integer(text, count))
		return true;

	double value = strtod(text, &end);

	*count = fabs(value) < 0x1p62 ? llround(value) : 0;
	return isdigit((unsigned char)*text) && !*end && !strpbrk(text, "xX") &&
	       fabs(value) < 0x1p62;
}

static const char *fault_of(const struct text_input *input, const char *line, const char *count)
{
	size_t digits = strspn(line, "0123456789abcdef");

	if (*count && !count[strspn(count, "0123456789")])
		return "has a count that does not fit in 63 bits";
	if (input->line_is_indented && digits && line[digits] == ' ')
		return "looks like a frame from perf script; its -F needs comm, tid and time";
	if (interner_count(&input->names))
		return "does not end with a count; the file may be cut off";
	return "is not pprof, folded stacks such as 'main;work 12', or the output of bpftrace, "
	       "perf script, dtrace or heaptrack_print";
}

static char *last_word(char *line)
{
	char *word = line + strlen(line);

	while (word > line && !isblank((unsigned char)word[-1]))
		word--;
	return word;
}

int folded_parse(struct text_input *input, struct error *err)
{
	static const struct profile_type_name type = { "samples", "count" };
	/* A name may end in a number, but not the last name of every stack. */
	bool has_two_counts = true, has_calls = false;

	for (char *line; (line = text_input_line(input));) {
		char *count = last_word(line);
		int64_t value, other;

		if (!*line || text_starts_with(line, "# ") || strcmp(line, "#") == 0)
			continue;
		if (!read_count(count, &value))
			return error_msg(err, -EBADMSG, "'%.60s' %s", line,
					 fault_of(input, line, count));
		*count = '\0';
		line = text_trim(line);
		has_two_counts = has_two_counts && read_count(last_word(line), &other);
		read_stack(input, line);
		has_calls |= input->frames.len > 1;
		if (text_input_add(input, text_input_profile(input, "", &type, 1), &value, err) < 0)
			return error_code(err);
	}
	if (has_two_counts && has_calls)
		return error_msg(
			err, -EBADMSG,
			"every stack has two counts, as difffolded writes them; give its two "
			"inputs to smolder diff, or if the first number is part of a name, "
			"put ';' after it");
	return 0;
}

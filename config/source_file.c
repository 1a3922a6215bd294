/*
 * The settings file: lines of NAME = VALUE or NAME: VALUE, comments, and a [smolder] heading.
 * inih would not do. Debian's build cuts each line at 200 bytes, which a URL or a list of rules
 * passes, and it knows nothing of quotes.
 */
#include "config/sources.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "config/spelling.h"

#define MAX_FILE_BYTES ((size_t)1 << 20)
#define BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct parser {
	char *rest; /* of the file */
	int line_number;
	const char *section; /* "" before the first heading */
	struct assignments *out;
};

static char *trim_end(char *start, char *end)
{
	while (end > start && isspace((unsigned char)end[-1]))
		end--;
	*end = '\0';
	return start;
}

/* Text pasted from a web page has them for spaces. Those inside quotes are meant. */
static void blank_no_break_spaces(char *line)
{
	char *to = line;
	const char *from = line;
	size_t len = strcspn(line, "\"'\r\n");

	while (from < line + len) {
		bool found = text_starts_with(from, NO_BREAK_SPACE);

		*to++ = (char)(found ? ' ' : *from);
		from += found ? strlen(NO_BREAK_SPACE) : 1;
	}
	/* The slack goes to the front, where it is only more indent. */
	memmove(line + (from - to), line, (size_t)(to - line));
	memset(line, ' ', (size_t)(from - to));
}

/* Cuts the next line out of the file, without the blanks around it. */
static char *next_line(struct parser *p)
{
	blank_no_break_spaces(p->rest);

	char *start = p->rest + strspn(p->rest, " \t\v\f");
	char *end = start + strcspn(start, "\r\n");

	p->rest = end + (text_starts_with(end, "\r\n") ? 2 : *end != '\0');
	p->line_number++;
	return trim_end(start, end);
}

static bool starts_comment(const char *text)
{
	return *text == '#' || *text == ';';
}

/* Cuts the value out of @text, which follows the '=' of a line. NULL if its quotes are wrong. */
static char *extract_value(char *text)
{
	char *start = text + strspn(text, " \t");
	char *end = start;

	if (*start == '"' || *start == '\'') {
		end = strchr(start + 1, *start);
		if (!end)
			return NULL;

		const char *after = end + 1 + strspn(end + 1, " \t");

		*end = '\0';
		return !*after || starts_comment(after) ? start + 1 : NULL;
	}
	while (*end && !(starts_comment(end) && isblank((unsigned char)end[-1])))
		end++;
	return trim_end(start, end);
}

static int read_pair(struct parser *p, const char *name, char *after_name, struct error *err)
{
	const struct setting *setting = settings_find(name);
	const struct setting *nearest = setting ?: settings_nearest(name, false);

	if (*p->section && !spelling_equal(p->section, "smolder"))
		return error_msg(
			err, -EINVAL,
			"'%.80s' is under the unknown section [%s]; use [smolder], or no section",
			name, p->section);
	if (!nearest)
		return error_msg(err, -EINVAL, "unknown setting '%.80s'; see smolder --help", name);
	if (!setting)
		return error_msg(err, -EINVAL, "unknown setting '%.80s'; did you mean %s?", name,
				 nearest->name);
	if (setting == settings_find("config"))
		return error_msg(err, -EINVAL,
				 "one settings file cannot name another; use --config");

	const char *value = extract_value(after_name);

	if (!value)
		return error_msg(err, -EINVAL,
				 "%s: the quotes do not enclose the value; put one at each end",
				 setting->name);
	vec_for_each(earlier, p->out)
		if (earlier->setting == setting && !setting_is_list(setting) &&
		    strcmp(earlier->value, value) != 0)
			return error_msg(err, -EINVAL,
					 "%s has another value on line %d; remove one of the two",
					 setting->name, earlier->origin.line);
	vec_push(p->out, (struct assignment){
				 setting, xstrdup(value), { CONFIG_FROM_FILE, p->line_number } });
	return 0;
}

static int read_line(struct parser *p, char *line, struct error *err)
{
	if (!*line || starts_comment(line))
		return 0;

	bool is_heading = *line == '[';
	char *end = strpbrk(line, is_heading ? "]" : "=:");

	if (!end)
		return error_msg(
			err, -EINVAL,
			"this line is not a setting; write NAME = VALUE, or start a comment with #");
	if (!is_heading)
		return read_pair(p, trim_end(line, end), end + 1, err);
	*end = '\0';
	p->section = line + 1;
	return 0;
}

int sources_read_file(const char *path, struct assignments *out, struct error *err)
{
	AUTO(bytes) struct bytes text = { 0 };

	if (file_read(AT_FDCWD, path, MAX_FILE_BYTES, &text, err) < 0)
		return error_remedy(
			err, "name a readable settings file with --config, or none with --config=");
	if (memchr(text.items, '\0', text.len))
		return error_msg(err, -EINVAL, "%s is UTF-16, or not text; save it as UTF-8", path);

	struct parser p = { .rest = (char *)text.items, .section = "", .out = out };

	if (text_starts_with(p.rest, BOM))
		p.rest += strlen(BOM);
	while (*p.rest)
		if (read_line(&p, next_line(&p), err) < 0)
			return error_wrap(err, "%s:%d", path, p.line_number);
	return 0;
}

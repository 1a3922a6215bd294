/*
 * The calls to allocation functions in heaptrack_print's output. Each site is a count and its
 * frames, and then, unless backtraces are not merged, a count and the frames of each of its chief
 * callers. A frame is a name, which "at FILE:LINE" and "in BINARY" may follow. The other sections
 * list the same stacks again with rounded sizes, and are passed over.
 */
#include "profile/import/text_input.h"

#include "base/text.h"

#define SITE " calls to allocation functions with "
#define CALLERS " calls with "
#define TOTAL "calls to allocation functions: "

struct parser {
	struct text_input *input;
	bool in_site, in_callers;
	size_t nr_site_frames;
	bool site_has_callers;
	int64_t site_calls, callers_calls; /* what is left of the site's, and those being read */
	int64_t listed_calls;
};

/* Whether @line is a number and then @words. */
static bool read_count(const char *line, const char *words, int64_t *count)
{
	char *end;

	*count = strtoll(line, &end, 10);
	return end != line && text_starts_with(end, words) && *count != INT64_MIN;
}

bool heaptrack_starts_site(char *line)
{
	int64_t count;

	return read_count(line, SITE, &count);
}

/* Leaves the site's frames in place for its next callers. */
static int add_calls(struct parser *p, int64_t count, struct error *err)
{
	static const struct profile_type_name type = { "alloc_objects", "count" };

	if (count &&
	    text_input_add(p->input, text_input_profile(p->input, "", &type, 1), &count, err) < 0)
		return error_code(err);
	p->input->frames.len = p->nr_site_frames;
	p->listed_calls = profile_value_add(p->listed_calls, count);
	return 0;
}

static int end_callers(struct parser *p, struct error *err)
{
	if (!p->in_callers)
		return 0;
	p->in_callers = false;
	p->site_calls = profile_value_add(p->site_calls, -p->callers_calls);
	return add_calls(p, p->callers_calls, err);
}

static int end_site(struct parser *p, struct error *err)
{
	if (!p->in_site)
		return 0;
	if (end_callers(p, err) < 0)
		return error_code(err);
	if (p->site_has_callers)
		text_input_push(p->input, (struct text_frame){ "[other callers]" });
	p->in_site = p->site_has_callers = false;
	p->nr_site_frames = 0;
	return add_calls(p, p->site_calls, err);
}

static void read_frame_line(struct parser *p, char *line)
{
	struct text_input *input = p->input;
	struct text_frame *last = input->frames.len > p->nr_site_frames ?
					  &input->frames.items[input->frames.len - 1] :
					  NULL;
	char *colon = strrchr(line, ':');

	if (last && text_starts_with(line, "in ")) {
		last->file = line + strlen("in ");
		if (text_starts_with(last->name, "0x"))
			last->name = text_input_unnamed(input, last->file);
	} else if (last && colon && text_starts_with(line, "at ")) {
		*colon = '\0';
		last->source = line + strlen("at ");
		last->line = (uint32_t)strtoul(colon + 1, NULL, 10);
	} else {
		/* A function that the last one was inlined into does not repeat the binary. */
		text_input_push(input, (struct text_frame){ line, last ? last->file : NULL });
	}
}

static bool ends_site(const char *line)
{
	static const char *const starts[] = { "PEAK MEMORY ", "MOST ", "MEMORY LEAKS",
					      "total runtime: " };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (text_starts_with(line, starts[i]))
			return true;
	return text_starts_with(line, "and ") && text_ends_with(line, " other places");
}

static int read_line(struct parser *p, char *line, struct error *err)
{
	int64_t count;

	if (read_count(line, SITE, &count)) {
		if (end_site(p, err) < 0)
			return error_code(err);
		p->in_site = true;
		p->site_calls = count;
	} else if (p->in_site && read_count(line, CALLERS, &count)) {
		if (end_callers(p, err) < 0)
			return error_code(err);
		p->nr_site_frames = p->input->frames.len;
		p->in_callers = p->site_has_callers = true;
		p->callers_calls = count;
	} else if (ends_site(line)) {
		return end_site(p, err);
	} else if (p->in_site) {
		read_frame_line(p, line);
	} else if (text_starts_with(line, TOTAL)) {
		/* Only the top sites are listed, and shares must be of all calls. */
		read_count(line + strlen(TOTAL), "", &count);
		text_input_push(p->input, (struct text_frame){ "[other sites]" });
		if (add_calls(p,
			      count > p->listed_calls && p->listed_calls >= 0 ?
				      count - p->listed_calls :
				      0,
			      err) < 0)
			return error_code(err);
		p->listed_calls = 0;
	}
	return 0;
}

int heaptrack_parse(struct text_input *input, struct error *err)
{
	struct parser p = { input };

	for (char *line; (line = text_input_line(input));)
		if (*line && read_line(&p, line, err) < 0)
			return error_code(err);
	return end_site(&p, err);
}

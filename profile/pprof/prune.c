#include "profile/pprof/prune.h"

#include <ctype.h>
#include <regex.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/copier.h"

/* The pattern comes from a file, and regcomp() can take exponential time and memory. */
#define MAX_PATTERN_LEN 4096
#define MAX_NESTING 3
#define MAX_REPEATS 64
#define REPEATS "*+?"

struct pattern {
	regex_t regex;
	bool is_set;
};

/* What becomes of a location. */
struct cut {
	bool matches;
	uint32_t rest; /* in the new profile: its lines outside the match, or 0 for none */
};

static void cleanup_pattern(struct pattern *pattern)
{
	if (pattern->is_set)
		regfree(&pattern->regex);
}

static void put(struct bytes *out, const char *text)
{
	vec_append(out, text, strlen(text));
}

/* Returns where the bracket expression at @at ends, or NULL. POSIX has no escapes in one. */
static const char *translate_class(const char *at, struct bytes *out)
{
	vec_push(out, (uint8_t)*at++);
	for (; *at != ']'; at++) {
		if (!*at || *at == '[' || (*at == '^' && at[1] == ']'))
			return NULL;
		if (*at == '\\' && at[1] && strchr("dw", at[1]))
			put(out, *++at == 'd' ? "0-9" : "A-Za-z0-9_");
		else if (*at == '\\' && (!ispunct((unsigned char)*++at) || strchr("[]^-", *at)))
			return NULL;
		else
			vec_push(out, (uint8_t)*at);
	}
	vec_push(out, ']');
	return at[-1] == '[' ? NULL : at;
}

/* From the part of RE2's syntax that producers use to POSIX's. The whole name must match. */
static bool translate(const char *text, struct bytes *out)
{
	int depth = 0, repeats = 0;

	put(out, "^(");
	for (const char *at = text; *at; at++) {
		depth += (*at == '(') - (*at == ')');
		repeats += strchr(REPEATS, *at) != NULL;
		if (depth < 0 || depth > MAX_NESTING || repeats > MAX_REPEATS || *at == '{')
			return false;
		if (*at == '[') {
			at = translate_class(at, out);
			if (!at)
				return false;
		} else if (*at == '\\' && at[1] == 'd') {
			put(out, "[0-9]");
			at++;
		} else if (*at == '\\') {
			if (!*++at || (isalnum((unsigned char)*at) && !strchr("wWsS", *at)))
				return false;
			/* With a backslash, glibc takes these for anchors. */
			put(out, strchr("<>`'", *at) ? "" : "\\");
			vec_push(out, (uint8_t)*at);
		} else if (*at == '^' || *at == '$') {
			if (*at == '^' ? at > text && !strchr("(|:", at[-1]) : !strchr(")|", at[1]))
				return false;
		} else {
			vec_push(out, (uint8_t)*at);
			if (text_starts_with(at, "(?:"))
				at += 2;
			else if (strchr(REPEATS, *at) && at[1] == '?')
				at++; /* laziness does not change what matches */
			if (strchr("(" REPEATS, *at) && at[1] && strchr(REPEATS, at[1]))
				return false;
		}
	}
	vec_append(out, ")$", sizeof(")$"));
	return true;
}

static bool compile(struct pattern *pattern, const char *field, const char *text)
{
	AUTO(bytes) struct bytes posix = {};

	if (!*text)
		return true;
	pattern->is_set =
		strlen(text) <= MAX_PATTERN_LEN && translate(text, &posix) &&
		regcomp(&pattern->regex, (char *)posix.items, REG_EXTENDED | REG_NOSUB) == 0;
	if (!pattern->is_set)
		log_warn(
			"the profile's %s, '%.80s', is too complex, so all frames are kept; to apply "
			"it, convert the file with go tool pprof -proto",
			field, text);
	return pattern->is_set;
}

static bool matches(const struct pattern *pattern, const char *name)
{
	return pattern->is_set && regexec(&pattern->regex, name, 0, NULL, 0) == 0;
}

/* pprof matches a name without its parameters, and without the dot of PowerPC's entry points. */
static char *bare_name(const char *name)
{
	const char *start = name + (*name == '.'), *end = start;

	for (; *end && *end != '('; end++) {
		if (text_starts_with(end, "operator()"))
			end += strlen("operator(");
	}
	while (text_starts_with(end, "(anonymous namespace)"))
		end += 1 + strcspn(end + 1, "(");
	return xstrndup(start, (size_t)(end - start));
}

static struct cut cut_location(struct copier *c, uint32_t id, const bool *drops)
{
	const struct profile_location *location = profile_location(c->from, id);
	size_t kept = location->nr_lines;

	while (kept && !drops[location->lines[kept - 1].function])
		kept--;
	if (!kept || kept == location->nr_lines)
		return (struct cut){ kept };
	return (struct cut){ true, copier_copy_lines(c, id, kept, location->nr_lines - kept) };
}

static void copy_sample(struct copier *c, const struct profile_sample *sample,
			const struct cut *cuts)
{
	const uint32_t *ids = sample->locations;
	size_t first = sample->nr_locations;

	while (first && cuts[ids[first - 1]].matches)
		first--;
	while (first && !cuts[ids[first - 1]].matches)
		first--;
	c->stack.len = 0;
	if (first && cuts[ids[first - 1]].rest)
		vec_push(&c->stack, cuts[ids[first - 1]].rest);
	for (size_t i = first; i < sample->nr_locations; i++)
		vec_push(&c->stack, cuts[ids[i]].rest ?: copier_copy_location(c, ids[i]));
	profile_add_row(c->to, c->stack.items, c->stack.len, copier_copy_labels(c, sample),
			sample->values);
}

void profile_prune(struct profile **profile, const char *drop, const char *keep)
{
	AUTO(pattern) struct pattern dropped = {}, kept = {};

	if (!*drop || !compile(&dropped, "drop_frames", drop) ||
	    !compile(&kept, "keep_frames", keep))
		return;

	AUTO(profile) struct profile *from = *profile;
	AUTO(free) bool *drops = xcalloc(interner_count(&from->functions) + 1, sizeof(*drops));
	AUTO(free) struct cut *cuts = xcalloc(interner_count(&from->locations) + 1, sizeof(*cuts));
	AUTO(copier) struct copier c = {};

	*profile = profile_new(PROFILE_OTHER);
	copier_init(&c, from, *profile, NULL, SIZE_MAX);
	copier_copy_preamble(&c);
	for (uint32_t id = 1; id <= interner_count(&from->functions); id++) {
		AUTO(free)
		char *name = bare_name(profile_string(from, profile_function(from, id)->name));

		drops[id] = *name && matches(&dropped, name) && !matches(&kept, name);
	}
	for (uint32_t id = 1; id <= interner_count(&from->locations); id++)
		cuts[id] = cut_location(&c, id, drops);
	for (size_t i = 0; i < profile_nr_samples(from); i++) {
		struct profile_sample sample = profile_sample(from, i);

		copy_sample(&c, &sample, cuts);
	}
}

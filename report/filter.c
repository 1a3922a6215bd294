#include "report/filter.h"

#include <regex.h>

#include "base/alloc.h"
#include "profile/copier.h"
#include "profile/frames.h"
#include "symbolizer/demangler.h"

#define DEMANGLE_BUDGET_MS 10000
#define HIDDEN_MARKER "[hidden]"

enum mark {
	MARK_FOCUS = 1,
	MARK_IGNORE = 2,
	MARK_HIDE = 4,
};

struct pattern {
	regex_t regex;
	bool is_set;
};

static void cleanup_pattern(struct pattern *pattern)
{
	if (pattern->is_set)
		regfree(&pattern->regex);
}

/* @marks, by location, may be NULL. Samples that lack any of @needed are left out. */
static void rewrite(struct profile **profile, const struct copier_edits *edits,
		    const uint8_t *marks, uint8_t needed)
{
	AUTO(profile) struct profile *from = *profile;
	AUTO(copier) struct copier c = {};
	AUTO(frame_stack) struct frame_stack stack = {};

	*profile = profile_new(PROFILE_OTHER);
	copier_init(&c, from, *profile, edits, profile_nr_samples(from));
	copier_copy_header(&c);
	copier_copy_comments(&c);
	if (interner_count(&from->mappings))
		copier_copy_mapping(&c, 1);
	for (size_t i = 0; i < profile_nr_samples(from); i++) {
		struct profile_sample sample = profile_sample(from, i);
		uint8_t seen = 0;

		for (size_t at = 0; marks && at < sample.nr_locations; at++)
			seen |= marks[sample.locations[at]];
		if ((seen & MARK_IGNORE) || (seen & needed) != needed)
			continue;
		stack.len = 0;
		for (size_t at = 0; at < sample.nr_locations; at++)
			if (!marks || !(marks[sample.locations[at]] & MARK_HIDE))
				vec_push(&stack, copier_copy_location(&c, sample.locations[at]));
		if (!stack.len && sample.nr_locations)
			vec_push(&stack, profile_add_frame(c.to, 0, HIDDEN_MARKER));
		profile_add_row(c.to, stack.items, stack.len, copier_copy_labels(&c, &sample),
				sample.values);
	}
}

static const char *demangled(void *demangler, const char *name)
{
	return demangler_get(demangler, name);
}

void filter_demangle(struct dataset *dataset)
{
	vec_for_each(profile, &dataset->profiles) {
		AUTO(demangler) struct demangler demangler = { DEMANGLE_SHORT };

		for (uint32_t id = 1; id <= interner_count(&(*profile)->functions); id++) {
			const struct profile_function *function = profile_function(*profile, id);

			demangler_want(
				&demangler,
				profile_string(*profile, function->name ?: function->system_name));
		}
		if (!interner_count(&demangler.names))
			continue;
		demangler_run(&demangler, DEMANGLE_BUDGET_MS);
		rewrite(profile,
			&(struct copier_edits){ .rename_function = demangled, .ctx = &demangler },
			NULL, 0);
	}
}

static int compile(struct pattern *pattern, const char *flag, const char *text, struct error *err)
{
	int code = text ? regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB) : 0;
	char reason[100];

	pattern->is_set = text && !code;
	if (!code)
		return 0;
	regerror(code, &pattern->regex, reason, sizeof(reason));
	return error_msg(err, -EINVAL,
			 "--%s '%.80s': %s; put \\ before a bracket that is meant as one", flag,
			 text, reason);
}

static bool matches(const struct pattern *pattern, const char *name)
{
	return pattern->is_set && regexec(&pattern->regex, name, 0, NULL, 0) == 0;
}

static uint8_t *mark_locations(const struct profile *profile, const struct query *query,
			       const struct pattern *focus, const struct pattern *ignore)
{
	AUTO(frames) struct frames frames = {};
	AUTO(frame_map) struct frame_map map = {};
	uint32_t count = interner_count(&profile->locations);
	uint8_t *marks = xcalloc(count + 1, 1);

	frame_map_init(&map, &frames, profile);

	AUTO(free) uint8_t *of_frame = xcalloc(frames.all.len, 1);

	for (size_t i = 0; i < frames.all.len; i++)
		of_frame[i] = (matches(focus, frames.all.items[i].name) ? MARK_FOCUS : 0) |
			      (matches(ignore, frames.all.items[i].name) ? MARK_IGNORE : 0);
	for (uint32_t id = 1; id <= count; id++) {
		enum frame_class class = frame_class_of(profile, profile_location(profile, id));

		for (uint32_t at = map.starts[id]; at < map.starts[id + 1]; at++)
			marks[id] |= of_frame[map.ids.items[at]];
		if ((class == FRAME_KERNEL && query->hide_kernel) ||
		    (class == FRAME_SYSTEM && query->hide_system))
			marks[id] |= MARK_HIDE;
	}
	return marks;
}

int filter_stacks(struct dataset *dataset, const struct query *query, struct error *err)
{
	AUTO(pattern) struct pattern focus = {}, ignore = {};

	if (compile(&focus, "focus", query->focus, err) < 0 ||
	    compile(&ignore, "ignore", query->ignore, err) < 0)
		return error_code(err);
	if (!query->focus && !query->ignore && !query->hide_kernel && !query->hide_system)
		return 0;
	dataset_note_totals(dataset);
	vec_for_each(profile, &dataset->profiles) {
		AUTO(free) uint8_t *marks = mark_locations(*profile, query, &focus, &ignore);

		rewrite(profile, NULL, marks, query->focus ? MARK_FOCUS : 0);
	}
	return 0;
}

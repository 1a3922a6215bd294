#include "report/filter.h"

#include <regex.h>

#include "base/alloc.h"
#include "base/text.h"
#include "profile/copier.h"
#include "profile/frames.h"
#include "symbolizer/demangle/demangler.h"

#define DEMANGLE_BUDGET_MS 10000
#define HIDDEN_MARKER "[hidden]"

enum mark {
	MARK_FOCUS = 1,
	MARK_IGNORE = 2,
	MARK_HIDE = 4,
};

struct pattern {
	regex_t regex;
	const char *text; /* NULL if there is no pattern */
};

static void cleanup_pattern(struct pattern *pattern)
{
	if (pattern->text)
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
	copier_copy_preamble(&c);
	for (size_t i = 0; i < profile_nr_samples(from); i++) {
		struct profile_sample sample = profile_sample(from, i);
		uint8_t seen = 0;

		for (size_t at = 0; marks && at < sample.nr_locations; at++)
			seen |= marks[sample.locations[at]];
		if ((seen & MARK_IGNORE) || (seen & needed) != needed) {
			/* A snapshot with nothing left in it still outdates the one before. */
			if (profile_has_snapshots(from))
				profile_add_empty(c.to, copier_copy_labels(&c, &sample));
			continue;
		}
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

void filter_drop_build_ids(struct dataset *dataset)
{
	vec_for_each(profile, &dataset->profiles)
		rewrite(profile, &(struct copier_edits){ .drops_build_ids = true }, NULL, 0);
}

static int compile(struct pattern *pattern, const char *flag, const char *text, struct error *err)
{
	int code = text ? regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB) : 0;
	char reason[100];

	pattern->text = code ? NULL : text;
	if (!code)
		return 0;
	regerror(code, &pattern->regex, reason, sizeof(reason));
	return error_msg(err, -EINVAL,
			 "--%s '%.80s': %s; put \\ before a bracket that is meant as one", flag,
			 text, reason);
}

static bool matches_text(const struct pattern *pattern, const char *text)
{
	return *text && regexec(&pattern->regex, text, 0, NULL, 0) == 0;
}

/* A word such as "test" must not match every function below a folder of that name. */
static bool matches_file(const struct pattern *pattern, const char *path)
{
	return matches_text(pattern, strchr(pattern->text, '/') ? path : text_basename(path));
}

/* report/page/search.js does the same. */
static bool matches(const struct pattern *pattern, const struct frame *frame)
{
	if (!pattern->text)
		return false;
	if (frame->name != frame->function &&
	    (strcmp(frame->name, pattern->text) == 0 || matches_text(pattern, frame->name)))
		return true;
	return matches_text(pattern, frame->function) || matches_file(pattern, frame->source) ||
	       (*frame->binary != '[' && matches_file(pattern, frame->binary));
}

/* @of_frame has the marks of the patterns. */
static uint8_t *mark_locations(const struct frame_input *input, const struct query *query,
			       const uint8_t *of_frame)
{
	const struct profile *profile = input->profile;
	uint32_t count = interner_count(&profile->locations);
	uint8_t *marks = xcalloc(count + 1, 1);

	for (uint32_t id = 1; id <= count; id++) {
		enum frame_class class = frame_class_of(profile, profile_location(profile, id));

		for (uint32_t at = input->starts[id]; at < input->starts[id + 1]; at++)
			marks[id] |= of_frame[input->ids.items[at]];
		if ((class == FRAME_KERNEL && query->hide_kernel) ||
		    (class == FRAME_SYSTEM && query->hide_system))
			marks[id] |= MARK_HIDE;
	}
	return marks;
}

int filter_stacks(struct dataset *datasets, size_t count, const struct query *query,
		  struct error *err)
{
	AUTO(pattern) struct pattern focus = {}, ignore = {};
	AUTO(frames) struct frames frames = {};

	if (compile(&focus, "focus", query->focus, err) < 0 ||
	    compile(&ignore, "ignore", query->ignore, err) < 0)
		return error_code(err);
	if (!query->focus && !query->ignore && !query->hide_kernel && !query->hide_system)
		return 0;
	for (unsigned int side = 0; side < count; side++) {
		dataset_note_totals(&datasets[side]);
		vec_for_each(profile, &datasets[side].profiles)
			frames_add(&frames, *profile, side);
	}
	frames_settle(&frames);

	AUTO(free) uint8_t *of_frame = xcalloc(frames.all.len + 1, 1);
	const struct frame_input *input = frames.inputs.items;

	for (size_t i = 0; i < frames.all.len; i++)
		of_frame[i] = (matches(&focus, &frames.all.items[i]) ? MARK_FOCUS : 0) |
			      (matches(&ignore, &frames.all.items[i]) ? MARK_IGNORE : 0);
	for (size_t side = 0; side < count; side++) {
		vec_for_each(profile, &datasets[side].profiles) {
			AUTO(free) uint8_t *marks = mark_locations(input++, query, of_frame);

			rewrite(profile, NULL, marks, query->focus ? MARK_FOCUS : 0);
		}
	}
	return 0;
}

int filter_set_view(struct dataset *dataset, const struct query *query, struct error *err)
{
	struct pattern app;

	if (compile(&app, "app", query->app, err) < 0)
		return error_code(err);
	dataset->view.mode = query->frames;
	if (app.text)
		dataset->view.app = xmemdup(&app.regex, sizeof(app.regex));
	return 0;
}

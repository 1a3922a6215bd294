#include "agent/asides/aside.h"

#include "agent/row_frames.h"
#include "base/alloc.h"

static void list_frames(const struct aside *aside, struct row_frames *frames)
{
	const struct tally *tally = aside->tally;
	const struct window_row row = { tally->trace, tally->last_ns >= tally->trace->doubt_ns };

	row_frames_list(&row, aside->is_bare ? DETAIL_NONE : DETAIL_WHOLE, false, frames);
}

static const struct labels *labels_of(const struct trace *trace, struct discovery *discovery)
{
	static const struct labels none;

	if (trace->head.flags & TRACE_EXCLUDED)
		return NULL;
	return discovery ? discovery_labels(discovery, trace->process, &trace->head) : &none;
}

void asides_name(struct asides *asides, const struct convert_options *options)
{
	struct dictionary *dictionary = options->dictionary;
	AUTO(free) struct row_frames *frames = xmalloc(sizeof(*frames));
	bool needs_demangler = false;
	struct symbolized found;

	asides->names = profile_new(PROFILE_OTHER);
	dictionary_begin(dictionary, asides->names);
	vec_for_each(aside, &asides->all) {
		list_frames(aside, frames);
		for (size_t i = 0; i < frames->len; i++)
			if (!dictionary_find(dictionary, &frames->items[i], &found))
				needs_demangler |= dictionary_expect(dictionary, &frames->items[i]);
	}
	if (needs_demangler)
		dictionary_demangle(dictionary, options->demangle_budget_ms);
	vec_for_each(aside, &asides->all) {
		const struct labels *labels = labels_of(aside->tally->trace, options->discovery);

		aside->is_wanted = labels;
		labels_set_all(&aside->labels, labels);
		list_frames(aside, frames);
		for (size_t i = 0; i < frames->len; i++) {
			if (!dictionary_find(dictionary, &frames->items[i], &found))
				found = dictionary_add(dictionary, &frames->items[i]);
			vec_push(&aside->stack, found.location);
		}
	}
	dictionary_end(dictionary);
}

const char *asides_frame_name(const struct asides *asides, const struct aside *aside, size_t nth)
{
	return profile_frame_name(asides->names,
				  profile_location(asides->names, aside->stack.items[nth]), 0);
}

void cleanup_asides(struct asides *asides)
{
	vec_for_each(aside, &asides->all) {
		vec_fini(&aside->stack);
		labels_fini(&aside->labels);
	}
	vec_fini(&asides->all);
	profile_free(asides->names);
}

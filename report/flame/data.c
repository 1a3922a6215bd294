#include "report/flame/data.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "profile/merger.h"
#include "profile/thin.h"
#include "report/flame/fit.h"
#include "report/flame/text.h"
#include "report/tree.h"

struct numbers {
	uint32_t *items;
	size_t len, cap;
};

/* Stacks that share their callers. Nodes count from 1, and a parent comes before its children. */
struct trie {
	struct map ids;		    /* by parent and frame */
	struct numbers ups, frames; /* of each node; its parent is so many nodes back */
	struct numbers leaves;	    /* of each stack added */
};

static void cleanup_numbers(struct numbers *numbers)
{
	vec_fini(numbers);
}

static void cleanup_trie(struct trie *trie)
{
	map_fini(&trie->ids);
	vec_fini(&trie->ups);
	vec_fini(&trie->frames);
	vec_fini(&trie->leaves);
}

static void trie_add(struct trie *trie, const uint32_t *frames, size_t len)
{
	uint32_t node = 0;

	for (size_t i = 0; i < len; i++) {
		uint64_t key = (uint64_t)node << 32 | frames[i];
		uint32_t child = (uint32_t)map_get_num(&trie->ids, key);

		if (!child) {
			child = (uint32_t)trie->ups.len + 1;
			map_put_num(&trie->ids, key, child);
			vec_push(&trie->ups, child - node);
			vec_push(&trie->frames, frames[i]);
		}
		node = child;
	}
	vec_push(&trie->leaves, node);
}

/* Every value is written with a comma after it, which the end of its array or object takes back. */
static void put_end(struct bytes *out, char bracket)
{
	out->len -= out->items[out->len - 1] == ',';
	flame_printf(out, "%c,", bracket);
}

static void put_string(struct bytes *out, const char *key, const char *text)
{
	if (key)
		flame_printf(out, "\"%s\":", key);
	flame_put_json(out, text);
	vec_push(out, ',');
}

static void put_numbers(struct bytes *out, const char *key, const struct numbers *numbers)
{
	flame_printf(out, "\"%s\":[", key);
	vec_for_each(number, numbers)
		flame_printf(out, "%u,", *number);
	put_end(out, ']');
}

static void put_trie(struct bytes *out, const struct trie *trie)
{
	put_numbers(out, "ups", &trie->ups);
	put_numbers(out, "places", &trie->frames);
	put_numbers(out, "leaves", &trie->leaves);
}

/* Lists the frames that @trie has in @used, and numbers them there by their place in that list. */
static void renumber_frames(struct trie *trie, struct numbers *used)
{
	AUTO(map) struct map numbers = {}; /* each plus one */

	vec_for_each(frame, &trie->frames) {
		if (!map_get_num(&numbers, *frame)) {
			vec_push(used, *frame);
			map_put_num(&numbers, *frame, used->len);
		}
		*frame = (uint32_t)map_get_num(&numbers, *frame) - 1;
	}
}

/* Files are named by number, since many functions share each. */
static void put_frame(struct bytes *out, struct frame frame, struct interner *files)
{
	vec_push(out, '[');
	put_string(out, NULL, frame.name);
	flame_printf(out, "%d,%d,%u,", frame.class, frame.origin,
		     interner_add_str(files, frame.source));
	flame_printf(out, "%u,", interner_add_str(files, frame.binary));
	if (frame.name != frame.function || frame.was)
		put_string(out, NULL, frame.function);
	if (frame.was)
		put_string(out, NULL, frame.was);
	put_end(out, ']');
}

static void put_strings(struct bytes *out, const char *key, const struct interner *all)
{
	flame_printf(out, "\"%s\":[", key);
	for (uint32_t id = 0; id < interner_count(all); id++)
		put_string(out, NULL, interner_get(all, id));
	put_end(out, ']');
}

static void put_view(struct bytes *out, const struct frames *frames, struct frame_view view)
{
	put_string(out, "frameMode", frame_mode_names[view.mode]);
	flame_printf(out, "\"hasOrigins\":%s,",
		     frames->has_interpreted || view.app ? "true" : "false");
	flame_printf(out, "\"appIsNamed\":%s,", view.app ? "true" : "false");
}

/* Ends the data. */
static void put_page_end(struct bytes *out, const char *title)
{
	put_string(out, "title", title);
	flame_printf(out, "\"classes\":[");
	for (size_t i = 0; i < NR_FRAME_CLASSES; i++)
		put_string(out, NULL, frame_class_names[i]);
	put_end(out, ']');
	flame_printf(out, "\"noiseDeviations\":%g}", (double)NOISE_DEVIATIONS);
}

static void put_type(struct bytes *out, const char *name, const char *unit, bool is_snapshot)
{
	vec_push(out, '{');
	put_string(out, "name", name);
	put_string(out, "unit", unit);
	flame_printf(out, "\"snapshot\":%s,", is_snapshot ? "true" : "false");
}

static void put_types(struct bytes *out, const struct profile *profile)
{
	flame_printf(out, "\"types\":[");
	for (size_t type = 0; type < profile->types.len; type++) {
		struct measure measure = { profile, type };

		put_type(out, measure_name(measure), measure_unit(measure),
			 profile_type_is_snapshot(profile, type));
		flame_printf(out, "\"values\":[");
		for (size_t i = 0; i < profile_nr_samples(profile); i++)
			flame_printf(out, "%" PRId64 ",", profile_sample(profile, i).values[type]);
		put_end(out, ']');
		put_end(out, '}');
	}
	put_end(out, ']');
}

/* Label sets name their keys and values by number, since a timeline repeats them in every slot. */
static void put_label_set(struct bytes *out, const struct profile *profile,
			  const struct profile_sample *sample, struct interner *words)
{
	vec_push(out, '[');
	for (size_t i = 0; i < sample->nr_labels; i++) {
		const struct profile_label *label = &sample->labels[i];
		char number[PROFILE_NUMBER_SIZE];

		snprintf(number, sizeof(number), "%" PRId64, label->num);

		uint32_t key = interner_add_str(words, profile_string(profile, label->key));
		const char *value = label->str ? profile_string(profile, label->str) : number;

		flame_printf(out, "%u,%u,", key, interner_add_str(words, value));
	}
	put_end(out, ']');
}

static void put_labels(struct bytes *out, const struct profile *profile)
{
	AUTO(interner) struct interner words = {};
	AUTO(map) struct map numbers = {}; /* of each label set, plus one */
	AUTO(numbers) struct numbers sets = {};

	flame_printf(out, "\"labelSets\":[");
	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		if (!map_get_num(&numbers, sample.label_set)) {
			map_put_num(&numbers, sample.label_set, numbers.len + 1);
			put_label_set(out, profile, &sample, &words);
		}
		vec_push(&sets, (uint32_t)map_get_num(&numbers, sample.label_set) - 1);
	}
	put_end(out, ']');
	put_numbers(out, "sets", &sets);
	put_strings(out, "words", &words);
}

static void put_losses(struct bytes *out, size_t whole_stacks, const struct strings *dropped_labels)
{
	flame_printf(out, "\"wholeStacks\":%zu,\"droppedLabels\":[", whole_stacks);
	vec_for_each(key, dropped_labels)
		put_string(out, NULL, *key);
	put_end(out, ']');
}

static void put_profile(struct bytes *out, const struct flame_fit *fit, struct frames *frames)
{
	AUTO(frame_map) struct frame_map map = {};
	AUTO(trie) struct trie trie = {};

	frame_map_init(&map, frames, fit->profile);
	frame_map_track_lines(&map);
	for (size_t i = 0; i < profile_nr_samples(fit->profile); i++) {
		struct profile_sample sample = profile_sample(fit->profile, i);

		frame_map_stack(&map, &sample);
		trie_add(&trie, map.lines.items, map.lines.len);
	}
	vec_push(out, '{');
	put_trie(out, &trie);
	put_types(out, fit->profile);
	put_labels(out, fit->profile);
	put_losses(out, fit->whole_stacks, &fit->dropped_labels);
	put_end(out, '}');
}

static void put_slots(struct bytes *out, const struct dataset *dataset)
{
	put_string(out, "slotLabel", DATASET_SLOT_LABEL);
	flame_printf(out, "\"slots\":[");
	vec_for_each(slot, &dataset->slots)
		flame_printf(out, "{\"startMs\":%.0f,\"endMs\":%.0f,\"coveredNs\":%" PRIu64 "},",
			     (double)slot->start_ns / NS_PER_MS, (double)slot->end_ns / NS_PER_MS,
			     slot->covered_ns);
	put_end(out, ']');
	flame_printf(out, "\"marks\":[");
	vec_for_each(mark, &dataset->marks) {
		flame_printf(out, "{\"timeMs\":%.0f,\"isIncident\":%s,",
			     (double)mark->time_ns / NS_PER_MS,
			     mark->is_incident ? "true" : "false");
		put_string(out, "text", mark->text);
		put_end(out, '}');
	}
	put_end(out, ']');
	flame_printf(out, "\"ownerKeys\":[");
	for (const char *const *key = merger_owner_keys(dataset->of_windows); *key; key++)
		put_string(out, NULL, *key);
	put_end(out, ']');
}

static void put_functions(struct bytes *out, const struct frames *frames)
{
	AUTO(interner) struct interner files = {};

	flame_printf(out, "\"functions\":[");
	vec_for_each(frame, &frames->all)
		put_frame(out, *frame, &files);
	put_end(out, ']');
	flame_printf(out, "\"places\":[");
	vec_for_each(line, &frames->lines)
		flame_printf(out, "%u,%u,%u,", line->frame, interner_add_str(&files, line->source),
			     line->number);
	put_end(out, ']');
	put_strings(out, "files", &files);
}

void flame_data(const struct dataset *dataset, struct measure first, const char *title,
		struct bytes *out)
{
	AUTO(frames) struct frames frames = { .view = { FRAMES_ALL, dataset->view.app } };
	AUTO(free) struct flame_fit *fits = xcalloc(dataset->profiles.len + 1, sizeof(*fits));
	size_t first_type = first.index, nr_types = 0;

	for (size_t i = 0; i < dataset->profiles.len; i++) {
		flame_fit(dataset->profiles.items[i], merger_owner_keys(dataset->of_windows),
			  &fits[i]);
		frames_add(&frames, fits[i].profile, 0);
	}
	frames_settle(&frames);
	flame_printf(out, "{\"profiles\":[");
	for (size_t i = 0; i < dataset->profiles.len; i++) {
		put_profile(out, &fits[i], &frames);
		if (dataset->profiles.items[i] == first.profile)
			first_type += nr_types;
		nr_types += dataset->profiles.items[i]->types.len;
	}
	put_end(out, ']');
	flame_printf(out, "\"firstType\":%zu,", first_type);
	put_functions(out, &frames);
	put_view(out, &frames, dataset->view);
	put_slots(out, dataset);
	if (dataset->idle_note)
		put_string(out, "idleNote", dataset->idle_note);
	put_page_end(out, title);
	for (size_t i = 0; i < dataset->profiles.len; i++)
		cleanup_flame_fit(&fits[i]);
}

/* A comparison's stacks, as the page gets them. */
struct diff_rows {
	struct trie trie;
	VEC(struct amounts) amounts;
	size_t whole_stacks; /* 0 if all are */
};

static void cleanup_diff_rows(struct diff_rows *rows)
{
	cleanup_trie(&rows->trie);
	vec_fini(&rows->amounts);
}

static int heaviest_first(const void *a, const void *b, void *ctx)
{
	const struct amounts *amounts = ctx;
	uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;

	return COMPARE(tree_weight(&amounts[y]), tree_weight(&amounts[x])) ?: COMPARE(x, y);
}

/* The frame that the application's view charges @stack to. */
static uint32_t own_frame(const struct stacks *stacks, struct stack_view stack)
{
	const struct frame *frames = stacks->frames.all.items;
	uint32_t own = stack.frames[stack.len - 1];

	for (size_t at = stack.len; stacks->frames.has_interpreted && at-- > 0;)
		if (frames[stack.frames[at]].class == FRAME_INTERPRETED &&
		    (frames[own].class != FRAME_INTERPRETED ||
		     frames[stack.frames[at]].origin > frames[own].origin))
			own = stack.frames[at];
	return own;
}

/* What profile_thin() does for a profile. The frame after the last stands for THIN_MARKER. */
static void collect_rows(struct diff_rows *rows, const struct stacks *stacks)
{
	size_t count = stacks->amounts.len, nr_frames = 0;
	AUTO(free) uint32_t *order = xcalloc(count + 1, sizeof(*order));
	AUTO(map) struct map by_leaf = {}; /* to the row plus one */

	for (uint32_t i = 0; i < count; i++)
		order[i] = i;
	qsort_r(order, count, sizeof(*order), heaviest_first, stacks->amounts.items);
	for (size_t i = 0; i < count; i++) {
		struct stack_view stack = stacks_get(stacks, order[i]);
		const struct amounts *amounts = &stacks->amounts.items[order[i]];
		uint32_t leaf = stack.frames[stack.len - 1], own = own_frame(stacks, stack);
		uint32_t thin[] = { (uint32_t)stacks->frames.all.len, own, leaf };
		uint64_t key = (uint64_t)own << 32 | leaf;

		nr_frames += stack.len;
		if (i < FLAME_MAX_SAMPLES && nr_frames <= FLAME_MAX_FRAMES) {
			trie_add(&rows->trie, stack.frames, stack.len);
			vec_push(&rows->amounts, *amounts);
			continue;
		}
		rows->whole_stacks = rows->whole_stacks ?: i;
		if (!map_get_num(&by_leaf, key)) {
			trie_add(&rows->trie, thin, ARRAY_SIZE(thin) - (own == leaf));
			vec_push(&rows->amounts, (struct amounts){});
			map_put_num(&by_leaf, key, rows->amounts.len);
		}
		amounts_add(&rows->amounts.items[map_get_num(&by_leaf, key) - 1], amounts);
	}
}

static void put_column(struct bytes *out, const char *key, const struct diff_rows *rows,
		       size_t offset)
{
	flame_printf(out, "\"%s\":[", key);
	vec_for_each(amounts, &rows->amounts) {
		double value;

		memcpy(&value, (const char *)amounts + offset, sizeof(value));
		flame_printf(out, "%.17g,", isfinite(value) ? value : 0);
	}
	put_end(out, ']');
}

void flame_data_of_diff(const struct stacks *stacks, const struct flame_caption *caption,
			struct bytes *out)
{
	AUTO(diff_rows) struct diff_rows rows = {};
	AUTO(numbers) struct numbers used = {};
	AUTO(interner) struct interner files = {};
	static const char marker_name[] = THIN_MARKER;
	const struct frame marker = {
		marker_name, FRAME_MARKER, ORIGIN_REMARK, marker_name, "", ""
	};

	collect_rows(&rows, stacks);
	renumber_frames(&rows.trie, &used);
	flame_printf(out, "{\"profiles\":[{");
	put_trie(out, &rows.trie);
	put_losses(out, rows.whole_stacks, &(struct strings){});
	flame_printf(out, "\"types\":[");
	put_type(out, caption->type, caption->unit, false);
	put_column(out, "values", &rows, offsetof(struct amounts, value[BEFORE]));
	put_column(out, "after", &rows, offsetof(struct amounts, value[AFTER]));
	put_column(out, "variances", &rows, offsetof(struct amounts, variance));
	put_end(out, '}');
	put_end(out, ']');
	flame_printf(out, "\"labelSets\":[[]],\"sets\":[],\"words\":[]}],");
	flame_printf(out, "\"firstType\":0,\"functions\":[");
	vec_for_each(id, &used)
		put_frame(out,
			  *id < stacks->frames.all.len ? stacks->frames.all.items[*id] : marker,
			  &files);
	put_end(out, ']');
	put_strings(out, "files", &files);
	put_view(out, &stacks->frames, stacks->frames.view);
	put_slots(out, &(struct dataset){});
	put_page_end(out, caption->title);
}

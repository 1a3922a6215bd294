#include "profile/folded.h"

#include <inttypes.h>

#include "base/text.h"

struct row {
	const char *stack;
	int64_t value;
};

static void append_frame(struct bytes *line, const char *name, const char *suffix)
{
	size_t room = strlen(name) * 4 + 1; /* any byte may become \xNN */

	if (line->len)
		vec_push(line, ';');
	vec_reserve(line, room);
	for (char *at = text_escape((char *)line->items + line->len, room, name); *at; at++) {
		if (*at == ';')
			*at = ':';
		line->len++;
	}
	vec_append(line, suffix, strlen(suffix));
}

/* The frames of a location, outermost first. They are escaped once and kept in @texts. */
static const char *location_text(const struct profile *profile, uint32_t id, struct map *texts,
				 struct arena *arena)
{
	char *text = map_get(texts, id);

	if (text)
		return text;

	const struct profile_location *location = profile_location(profile, id);
	const char *suffix = profile_location_in_kernel(profile, location) ? "_[k]" : "";
	AUTO(bytes) struct bytes frames = { 0 };

	for (size_t line = MAX(location->nr_lines, 1); line-- > 0;)
		append_frame(&frames, profile_frame_name(profile, location, line), suffix);
	text = arena_dup(arena, frames.items, frames.len);
	map_put(texts, id, text);
	return text;
}

static void write_stack(const struct profile *profile, const struct profile_sample *sample,
			struct map *texts, struct arena *arena, struct bytes *line)
{
	const char *comm = profile_sample_label(profile, sample, PROFILE_LABEL_COMM);

	if (comm || !sample->nr_locations)
		append_frame(line, comm ?: "[unknown]", "");
	for (size_t i = sample->nr_locations; i-- > 0;) {
		const char *text = location_text(profile, sample->locations[i], texts, arena);

		if (line->len)
			vec_push(line, ';');
		vec_append(line, text, strlen(text));
	}
}

static int compare_rows(const void *a, const void *b)
{
	return strcmp(((const struct row *)a)->stack, ((const struct row *)b)->stack);
}

static void write_rows(const struct profile *profile, size_t type, struct bytes *out)
{
	AUTO(interner) struct interner stacks = { 0 };
	AUTO(arena) struct arena arena = { 0 };
	AUTO(map) struct map texts = { 0 };
	AUTO(bytes) struct bytes line = { 0 };
	VEC(struct row) rows = { 0 };

	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		line.len = 0;
		write_stack(profile, &sample, &texts, &arena, &line);

		uint32_t id = interner_add(&stacks, line.items, line.len);

		if (id >= rows.len)
			vec_push(&rows, (struct row){ interner_get(&stacks, id), 0 });
		rows.items[id].value = profile_value_add(rows.items[id].value, sample.values[type]);
	}
	vec_sort(&rows, compare_rows);
	vec_for_each(row, &rows) {
		char value[32];

		if (!row->value)
			continue;
		vec_append(out, row->stack, strlen(row->stack));
		vec_append(out, value,
			   snprintf(value, sizeof(value), " %" PRId64 "\n", row->value));
	}
	vec_fini(&rows);
}

int folded_encode(const struct profile *profile, const char *sample_type, struct bytes *out,
		  struct error *err)
{
	int type = sample_type || profile->kind == PROFILE_OTHER ?
			   profile_find_type(profile, sample_type) :
			   (int)profile_kinds[profile->kind].folded_type;

	if (type < 0) {
		AUTO(free) char *types = profile_describe_types(profile);

		return error_msg(err, -EINVAL,
				 "the profile has no sample type '%s'; choose from %s",
				 sample_type ?: "", types);
	}
	write_rows(profile, (size_t)type, out);
	return 0;
}

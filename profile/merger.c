#include "profile/merger.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "profile/transform.h"

struct owner {
	uint64_t end_ns;
	VEC(int64_t) rows; /* for each: the sample's index, and then its snapshots */
};

struct merger {
	struct profile *profile;
	VEC(size_t) snapshot_types;
	size_t most_types; /* a heap's profile may come without its snapshots */
	struct map owners;
	struct map locations; /* see copier_copy_all_locations() */
	uint64_t key;
};

/* What has been decided of one of an input's sets of labels. */
struct verdict {
	bool known, wanted, outdated;
	struct owner *owner;
};

struct merger *merger_new(void)
{
	struct merger *merger = xcalloc(1, sizeof(*merger));

	merger->key = hash_combine(clock_mono_ns(), (uintptr_t)merger);
	return merger;
}

void merger_free(struct merger *merger)
{
	if (!merger)
		return;
	map_for_each(slot, &merger->owners) {
		vec_fini(&((struct owner *)slot->ptr)->rows);
		free(slot->ptr);
	}
	map_fini(&merger->owners);
	map_fini(&merger->locations);
	vec_fini(&merger->snapshot_types);
	profile_free(merger->profile);
	free(merger);
}

const char *const *merger_owner_keys(bool is_window)
{
	static const char *const of_service[] = { PROFILE_LABEL_COMM, PROFILE_LABEL_SERVICE, "host",
						  NULL };
	static const char *const of_process[] = { PROFILE_LABEL_PID, PROFILE_LABEL_COMM, "host",
						  NULL };

	return is_window ? of_service : of_process;
}

uint64_t merger_owner_hash(const struct profile *profile, const struct profile_sample *sample,
			   bool is_window, uint64_t seed)
{
	char number[PROFILE_NUMBER_SIZE];

	for (const char *const *key = merger_owner_keys(is_window); *key; key++) {
		const char *value = profile_sample_text(profile, sample, *key, number) ?: "";

		seed = hash_bytes(value, strlen(value), seed);
	}
	return seed;
}

static void begin(struct merger *merger, const struct profile *first)
{
	AUTO(copier) struct copier c = {};
	struct profile *profile = merger->profile = profile_new(PROFILE_OTHER);

	copier_init(&c, first, profile, NULL, 0);
	copier_copy_header(&c);
	profile->time_ns = profile->duration_ns = 0;
	for (size_t i = profile->types.len;
	     first->kind != PROFILE_OTHER && i < profile_kinds[first->kind].nr_types; i++)
		profile_add_type(profile, &profile_kinds[first->kind].types[i]);
	for (size_t i = 0; i < profile->types.len; i++)
		if (profile_type_is_snapshot(profile, i))
			vec_push(&merger->snapshot_types, i);
}

static struct owner *owner_of(struct merger *merger, const struct merger_input *input,
			      const struct profile *holder, const struct profile_sample *sample)
{
	char number[PROFILE_NUMBER_SIZE];

	if (!profile_sample_text(holder, sample, *merger_owner_keys(input->is_window), number))
		return NULL;

	uint64_t hash =
		merger_owner_hash(holder, sample, input->is_window, (uint64_t)input->edits.number);

	if (!map_get(&merger->owners, hash))
		map_put(&merger->owners, hash, xcalloc(1, sizeof(struct owner)));
	return map_get(&merger->owners, hash);
}

/* @sample is of @holder, which is the input's profile or its lives. */
static struct verdict judge(struct merger *merger, const struct merger_input *input,
			    const struct profile *holder, const struct profile_sample *sample)
{
	const struct profile *from = input->profile;
	uint64_t end_ns = from->time_ns + from->duration_ns;
	struct verdict verdict = { true,
				   !input->wants || input->wants(input->ctx, holder, sample) };

	if (verdict.wanted && merger->snapshot_types.len && from->time_ns &&
	    from->types.len == merger->profile->types.len)
		verdict.owner = owner_of(merger, input, holder, sample);
	if (verdict.owner && verdict.owner->end_ns < end_ns) {
		verdict.owner->end_ns = end_ns;
		verdict.owner->rows.len = 0;
	}
	verdict.outdated = verdict.owner && verdict.owner->end_ns > end_ns;
	return verdict;
}

static void add_sample(struct merger *merger, struct copier *c, const struct profile_sample *sample,
		       struct verdict verdict, int64_t *values)
{
	memcpy(values, sample->values, c->from->types.len * sizeof(*values));
	for (size_t i = 0; verdict.owner && i < merger->snapshot_types.len; i++)
		values[merger->snapshot_types.items[i]] = 0;

	size_t index = copier_copy_sample(c, sample, values);

	if (!verdict.owner || verdict.outdated)
		return;
	vec_push(&verdict.owner->rows, (int64_t)index);
	vec_for_each(type, &merger->snapshot_types)
		vec_push(&verdict.owner->rows, sample->values[*type]);
}

/* A process that is listed and has no samples has an empty snapshot, which outdates its last. */
static void add_empty_snapshots(struct merger *merger, const struct merger_input *input)
{
	const struct profile *lives = input->profile->lives;
	AUTO(copier) struct copier c = {};

	copier_init(&c, lives, merger->profile, &input->edits, profile_nr_samples(lives));
	for (size_t i = 0; i < profile_nr_samples(lives); i++) {
		struct profile_sample life = profile_sample(lives, i);

		if (judge(merger, input, lives, &life).owner)
			profile_add_empty(merger->profile, copier_copy_labels(&c, &life));
	}
}

int merger_add(struct merger *merger, const struct merger_input *input, struct error *err)
{
	const struct profile *from = input->profile;

	if (!merger->profile)
		begin(merger, from);
	if (profile_check_compatible(merger->profile, from, err) < 0)
		return error_code(err);

	AUTO(copier) struct copier c = {};
	AUTO(free) int64_t *values = xcalloc(merger->profile->types.len, sizeof(*values));
	AUTO(free)
	struct verdict *verdicts =
		xcalloc(interner_count(&from->label_sets) + 1, sizeof(*verdicts));

	copier_init(&c, from, merger->profile, &input->edits, profile_nr_samples(from));
	copier_copy_comments(&c);
	if (interner_count(&from->mappings))
		copier_copy_mapping(&c, 1); /* the main executable's */
	if (!input->wants)
		copier_copy_all_locations(&c, &merger->locations, merger->key);
	for (size_t i = 0; i < profile_nr_samples(from); i++) {
		struct profile_sample sample = profile_sample(from, i);
		struct verdict *verdict = &verdicts[sample.label_set];

		if (!verdict->known)
			*verdict = judge(merger, input, from, &sample);
		if (verdict->wanted)
			add_sample(merger, &c, &sample, *verdict, values);
	}
	if (from->lives && merger->snapshot_types.len)
		add_empty_snapshots(merger, input);
	profile_extend_span(merger->profile, from);
	merger->most_types = MAX(merger->most_types, from->types.len);
	return 0;
}

const struct profile *merger_peek(const struct merger *merger)
{
	return merger->profile;
}

struct profile *merger_finish(struct merger *merger)
{
	struct profile *profile = TAKE(merger->profile);

	map_for_each(slot, &merger->owners) {
		const struct owner *owner = slot->ptr;

		for (size_t at = 0; at < owner->rows.len;) {
			int64_t *values = profile->values.items +
					  (size_t)owner->rows.items[at++] * profile->types.len;

			vec_for_each(type, &merger->snapshot_types)
				values[*type] =
					profile_value_add(values[*type], owner->rows.items[at++]);
		}
	}
	if (profile && merger->most_types < profile->types.len)
		profile_drop_snapshots(profile);
	return profile;
}

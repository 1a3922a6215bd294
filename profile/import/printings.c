#include "profile/import/printings.h"

#include "base/log.h"

static void end_printing(struct printings *p)
{
	p->was_cleared |= p->nr_entries < p->nr_entries_before;
	p->nr_entries_before = p->nr_entries;
	p->nr_entries = 0;
	p->current++;
}

void printings_add(struct printings *p, uint64_t key_hash, size_t sample, int64_t value,
		   bool follows_gap)
{
	uint32_t id = interner_add(&p->ids, &key_hash, sizeof(key_hash));

	if (p->nr_entries && (follows_gap || value < p->last_value))
		end_printing(p);
	if (id == p->keys.len)
		vec_push(&p->keys, (struct printed_key){ sample, p->current, 0, INT64_MIN });

	struct printed_key *key = &p->keys.items[id];

	if (key->printing != p->current) {
		p->has_repeats = true;
		p->was_cleared |= key->value < key->value_before;
		*key = (struct printed_key){ sample, p->current, 0, key->value };
	}
	/* Stacks of two processes can look the same within one printing. */
	key->value = profile_value_add(key->value, value);
	p->last_value = value;
	p->nr_entries++;
}

void printings_settle(struct printings *p, struct profile *profile, const char *name)
{
	if (!p->has_repeats)
		return;
	end_printing(p);
	vec_for_each(key, &p->keys)
		p->was_cleared |= key->value < key->value_before;
	if (p->was_cleared) {
		log_warn(
			"%.60s is printed %u times and its counts fall, so the printings are added; "
			"if the script does not clear it, keep only the last",
			name, p->current);
		return;
	}
	log_warn(
		"%.60s is printed %u times and no count falls, so the last counts are used; if the "
		"script clears it, give each printing as a file",
		name, p->current);

	int64_t *values = profile->values.items;

	memset(values, 0, profile->values.len * sizeof(*values));
	vec_for_each(key, &p->keys)
		values[key->sample] = profile_value_add(values[key->sample], key->value);
}

void printings_fini(struct printings *p)
{
	interner_fini(&p->ids);
	vec_fini(&p->keys);
}

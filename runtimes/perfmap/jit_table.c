#include "runtimes/perfmap/jit_table.h"

/* An address that has more entries than this to look through gets no name. */
#define MAX_SCANNED 4096

void jit_table_add(struct jit_table *table, uint64_t start, uint64_t size, uint64_t time_ns,
		   const char *name, size_t name_len)
{
	if (!size || size > JIT_MAX_CODE_SIZE || start + size < start)
		return;
	vec_push(&table->entries, (struct jit_entry){ .start = start,
						      .time_ns = time_ns,
						      .known_ns = MAX(time_ns, table->reading_ns),
						      .size = (uint32_t)size,
						      .name = (uint32_t)table->names.len });
	vec_append(&table->names, name, strnlen(name, MIN(name_len, JIT_MAX_NAME)));
	vec_push(&table->names, 0);
}

static const char *name_of(const struct jit_table *table, const struct jit_entry *entry)
{
	return (const char *)table->names.items + entry->name;
}

static const char *find_unsorted(const struct jit_table *table, uint64_t start)
{
	for (size_t i = table->entries.len; i-- > table->nr_sorted;)
		if (table->entries.items[i].start == start)
			return name_of(table, &table->entries.items[i]);
	return NULL;
}

void jit_table_move(struct jit_table *table, uint64_t from, uint64_t to, uint64_t size,
		    uint64_t time_ns)
{
	if (table->entries.len - table->nr_sorted > MAX_SCANNED)
		jit_table_sort(table);

	const char *found =
		find_unsorted(table, from) ?:
			jit_table_find(table, from, (struct jit_times){ time_ns, time_ns });
	char name[JIT_MAX_NAME];
	size_t len = found ? strlen(found) : 0;

	/* With no name, the entry still hides that of the code which was there before. */
	memcpy(name, found ?: "", len);
	jit_table_add(table, to, size, time_ns, len ? name : "", len);
}

static int compare_starts(const void *left, const void *right)
{
	const struct jit_entry *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->name, b->name);
}

void jit_table_sort(struct jit_table *table)
{
	uint64_t reach = 0;

	if (table->nr_sorted == table->entries.len)
		return;
	vec_sort(&table->entries, compare_starts);
	vec_for_each(entry, &table->entries)
		entry->reach = reach = MAX(reach, entry->start + entry->size);
	table->nr_sorted = table->entries.len;
}

const char *jit_table_find(const struct jit_table *table, uint64_t addr, struct jit_times times)
{
	const struct jit_entry *entries = table->entries.items, *surely = NULL, *maybe = NULL;
	size_t above = 0;

	for (size_t high = table->nr_sorted; above < high;) {
		size_t middle = above + (high - above) / 2;

		if (entries[middle].start <= addr)
			above = middle + 1;
		else
			high = middle;
	}
	for (size_t i = above; i-- > 0 && entries[i].reach > addr;) {
		const struct jit_entry *entry = &entries[i];

		if (above - i > MAX_SCANNED)
			return NULL;
		if (addr - entry->start >= entry->size || entry->time_ns > times.last_ns)
			continue;
		if (entry->known_ns <= times.first_ns)
			surely = !surely || entry->name > surely->name ? entry : surely;
		else if (maybe && strcmp(name_of(table, maybe), name_of(table, entry)) != 0)
			return NULL;
		else
			maybe = entry;
	}
	if (surely && maybe && strcmp(name_of(table, surely), name_of(table, maybe)) != 0)
		return NULL;

	const struct jit_entry *best = surely						 ?:
					       maybe && maybe->time_ns <= times.first_ns ? maybe :
											   NULL;

	return best && name_of(table, best)[0] ? name_of(table, best) : NULL;
}

size_t jit_table_bytes(const struct jit_table *table)
{
	return table->entries.len * sizeof(struct jit_entry) + table->names.len;
}

static int compare_arrivals(const void *left, const void *right)
{
	const struct jit_entry *a = left, *b = right;

	return COMPARE(a->name, b->name);
}

bool jit_table_shrink(struct jit_table *table, size_t max_bytes)
{
	size_t bytes = jit_table_bytes(table);
	struct jit_table kept = {};

	if (bytes <= max_bytes)
		return false;
	vec_sort(&table->entries, compare_arrivals);
	vec_for_each(entry, &table->entries) {
		const char *name = name_of(table, entry);

		kept.reading_ns = entry->known_ns;
		/* Leave room, or every further entry would cost a copy of the table. */
		if (bytes > max_bytes / 4 * 3)
			bytes -= sizeof(*entry) + strlen(name) + 1;
		else
			jit_table_add(&kept, entry->start, entry->size, entry->time_ns, name,
				      strlen(name));
	}
	kept.last_read_ns = table->last_read_ns;
	kept.reading_ns = table->reading_ns;
	jit_table_fini(table);
	*table = kept;
	return true;
}

void jit_table_fini(struct jit_table *table)
{
	vec_fini(&table->entries);
	vec_fini(&table->names);
	table->nr_sorted = 0;
}

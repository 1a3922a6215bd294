#include "indexer/rows/row_table.h"

#include "base/alloc.h"

/* A rule's number within a granule's table. */
struct local_rule {
	uint32_t granule_end; /* the granule that `number` is good for, plus one */
	uint32_t number;
};

struct merger {
	const struct row_table *table;
	size_t next[NR_ROW_LAYERS]; /* the first row of each layer that has not begun */
	struct local_rule *local;   /* by layer_row.rule */
	VEC(struct unwind_rule) rules;
	VEC(uint32_t) rows;
};

void row_table_add(struct row_table *table, enum row_layer layer, uint32_t file_off, uint32_t size,
		   const struct unwind_rule *rule)
{
	typeof(&table->layers[0]) rows = &table->layers[layer];
	uint32_t covered = rows->len ? rows->items[rows->len - 1].file_off : 0;
	uint32_t start = MAX(file_off, covered), end = file_off + size;

	if (start >= end)
		return;

	uint32_t id = interner_add(&table->rules, rule, sizeof(*rule)) + 1;

	if (rows->len && start == covered)
		rows->len--;
	if (!rows->len || rows->items[rows->len - 1].rule != id)
		vec_push(rows, (struct layer_row){ start, id });
	vec_push(rows, (struct layer_row){ end, 0 });
}

/* The rule at @file_off, which must not go down between calls, and where it may next change. */
static uint32_t rule_at(struct merger *merger, uint64_t file_off, uint64_t *until)
{
	*until = UINT64_MAX;
	for (int layer = 0; layer < NR_ROW_LAYERS; layer++) {
		const struct layer_row *rows = merger->table->layers[layer].items;
		size_t len = merger->table->layers[layer].len, *next = &merger->next[layer];

		while (*next < len && rows[*next].file_off <= file_off)
			++*next;
		if (*next < len)
			*until = MIN(*until, rows[*next].file_off);
		if (*next && rows[*next - 1].rule)
			return rows[*next - 1].rule;
	}
	return 0;
}

bool row_table_find(const struct row_table *table, uint32_t file_off, struct unwind_rule *rule)
{
	for (int layer = 0; layer < NR_ROW_LAYERS; layer++) {
		const struct layer_row *rows = table->layers[layer].items;
		size_t low = 0;

		for (size_t high = table->layers[layer].len; low < high;) {
			size_t middle = low + (high - low) / 2;

			if (rows[middle].file_off <= file_off)
				low = middle + 1;
			else
				high = middle;
		}
		if (low && rows[low - 1].rule) {
			memcpy(rule, interner_get(&table->rules, rows[low - 1].rule - 1),
			       sizeof(*rule));
			return true;
		}
	}
	return false;
}

void row_table_gaps(const struct row_table *table, struct row_gaps *gaps)
{
	struct merger merger = { .table = table };

	for (uint64_t at = 0, until; at < UINT32_MAX; at = until) {
		if (!rule_at(&merger, at, &until))
			vec_push(gaps, (struct row_gap){ (uint32_t)at,
							 (uint32_t)MIN(until, UINT32_MAX) });
	}
}

static uint32_t local_number(struct merger *merger, uint32_t granule, uint32_t id)
{
	struct local_rule *local = &merger->local[id];

	if (local->granule_end != granule + 1) {
		struct unwind_rule rule = { .kind = UNWIND_NO_TABLE };

		if (id)
			memcpy(&rule, interner_get(&merger->table->rules, id - 1), sizeof(rule));
		*local = (struct local_rule){ granule + 1, (uint32_t)merger->rules.len };
		vec_push(&merger->rules, rule);
	}
	return local->number;
}

static struct index_extent write_granule(struct merger *merger, uint32_t granule,
					 struct index_writer *writer)
{
	uint64_t start = (uint64_t)granule << GRANULE_SHIFT, until;
	uint32_t last = UINT32_MAX;

	merger->rules.len = merger->rows.len = 0;
	for (uint64_t at = start; at <= start + GRANULE_MASK; at = until) {
		uint32_t id = rule_at(merger, at, &until);

		if (id != last)
			vec_push(&merger->rows, ROW(at - start, local_number(merger, granule, id)));
		last = id;
	}
	if (merger->rows.len == 1 && !last)
		return (struct index_extent){ 0 };

	struct rows_header header = { (uint32_t)merger->rules.len, (uint32_t)merger->rows.len };
	uint32_t offset = index_writer_put(writer, &header, sizeof(header));

	index_writer_put(writer, merger->rules.items, header.nr_rules * sizeof(struct unwind_rule));
	index_writer_put(writer, merger->rows.items, header.nr_rows * sizeof(uint32_t));
	return (struct index_extent){ offset, index_writer_align(writer) - offset };
}

void row_table_write(const struct row_table *table, const struct elf_file *elf,
		     struct index_writer *writer)
{
	uint32_t first = elf->code.len ? UINT32_MAX : 0, end = 0;

	vec_for_each(code, &elf->code) {
		first = MIN(first, code->file_off >> GRANULE_SHIFT);
		end = MAX(end, ((code->file_off + code->size - 1) >> GRANULE_SHIFT) + 1);
	}

	struct merger merger = {
		.table = table,
		.local = xcalloc((size_t)interner_count(&table->rules) + 1, sizeof(*merger.local)),
	};
	VEC(struct index_extent) granules = { 0 };

	writer->header.first_granule = first;
	index_writer_begin(writer, INDEX_ROWS);
	for (uint32_t granule = first; granule < end; granule++)
		vec_push(&granules, write_granule(&merger, granule, writer));
	index_writer_begin(writer, INDEX_GRANULES);
	index_writer_put(writer, granules.items, granules.len * sizeof(*granules.items));

	vec_fini(&granules);
	vec_fini(&merger.rules);
	vec_fini(&merger.rows);
	free(merger.local);
}

void row_table_fini(struct row_table *table)
{
	interner_fini(&table->rules);
	vec_fini(&table->functions);
	for (int layer = 0; layer < NR_ROW_LAYERS; layer++)
		vec_fini(&table->layers[layer]);
}

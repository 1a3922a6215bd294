#include "capture/bpf/tables.h"

#include "base/clock.h"
#include "capture/bpf/seqlock.h"
#include "runtimes/instance.h"

/*
 * The kernel's table lags behind a change of mappings, and a walk by stale rows has to be cut. So
 * code that has replaced other code, and may well be replaced in turn, is left out for this long.
 * Its stacks are copied, and walked with the mappings of their own moment.
 */
#define SETTLING_NS (60 * NS_PER_SEC)
/* And any code for this long, where we might not soon hear that it has gone. */
#define NEW_CODE_NS (50 * NS_PER_MS)

static const struct table_mapping unused = { .start = UINT64_MAX };

static struct table_mapping entry_for(const struct tables *tables, const struct span *span,
				      const struct instance_view *view)
{
	const struct mapping *mapping = span->mapping;
	uint64_t wait_ns = mapping->replaced_code ? SETTLING_NS :
			   tables->hears_late	  ? NEW_CODE_NS :
						    0;
	struct table_mapping entry = { .start = span->node.start,
				       .file_off = mapping_file_off(mapping, span->node.start),
				       .size = MIN(span->node.end - span->node.start, UINT32_MAX),
				       .file = FILE_NO_TABLE };

	if (mapping_is_pending(mapping) || mapping->origin == ORIGIN_UNCHECKED ||
	    mapping_may_be_in_archive(mapping) ||
	    (!view->is_settled && instance_may_own(mapping)) ||
	    (mapping->kind != MAPPING_ANON && !mapping->file) ||
	    (wait_ns && clock_mono_ns() < mapping->info.mapped_ns + wait_ns))
		entry.file = FILE_UNKNOWN;
	else if (mapping_index(mapping))
		entry.file = objfile_serial(mapping->file);
	else if (instance_owns(view, mapping, entry.start))
		entry.file = FILE_GENERATED;
	return entry;
}

static void fill(const struct tables *tables, struct process_table *table,
		 const struct space *space, const struct instance_view *view)
{
	table->nr_mappings = 0;
	table->complete = space->nr_live <= MAX_TABLE_MAPPINGS;
	if (table->complete)
		space_for_each(span, space) table->mappings[table->nr_mappings++] =
			entry_for(tables, span, view);
	for (size_t i = table->nr_mappings; i < MAX_TABLE_MAPPINGS; i++)
		table->mappings[i] = unused;
}

static size_t position_of(const struct process_table *table, uint64_t start)
{
	size_t at = 0;

	while (at < table->nr_mappings && table->mappings[at].start < start)
		at++;
	return at;
}

/* Live spans never overlap, and one that is cut takes the whole table with it. */
static void put(struct tables *tables, struct process_table *table, struct table_mapping entry)
{
	struct table_mapping *all = table->mappings;
	size_t at = position_of(table, entry.start);

	if (at == table->nr_mappings || all[at].start != entry.start) {
		if (table->nr_mappings == MAX_TABLE_MAPPINGS) {
			size_t victim = tables->next_victim++ % MAX_TABLE_MAPPINGS;

			table->nr_mappings--;
			memmove(all + victim, all + victim + 1,
				(table->nr_mappings - victim) * sizeof(*all));
			at -= victim < at;
		}
		memmove(all + at + 1, all + at, (table->nr_mappings - at) * sizeof(*all));
		table->nr_mappings++;
	}
	all[at] = entry;
}

static struct table_runtime runtime_for(const struct instance_view *view)
{
	if (!view->target)
		return (struct table_runtime){};
	return (struct table_runtime){ view->runtime->jit->walker, view->file,
				       view->target->code_in_file.file_off,
				       view->target->code_in_file.size };
}

static void put_code_table(struct tables *tables, const struct process *process,
			   const struct instance_view *view)
{
	struct code_table *table = slots_claim(&tables->maps->code_tables, &process->key);

	if (!table || same_process(&table->key, &process->key))
		return;
	seqlock_begin(&table->seq);
	table->key = process->key;
	table->walker = view->runtime->jit->walker;
	memcpy(table->config, view->target->config, sizeof(table->config));
	seqlock_end(&table->seq);
}

void tables_forget_stale(struct tables *tables, const struct process *process)
{
	const struct process_table *table =
		slots_find(&tables->maps->process_tables, &process->key);
	struct instance_view view = instance_view_of(process);

	if (table && table->runtime.walker != runtime_for(&view).walker)
		tables_process_changed(tables, process, PROCESS_REMAPPED);
}

void tables_need(struct tables *tables, const struct process *process, const struct span *span,
		 uint64_t as_of_ns)
{
	if (process->ended_ns != PROCESS_CURRENT || !process->key.pid ||
	    span->until_ns != SPAN_LIVE)
		return;

	struct instance_view view = instance_view_of(process);

	if (view.target) {
		put_code_table(tables, process, &view);
		tables_forget_stale(tables, process);
	}

	struct process_table *table = slots_find(&tables->maps->process_tables, &process->key);
	struct table_mapping entry = entry_for(tables, span, &view);
	bool is_new = !table;
	bool refill = is_new || (!table->complete && process->space->nr_live <= MAX_TABLE_MAPPINGS);

	if (!refill) {
		size_t at = position_of(table, entry.start);

		if (at < table->nr_mappings && !memcmp(&table->mappings[at], &entry, sizeof(entry)))
			return;
	}
	if (process->space->unsure_until_ns)
		return;
	if (is_new)
		table = slots_claim(&tables->maps->process_tables, &process->key);
	seqlock_begin(&table->seq);
	if (is_new) {
		tables->last_generation = MAX(tables->last_generation + 1, as_of_ns);
		table->generation = tables->last_generation;
		table->key = process->key;
		table->runtime = runtime_for(&view);
	}
	if (refill)
		fill(tables, table, process->space, &view);
	put(tables, table, entry);
	seqlock_end(&table->seq);
}

/* Walks by a table in doubt go on, and are checked once /proc has told what really changed. */
static bool outlasts(const struct process_table *table, const struct process *process,
		     enum process_change change)
{
	return change == PROCESS_MAPPED ||
	       (change == PROCESS_DOUBTED && table->generation < process->space->unsure_from_ns);
}

void tables_process_changed(struct tables *tables, const struct process *process,
			    enum process_change change)
{
	struct process_table *table = slots_find(&tables->maps->process_tables, &process->key);
	struct code_table *code = change == PROCESS_ENDED ?
					  slots_find(&tables->maps->code_tables, &process->key) :
					  NULL;

	if (code) {
		seqlock_begin(&code->seq);
		code->key = (struct process_key){};
		seqlock_end(&code->seq);
	}
	if (!table)
		return;
	seqlock_begin(&table->seq);
	table->complete = false;
	if (!outlasts(table, process, change))
		table->key = (struct process_key){};
	seqlock_end(&table->seq);
}

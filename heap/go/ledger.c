#include "heap/go/ledger.h"

#include "heap/go/stack.h"

/* Far above any true figure, and low enough that a process's rows cannot overflow their sum. */
#define MAX_BYTES 0x1p45
#define MAX_COUNT 0x1p60

void go_ledger_update(struct go_ledger *ledger, const struct go_reader *reader, bool is_baseline)
{
	const struct go_records *records = &reader->records;

	for (size_t i = 0; i < records->buckets.len; i++) {
		const struct go_bucket *bucket = &records->buckets.items[i];

		if (i == ledger->sites.len)
			vec_push(&ledger->sites,
				 (struct go_site){
					 .size = bucket->size,
					 .first_pc = (uint32_t)ledger->pcs.len + bucket->first_pc,
					 .nr_pcs = bucket->nr_pcs,
					 .reported = is_baseline ? bucket->allocs : 0,
				 });

		struct go_site *site = &ledger->sites.items[i];

		site->allocs = MAX(site->allocs, bucket->allocs);
		site->in_use = go_records_in_use(records, bucket);
	}
	vec_append(&ledger->pcs, records->new_pcs.items, records->new_pcs.len);
	memcpy(ledger->comm, reader->comm, NAME_SIZE);
	ledger->rate = records->rate;
	ledger->read_ns = reader->end_ns;
}

static struct trace *make_trace(const struct go_ledger *ledger, const struct go_site *site)
{
	struct trace_head head = { .time_ns = ledger->read_ns,
				   .kind = SAMPLE_ALLOC,
				   .flags = TRACE_GO_HEAP };
	uint64_t frames[MAX_USER_FRAMES];

	/* The runtime does not record the thread. */
	memcpy(head.comm, ledger->comm, NAME_SIZE);
	memcpy(head.thread_name, ledger->comm, NAME_SIZE);
	go_stack_convert(ledger->code, ledger->pcs.items + site->first_pc, site->nr_pcs, &head,
			 frames);
	return trace_new(&head, frames, ledger->process);
}

static struct amount scale(const struct go_ledger *ledger, uint64_t size, uint64_t samples)
{
	double count = (double)samples * go_records_weight(size, ledger->rate);

	return (struct amount){ .count = (uint64_t)MIN(count * COUNT_ONE, MAX_COUNT),
				.bytes = (uint64_t)MIN(count * (double)size, MAX_BYTES) };
}

void go_ledger_report(struct go_ledger *ledger, bool with_in_use, bool is_last,
		      struct go_rows *rows)
{
	vec_for_each(site, &ledger->sites) {
		uint64_t allocs = site->allocs - site->reported;
		uint64_t in_use = with_in_use ? site->in_use : 0;

		site->reported = site->allocs;
		/* With sampling off, there is no telling what the odd sample stands for. */
		if (!ledger->rate || !site->size || (!allocs && !in_use))
			continue;
		if (!site->trace)
			site->trace = make_trace(ledger, site);
		vec_push(rows, (struct window_row){ .trace = trace_ref(site->trace),
						    .taken = scale(ledger, site->size, allocs),
						    .in_use = scale(ledger, site->size, in_use),
						    .last_in_use = is_last });
	}
}

void go_ledger_fini(struct go_ledger *ledger)
{
	vec_for_each(site, &ledger->sites)
		trace_unref(site->trace);
	vec_fini(&ledger->sites);
	vec_fini(&ledger->pcs);
}

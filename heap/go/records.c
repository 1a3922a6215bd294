#include "heap/go/records.h"

#include <errno.h>
#include <math.h>

#include "base/memory.h"

#define TYPE_MEMORY 1
/* What a new stack comes to take in the ledger and in a window, by its length. */
#define BYTES_FOR_EACH_PC 48
#define MAX_OBJECT_SIZE (UINT64_C(1) << 48)

/* runtime.bucket. Its stack follows, and then its counts. */
struct raw_bucket {
	uint64_t next_in_chain, next, type, hash, size, depth;
};

/* runtime.memRecord: what has been published, then three collector cycles that have not. */
struct raw_counts {
	struct {
		uint64_t allocs, frees, alloc_bytes, free_bytes;
	} cycles[4];
};

/* The same from Go 1.27. */
struct short_counts {
	struct {
		uint64_t allocs, frees;
	} cycles[4];
};

static int read_at(const struct go_memory *memory, uint64_t addr, size_t size, void *out,
		   struct error *err)
{
	int code = size ? memory->read(memory->ctx, &addr, 1, size, out) : 0;

	return code < 0 ? error_set(err, code, "read its memory") : 0;
}

static int add_buckets(struct go_records *records, const struct go_memory *memory, uint64_t addr,
		       struct error *err)
{
	for (struct raw_bucket raw; addr != records->newest; addr = raw.next) {
		if (read_at(memory, addr, sizeof(raw), &raw, err) < 0)
			return error_code(err);
		if (raw.type != TYPE_MEMORY || raw.depth > GO_RECORDS_MAX_DEPTH ||
		    raw.size > MAX_OBJECT_SIZE)
			return error_msg(err, -EBADMSG, "its records are not laid out as expected");

		size_t first = records->new_pcs.len, stack_size = raw.depth * sizeof(uint64_t);

		if (records->buckets.len == GO_RECORDS_MAX_BUCKETS ||
		    records->nr_pcs + first + raw.depth > GO_RECORDS_MAX_PCS)
			return error_msg(err, -EFBIG, "it has too many allocation stacks");
		if (!memory_has_room(MEMORY_FOR_CACHES, first * BYTES_FOR_EACH_PC))
			return error_msg(
				err, -ENOMEM,
				"there is no room for its allocation stacks; raise --memory-limit");
		vec_reserve(&records->new_pcs, raw.depth + 1);
		if (read_at(memory, addr + sizeof(raw), stack_size, records->new_pcs.items + first,
			    err) < 0)
			return error_code(err);
		records->new_pcs.len += raw.depth;
		vec_push(&records->buckets,
			 (struct go_bucket){ .counts_addr = addr + sizeof(raw) + stack_size,
					     .size = raw.size,
					     .first_pc = (uint32_t)first,
					     .nr_pcs = (uint32_t)raw.depth });
	}
	return 0;
}

static int read_raw_counts(const struct go_records *records, const struct go_memory *memory,
			   const uint64_t *addrs, size_t count, struct raw_counts *out)
{
	struct short_counts raw[GO_MEMORY_MAX_PIECES];

	if (!records->has_short_counts)
		return memory->read(memory->ctx, addrs, count, sizeof(*out), out);

	int code = memory->read(memory->ctx, addrs, count, sizeof(*raw), raw);

	for (size_t i = 0; code == 0 && i < count; i++) {
		for (size_t n = 0; n < ARRAY_SIZE(raw->cycles); n++) {
			out[i].cycles[n].allocs = raw[i].cycles[n].allocs;
			out[i].cycles[n].frees = raw[i].cycles[n].frees;
		}
	}
	return code;
}

/* False if that changes nothing. */
static bool set_counts(struct go_bucket *bucket, const struct raw_counts *raw)
{
	struct go_bucket old = *bucket;
	uint64_t frees = 0;

	bucket->allocs = 0;
	for (size_t i = 0; i < ARRAY_SIZE(raw->cycles); i++) {
		bucket->allocs += raw->cycles[i].allocs;
		frees += raw->cycles[i].frees;
	}
	bucket->unfreed = bucket->allocs - MIN(bucket->allocs, frees);
	bucket->published =
		raw->cycles[0].allocs - MIN(raw->cycles[0].allocs, raw->cycles[0].frees);
	return memcmp(&old, bucket, sizeof(old)) != 0;
}

/*
 * The runtime publishes a cycle under a lock that we cannot take, and halfway through, it counts
 * twice. So what has changed is read again, and the lower figures hold.
 */
static int read_counts(struct go_records *records, const struct go_memory *memory,
		       struct go_bucket *buckets, size_t count)
{
	struct raw_counts raw[GO_MEMORY_MAX_PIECES];
	struct go_bucket *changed[GO_MEMORY_MAX_PIECES];
	uint64_t addrs[GO_MEMORY_MAX_PIECES] = {};
	size_t nr_changed = 0;

	for (size_t i = 0; i < count; i++)
		addrs[i] = buckets[i].counts_addr;

	int code = read_raw_counts(records, memory, addrs, count, raw);

	for (size_t i = 0; code == 0 && i < count; i++) {
		records->has_published |= raw[i].cycles[0].allocs != 0;
		if (set_counts(&buckets[i], &raw[i])) {
			addrs[nr_changed] = addrs[i];
			changed[nr_changed++] = &buckets[i];
		}
	}
	if (nr_changed)
		code = read_raw_counts(records, memory, addrs, nr_changed, raw);
	for (size_t i = 0; code == 0 && i < nr_changed; i++) {
		struct go_bucket again = *changed[i];

		set_counts(&again, &raw[i]);
		changed[i]->allocs = MIN(changed[i]->allocs, again.allocs);
		changed[i]->published = MIN(changed[i]->published, again.published);
		changed[i]->unfreed = MIN(changed[i]->unfreed, again.unfreed);
	}
	return code;
}

static int read_all(struct go_records *records, const struct go_memory *memory, struct error *err)
{
	uint64_t newest, rate;

	if (read_at(memory, records->list_addr, sizeof(newest), &newest, err) < 0 ||
	    read_at(memory, records->rate_addr, sizeof(rate), &rate, err) < 0 ||
	    add_buckets(records, memory, newest, err) < 0)
		return error_code(err);
	for (size_t at = 0; at < records->buckets.len; at += GO_MEMORY_MAX_PIECES) {
		int code = read_counts(records, memory, records->buckets.items + at,
				       MIN(records->buckets.len - at, GO_MEMORY_MAX_PIECES));

		if (code < 0)
			return error_set(err, code, "read its memory");
	}
	records->newest = newest;
	records->rate = rate > INT64_MAX ? 0 : rate;
	records->nr_pcs += records->new_pcs.len;
	return 0;
}

int go_records_read(struct go_records *records, const struct go_memory *memory, struct error *err)
{
	size_t nr_known = records->buckets.len;

	vec_fini(&records->new_pcs);
	if (read_all(records, memory, err) == 0)
		return 0;
	records->buckets.len = nr_known;
	vec_fini(&records->new_pcs);
	return error_code(err);
}

void go_records_fini(struct go_records *records)
{
	vec_fini(&records->buckets);
	vec_fini(&records->new_pcs);
}

uint64_t go_records_in_use(const struct go_records *records, const struct go_bucket *bucket)
{
	/* As runtime.MemProfile does, for a program that has yet to collect. */
	return records->has_published ? bucket->published : bucket->unfreed;
}

double go_records_weight(uint64_t size, uint64_t rate)
{
	return rate <= 1 || !size ? 1 : -1 / expm1(-(double)size / (double)rate);
}

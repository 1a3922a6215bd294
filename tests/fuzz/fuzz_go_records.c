/* The heap records in a Go process's memory. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/go_heap_image.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	struct reader r = reader_of(data, size);
	struct go_records records = go_heap_image_records();
	struct error err;

	if (go_records_read(&records, &(struct go_memory){ go_heap_image_read, &r }, &err) < 0)
		FUZZ_CHECK(!records.buckets.len);
	vec_for_each(bucket, &records.buckets) {
		FUZZ_CHECK((size_t)bucket->first_pc + bucket->nr_pcs <= records.new_pcs.len);
		FUZZ_CHECK(go_records_weight(bucket->size, records.rate) >= 1);
	}
	go_records_fini(&records);
}

void fuzz_seeds(void)
{
	struct go_heap_image image = go_heap_image_make();

	image.list = GO_HEAP_AT(buckets[1]);
	fuzz_seed(&image, sizeof(image));
}

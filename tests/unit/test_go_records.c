#include "tests/unit/check.h"
#include "tests/unit/go_heap_image.h"

static int read_image(struct go_records *records, const struct go_heap_image *image,
		      struct error *err)
{
	struct reader r = reader_of(image, sizeof(*image));

	return go_records_read(records, &(struct go_memory){ go_heap_image_read, &r }, err);
}

TEST(go_records_allocations_are_up_to_now_and_in_use_is_as_published)
{
	struct go_heap_image image = go_heap_image_make();
	struct go_records records = go_heap_image_records();
	struct error err;

	CHECK_EQ(read_image(&records, &image, &err), 0);
	CHECK_EQ(records.buckets.items[0].allocs, 10 + 1 + 2 + 4);
	CHECK_EQ(go_records_in_use(&records, records.buckets.items), 10 - 4);
	go_records_fini(&records);
}

TEST(go_records_count_all_that_is_unfreed_until_a_cycle_is_published)
{
	struct go_heap_image image = go_heap_image_make();
	struct go_records records = go_heap_image_records();
	struct error err;

	image.buckets[0].active.allocs = image.buckets[0].active.frees = 0;
	CHECK_EQ(read_image(&records, &image, &err), 0);
	CHECK_EQ(go_records_in_use(&records, records.buckets.items), 1 + 2 + 4 - 3);
	go_records_fini(&records);
}

TEST(go_records_read_each_stack_once)
{
	struct go_heap_image image = go_heap_image_make();
	struct go_records records = go_heap_image_records();
	struct error err;

	CHECK_EQ(read_image(&records, &image, &err), 0);
	image.list = GO_HEAP_AT(buckets[1]);
	CHECK_EQ(read_image(&records, &image, &err), 0);
	CHECK_EQ(records.buckets.len, 2);
	CHECK_EQ(records.new_pcs.len, 2);
	CHECK_EQ(records.new_pcs.items[records.buckets.items[1].first_pc], 21);
	go_records_fini(&records);
}

/* The first reading of the counts finds a cycle added to the published one, but not yet cleared. */
static int read_while_publishing(void *image, const uint64_t *addrs, size_t count, size_t size,
				 void *out)
{
	struct reader r = reader_of(image, sizeof(struct go_heap_image));
	int code = go_heap_image_read(&r, addrs, count, size, out);

	if (addrs[0] == GO_HEAP_AT(buckets[0].active))
		((struct go_heap_image *)image)->buckets[0].future[2].allocs = 0;
	return code;
}

TEST(go_records_do_not_count_a_cycle_twice_while_it_is_published)
{
	struct go_heap_image image = go_heap_image_make();
	struct go_records records = go_heap_image_records();
	struct error err;

	image.buckets[0].active.allocs += image.buckets[0].future[2].allocs;
	CHECK_EQ(go_records_read(&records, &(struct go_memory){ read_while_publishing, &image },
				 &err),
		 0);
	CHECK_EQ(records.buckets.items[0].allocs, 10 + 1 + 2 + 4);
	go_records_fini(&records);
}

static void check_refused(const struct go_heap_image *image, int code, const char *why)
{
	struct go_records records = go_heap_image_records();
	struct error err;

	CHECK_EQ(read_image(&records, image, &err), code);
	CHECK_CONTAINS(err.text, why);
	CHECK_EQ(records.buckets.len, 0);
	go_records_fini(&records);
}

TEST(go_records_refuse_a_list_that_is_damaged)
{
	struct go_heap_image image = go_heap_image_make();

	image.buckets[0].next = image.list;
	check_refused(&image, -EFBIG, "too many allocation stacks");
	image.buckets[0].next = sizeof(image);
	check_refused(&image, -EFAULT, "read its memory");
	image.buckets[0].depth = GO_RECORDS_MAX_DEPTH + 1;
	check_refused(&image, -EBADMSG, "not laid out as expected");
	image = go_heap_image_make();
	image.buckets[0].type = 2;
	check_refused(&image, -EBADMSG, "not laid out as expected");
}

TEST(go_records_weigh_a_sample_by_its_odds)
{
	CHECK(go_records_weight(64, 1) == 1);
	CHECK_EQ((int)go_records_weight(64, 512 << 10), 8192);
	CHECK_EQ((int)(1000 * go_records_weight(4096, 4096)), 1581); /* 1 / (1 - 1 / e) */
}

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/format.h"
#include "profile/pprof/gzip.h"
#include "profile/pprof/pprof.h"
#include "profile/ranking.h"
#include "profile/transform.h"
#include "tests/unit/check.h"
#include "tests/unit/sample_profile.h"

static struct error err;

TEST(profile_merges_equal_samples_whatever_their_label_order)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);
	struct profile_label a = profile_label_str(profile, "a", "x"),
			     b = profile_label_num(profile, "b", 1);
	struct profile_label labels[] = { a, b, a, profile_label_str(profile, "empty", "") };
	const int64_t values[] = { 1, INT64_MAX };

	profile_add_sample(profile, &(struct profile_sample){ NULL, 0, labels, 2, values });
	profile_add_sample(profile, &(struct profile_sample){ NULL, 0, labels + 1, 3, values });
	CHECK_EQ(profile_nr_samples(profile), 1);
	CHECK_EQ(profile_total(profile, 0), 2);
	CHECK_EQ(profile_total(profile, 1), INT64_MAX);
}

TEST(profile_strings_are_valid_and_bounded)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);
	static char long_name[70001];

	CHECK_STR(profile_string(profile, profile_add_string(profile, "cut\xc3")),
		  "cut\xef\xbf\xbd");
	for (size_t i = 0; i < 70000; i++)
		long_name[i] = "\xc3\xa9"[i % 2];
	CHECK_EQ(strlen(profile_string(profile, profile_add_string(profile, long_name))), 65534);
}

TEST(normalize_drops_what_is_unused_and_keeps_the_mapping_order)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);
	uint32_t id;

	sample_profile_add(profile, "app", 1, "never", 0);
	sample_profile_add(profile, "app", 1, "k:first_used", 1);
	sample_profile_add(profile, "app", 1, "main", 1);

	AUTO(profile) struct profile *normal = profile_normalize(profile);

	CHECK_EQ(profile_nr_samples(normal), 2);
	CHECK_EQ(interner_count(&normal->locations), 2);
	CHECK(!interner_find(&normal->strings, "never", 5, &id));
	CHECK_STR(profile_string(normal, profile_mapping(normal, 1)->filename), "/bin/app");
}

TEST(merge_adds_values_and_covers_both_spans)
{
	AUTO(profile) struct profile *into = sample_profile_new(PROFILE_CPU, 20 * NS_PER_SEC);
	AUTO(profile) struct profile *from = profile_new(PROFILE_CPU);
	AUTO(profile) struct profile *memory = profile_new(PROFILE_MEMORY);

	from->time_ns = 5 * NS_PER_SEC;
	sample_profile_add(from, "app", 1, "other", 1);
	sample_profile_add(from, "app", 1, "main work", 4);
	CHECK_EQ(profile_merge(into, from, &err), 0);
	CHECK_EQ(profile_nr_samples(into), 3);
	CHECK_STR(sample_profile_folded(into),
		  "app;main;work 7\napp;other 1\ndb;main;read_[k] 2\n");
	CHECK_EQ(into->duration_ns, 25 * NS_PER_SEC);
	CHECK_EQ(profile_merge(into, memory, &err), -EINVAL);
	CHECK_CONTAINS(err.text, "(samples, cpu) and (alloc_objects,");
}

TEST(split_gives_a_profile_for_each_value)
{
	AUTO(profile) struct profile *profile = sample_profile_new(PROFILE_CPU, 1);
	AUTO(profile_parts) struct profile_parts parts = { 0 };

	sample_profile_add(profile, "app", 9, "main work", 10);
	sample_profile_add(profile, "", 9, "stray", 1);
	profile_split(profile, "service_name", (const char *[]){ "pid", "comm", NULL }, &parts);
	CHECK_EQ(parts.len, 3);
	CHECK_STR(parts.items[0].value, "app");
	CHECK_EQ(profile_nr_samples(parts.items[0].profile), 1);
	CHECK_STR(sample_profile_folded(parts.items[0].profile), "main;work 13\n");
	CHECK_EQ(interner_count(&parts.items[0].profile->mappings), 1);
	CHECK_STR(parts.items[2].value, "");
}

TEST(folded_frames_cannot_break_the_format)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);

	sample_profile_add(profile, "a;b", 1, "x\ny\x1b+inlined k:irq", 1);
	sample_profile_add(profile, "a;b", 2, "x\ny\x1b+inlined k:irq", 2);
	CHECK_STR(sample_profile_folded(profile), "a:b;x\\x0ay\\x1b;inlined;irq_[k] 3\n");
}

TEST(format_follows_the_file_name_and_the_sample_type)
{
	AUTO(profile) struct profile *memory = profile_new(PROFILE_MEMORY);
	AUTO(free) char *path = profile_format_tag_path("a.b/x.pb.gz", "memory");
	AUTO(bytes) struct bytes out = { 0 };
	enum profile_format format;

	CHECK_STR(path, "a.b/x.memory.pb.gz");
	CHECK(!profile_format_of_path("x.gz", &format));
	CHECK(profile_format_of_path("x.FOLDED", &format) && format == PROFILE_FORMAT_FOLDED);
	profile_add_sample(memory,
			   &(struct profile_sample){ .values = (int64_t[]){ 1, 64, 1, 8 } });
	profile_drop_snapshots(memory);
	CHECK_EQ(profile_format_encode(memory, format, "cpu", &out, &err), 0);
	CHECK_EQ(profile_format_encode(memory, format, "alloc_objects", &out, &err), 0);
	vec_push(&out, '\0');
	CHECK_STR((char *)out.items, "[unknown] 64\n[unknown] 1\n");
	CHECK_EQ(profile_format_encode(memory, format, "inuse_space", &out, &err), -EINVAL);
	CHECK_CONTAINS(err.text, "choose from alloc_objects, alloc_space");
}

TEST(ranking_counts_recursion_once)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);
	AUTO(ranking) struct ranking ranking = { 0 };

	sample_profile_add(profile, "app", 1, "main read read+inlined", 5);
	sample_profile_add(profile, "app", 1, "main read k:read", 2);
	ranking_init(&ranking, profile, 0, (struct frame_view){});
	CHECK_EQ(ranking.total, 7);
	CHECK_EQ(ranking.rows.len, 4);
	CHECK_STR(ranking.rows.items[0].frame.name, "inlined");
	CHECK(ranking.rows.items[1].frame.class == FRAME_KERNEL && ranking.rows.items[1].self == 2);
	CHECK_STR(ranking.rows.items[3].frame.name, "read");
	CHECK_EQ(ranking.rows.items[3].total, 7);
}

TEST(pprof_reads_back_what_it_wrote)
{
	AUTO(profile) struct profile *profile = sample_profile_new(PROFILE_MEMORY, 42);
	AUTO(profile) struct profile *back = NULL;
	AUTO(bytes) struct bytes file = { 0 };

	profile_add_comment(profile, "a remark");
	pprof_encode(profile, &file);
	CHECK_EQ(pprof_decode(file.items, file.len, &back, &err), 0);
	CHECK_EQ(back->kind, PROFILE_MEMORY);
	CHECK(back->time_ns == 42 && back->duration_ns == 10 * NS_PER_SEC && back->period == 1000);
	CHECK_STR(profile_string(back, back->comments.items[0]), "a remark");
	CHECK_STR(profile_string(back, profile_mapping(back, 1)->build_id), "abcd");
	CHECK_EQ(profile_mapping_flags(back, 1), PROFILE_HAS_FUNCTIONS);
	CHECK_STR(sample_profile_folded(back), "app;main;work 3\ndb;main;read_[k] 2\n");
	CHECK_EQ(pprof_decode(file.items, file.len - 1, &back, &err), -EBADMSG);
	CHECK_CONTAINS(err.text, "cut off");
}

TEST(pprof_names_a_dangling_reference)
{
	const uint8_t file[] = { 0x0a, 0,    /* sample type */ 0x32,
				 0, /* "" */
				 0x12, 4,    0x08,
				 9,    0x10, 1 /* a sample at location 9 */ };
	struct profile *profile = NULL;

	CHECK_EQ(pprof_decode(file, sizeof(file), &profile, &err), -EBADMSG);
	CHECK_STR(err.text, "the sample at offset 4: it names location 9, which is missing");
}

TEST(pprof_survives_random_damage)
{
	AUTO(profile) struct profile *profile = sample_profile_new(PROFILE_CPU, 1);
	AUTO(bytes) struct bytes plain = { 0 };
	int nr_read = 0;

	pprof_serialize(profile, &plain);
	for (int round = 0; round < 3000; round++) {
		AUTO(free) uint8_t *copy = xmemdup(plain.items, plain.len);
		AUTO(profile) struct profile *back = NULL;

		for (int i = 0; i <= round % 3; i++)
			copy[check_random() % plain.len] = (uint8_t)check_random();
		if (pprof_decode(copy, plain.len, &back, &err) < 0)
			continue;

		AUTO(profile) struct profile *normal = profile_normalize(back);
		const char *text = sample_profile_folded(normal);

		CHECK(utf8_valid(text, strlen(text)));
		nr_read++;
	}
	CHECK(nr_read > 0 && nr_read < 3000);
}

TEST(gzip_handles_large_input_and_stops_at_the_limit)
{
	AUTO(bytes) struct bytes plain = { 0 }, packed = { 0 }, back = { 0 };

	for (int i = 0; i < 300000; i++)
		vec_push(&plain, (uint8_t)check_random());
	gzip_compress(plain.items, plain.len, &packed);
	CHECK_EQ(gzip_decompress(packed.items, packed.len, plain.len, &back, &err), 0);
	CHECK(back.len == plain.len && memcmp(back.items, plain.items, plain.len) == 0);
	CHECK_EQ(gzip_decompress(packed.items, packed.len, plain.len - 1, &back, &err), -EFBIG);
}

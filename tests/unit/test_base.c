#include "base/base64.h"
#include "base/error.h"
#include "base/interner.h"
#include "base/json_text.h"
#include "base/reader.h"
#include "base/text.h"

#include "base/cleanup.h"
#include "tests/unit/check.h"

static bool keep_odd(struct map_slot *slot, void *ctx)
{
	return slot->key & 1;
}

TEST(map_agrees_with_an_array_under_random_edits)
{
	AUTO(map) struct map map = {};
	uint64_t model[500] = {};

	for (int round = 1; round <= 50000; round++) {
		uint64_t key = check_random() % ARRAY_SIZE(model);

		model[key] = check_random() % 2 ? round : 0;
		if (model[key])
			map_put_num(&map, key, model[key]);
		else
			map_remove(&map, key);
		key = check_random() % ARRAY_SIZE(model);
		CHECK_EQ(map_get_num(&map, key), model[key]);
	}
	map_filter(&map, keep_odd, NULL);
	for (size_t key = 0; key < ARRAY_SIZE(model); key++)
		CHECK_EQ(map_get_num(&map, key), key & 1 ? model[key] : 0);
}

TEST(interner_numbers_distinct_values_in_order)
{
	AUTO(interner) struct interner strings = {};
	uint32_t id = 9;

	CHECK_EQ(interner_add_str(&strings, ""), 0);
	CHECK_EQ(interner_add_str(&strings, "main"), 1);
	CHECK_EQ(interner_add(&strings, "main\0x", 6), 2);
	CHECK_EQ(interner_add(&strings, "mainly", 4), 1);
	CHECK_STR(interner_get(&strings, 1), "main");
	CHECK(!interner_find(&strings, "mai", 3, &id));
	CHECK(interner_find(&strings, "", 0, &id) && id == 0);
}

TEST(error_reads_from_the_outermost_layer_to_the_remedy)
{
	struct error err;

	CHECK_EQ(error_set(&err, -ENOSPC, "create %s", "a"), -ENOSPC);
	CHECK_EQ(error_wrap(&err, "keep window"), -ENOSPC);
	CHECK_EQ(error_remedy(&err, "free some room"), -ENOSPC);
	CHECK_STR(err.text, "keep window: create a: No space left on device; free some room");
}

TEST(reader_failure_sticks_at_the_offset_to_report)
{
	const uint8_t bytes[] = { 0xe5, 0x8e, 0x26, 0x7e, 'h', 'i' };
	struct reader r = reader_of(bytes, sizeof(bytes));

	CHECK_EQ(reader_uleb(&r), 624485);
	CHECK_EQ(reader_sleb(&r), -2);
	CHECK(!reader_str(&r));
	CHECK_EQ(reader_u8(&r), 0);
	CHECK(r.failed);
	CHECK_EQ(r.pos, 4);
}

TEST(utf8_repair_replaces_cut_characters_and_surrogates)
{
	AUTO(free) char *fixed = utf8_repair("é\xed\xa0\x80z\xe2\x82", 8);

	CHECK_STR(fixed, "é\uFFFD\uFFFD\uFFFDz\uFFFD\uFFFD");
	CHECK(utf8_valid(fixed, strlen(fixed)));
	CHECK(!utf8_valid("\xc0\xaf", 2));
}

TEST(text_escape_disarms_terminal_sequences)
{
	char out[64];

	CHECK_STR(text_escape(out, sizeof(out), "a\033[2J\né\xc2\x9b"),
		  "a\\x1b[2J\\x0aé\\xc2\\x9b");
	CHECK_STR(text_escape(out, 3, "aéb"), "a");
}

TEST(base64_decodes_only_what_is_well_formed_and_fits)
{
	char text[8];

	CHECK(base64_decode_text("bWU6cHc=", text, sizeof(text)));
	CHECK_STR(text, "me:pw");
	CHECK(!base64_decode_text("bWU6*Hc=", text, sizeof(text)));
	CHECK(!base64_decode_text("bWU6b3Blbi1zZXNhbWU=", text, sizeof(text)));
	CHECK_STR(text, "");
}

TEST(json_text_escapes_quotes_and_control_characters)
{
	AUTO(bytes) struct bytes out = {};
	const char text[] = "a\"b\\\n\x01\u00e9\xff";

	json_text_put(&out, text, strlen(text));
	vec_push(&out, '\0');
	CHECK_STR((char *)out.items, "\"a\\\"b\\\\\\n\\u0001\u00e9\ufffd\"");
}

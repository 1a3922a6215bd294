#include "base/alloc.h"
#include "base/text.h"
#include "runtimes/python/python.h"
#include "symbolizer/dictionary.h"
#include "tests/unit/check.h"

static struct demangler demangler;
static unsigned int nr_kernel_lookups;

static const char *kernel_name(void *ctx, uint64_t addr)
{
	static char name[64];

	nr_kernel_lookups++;
	snprintf(name, sizeof(name), addr % 2 ? "f%u [module]" : "f%u", (unsigned int)addr);
	return name;
}

static struct dictionary *new_dictionary(void)
{
	return dictionary_new(&(struct symbolizer_options){ .kernel_name = kernel_name,
							    .demangler = &demangler });
}

static const struct profile_location *
locate(struct dictionary *dictionary, const struct profile *profile, struct typed_frame frame)
{
	struct symbolized found;

	if (!dictionary_find(dictionary, &frame, &found))
		found = dictionary_add(dictionary, &frame);
	return profile_location(profile, found.location);
}

static const char *name_in_kernel(struct dictionary *dictionary, const struct profile *profile,
				  uint64_t addr)
{
	struct typed_frame frame = { FRAME_TYPE_KERNEL, addr };

	return profile_frame_name(profile, locate(dictionary, profile, frame), 0);
}

TEST(dictionary_names_a_frame_once_unless_its_code_can_be_replaced)
{
	struct dictionary *dictionary = new_dictionary();

	for (unsigned int window = 1; window <= 3; window++) {
		AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);

		dictionary_begin(dictionary, profile);
		for (int repeat = 0; repeat < 2; repeat++) {
			CHECK_STR(name_in_kernel(dictionary, profile, 2), "f2");
			CHECK_STR(name_in_kernel(dictionary, profile, 3), "f3");
		}
		dictionary_end(dictionary);
		CHECK_EQ(nr_kernel_lookups, 1 + window);
	}
	dictionary_free(dictionary);
}

TEST(dictionary_starts_afresh_when_full_and_its_names_stay_right)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);
	struct dictionary *dictionary = new_dictionary();
	const unsigned int count = 30000;

	dictionary_begin(dictionary, profile);
	for (unsigned int i = 0; i < 2 * count; i++) {
		unsigned int addr = 2 + i % count * 2;
		AUTO(free) char *expected = xasprintf("f%u", addr);

		CHECK_STR(name_in_kernel(dictionary, profile, addr), expected);
	}
	dictionary_end(dictionary);
	CHECK(nr_kernel_lookups > count);
	CHECK_EQ(interner_count(&profile->locations), count);
	dictionary_free(dictionary);
}

TEST(dictionary_reads_only_so_much_of_line_tables_for_one_profile)
{
	static uint8_t table[1 << 20];
	struct symbol symbol = { 1, "f", "f.py", { table, sizeof(table) }, 7, 11 };
	struct interpreted_call call = { &symbol };
	struct typed_frame frame = { FRAME_TYPE_INTERPRETED,
				     .runtime = runtime_of_walker(WALKER_PYTHON), .call = &call };
	struct dictionary *dictionary = new_dictionary();

	memset(table, 0x80, sizeof(table)); /* one more instruction on the same line */
	for (int window = 0; window < 2; window++) {
		AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);

		dictionary_begin(dictionary, profile);
		for (call.position = 0; call.position < 40; call.position++)
			CHECK_EQ(locate(dictionary, profile, frame)->lines[0].line,
				 window || call.position < 32 ? 7 : 0);
		dictionary_end(dictionary);
	}
	dictionary_free(dictionary);
}

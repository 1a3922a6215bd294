#include "symbolizer/dictionary.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/hash_seed.h"
#include "base/memory.h"
#include "base/units.h"
#include "profile/copier.h"

#define MAX_BYTES (2 * MIB)
#define LINE_BYTES_PER_PROFILE (32 * MIB)

struct dictionary {
	struct symbolizer symbolizer; /* its profile holds the names */
	struct map frames;	      /* by key: the location there, and whether it has a name */

	/* From dictionary_begin() on. */
	struct copier copier;
	struct map passing;	 /* like `frames`, for names that may change */
	struct map expected;	 /* the keys of frames that the demangler has been told of */
	struct map mapping_keys; /* by the address of the mapping */
	const struct mapping *last_mapping;
	uint64_t last_mapping_key;
	VEC(uint32_t) copies; /* by our location: the profile's, or 0 */
};

struct dictionary *dictionary_new(const struct symbolizer_options *options)
{
	struct dictionary *dictionary = xcalloc(1, sizeof(*dictionary));

	dictionary->symbolizer = (struct symbolizer){ *options, profile_new(PROFILE_OTHER) };
	return dictionary;
}

void dictionary_free(struct dictionary *dictionary)
{
	if (!dictionary)
		return;
	profile_free(dictionary->symbolizer.profile);
	map_fini(&dictionary->frames);
	free(dictionary);
}

static bool is_full(const struct dictionary *dictionary)
{
	return profile_bytes(dictionary->symbolizer.profile) +
		       dictionary->frames.cap * sizeof(struct map_slot) >
	       memory_share(MAX_BYTES, SHARE_DICTIONARY);
}

static void forget_copies(struct dictionary *dictionary)
{
	copier_fini(&dictionary->copier);
	map_fini(&dictionary->passing);
	vec_fini(&dictionary->copies);
}

static void start_copying(struct dictionary *dictionary, struct profile *profile)
{
	/* With no dense tables, the copier lets its source grow. */
	dictionary->copier =
		(struct copier){ .from = dictionary->symbolizer.profile, .to = profile };
}

static void forget_names(struct dictionary *dictionary)
{
	profile_free(dictionary->symbolizer.profile);
	dictionary->symbolizer.profile = profile_new(PROFILE_OTHER);
	map_fini(&dictionary->frames);
}

void dictionary_begin(struct dictionary *dictionary, struct profile *profile)
{
	dictionary->symbolizer.line_bytes_left = LINE_BYTES_PER_PROFILE;
	start_copying(dictionary, profile);
}

void dictionary_end(struct dictionary *dictionary)
{
	forget_copies(dictionary);
	map_fini(&dictionary->expected);
	map_fini(&dictionary->mapping_keys);
	dictionary->last_mapping = NULL;
	demangler_trim(dictionary->symbolizer.options.demangler);
	if (!memory_has_room(MEMORY_FOR_CACHES, 0))
		forget_names(dictionary);
}

/* Equal for mappings whose code has the same names at the same offsets from their start. */
static uint64_t make_mapping_key(const struct mapping *mapping)
{
	const struct index *index = mapping_index(mapping);
	const uint64_t facts[] = { mapping->kind,
				   mapping->kind == MAPPING_ANON ? mapping->info.start : 0,
				   mapping->info.end - mapping->info.start,
				   mapping_file_off(mapping, mapping->info.start),
				   index ? objfile_serial(mapping->file) : 0,
				   index && index_has_lines(index) };

	return hash_bytes(mapping->path, strlen(mapping->path),
			  hash_bytes(facts, sizeof(facts), 0)) |
	       1;
}

static uint64_t key_of_mapping(struct dictionary *dictionary, const struct mapping *mapping)
{
	if (mapping == dictionary->last_mapping)
		return dictionary->last_mapping_key;

	uint64_t key = map_get_num(&dictionary->mapping_keys, (uintptr_t)mapping);

	if (!key) {
		key = make_mapping_key(mapping);
		map_put_num(&dictionary->mapping_keys, (uintptr_t)mapping, key);
	}
	dictionary->last_mapping = mapping;
	dictionary->last_mapping_key = key;
	return key;
}

static uint64_t key_of(struct dictionary *dictionary, const struct typed_frame *frame)
{
	uint64_t runtime = (uintptr_t)frame->runtime;

	switch (frame->type) {
	case FRAME_TYPE_NATIVE:
		return hash_combine(key_of_mapping(dictionary, frame->mapping),
				    frame->addr - frame->mapping->info.start);
	case FRAME_TYPE_KERNEL:
		return frame->addr;
	case FRAME_TYPE_INTERPRETED:
		return frame->call->symbol ? hash_combine(frame->call->symbol->id,
							  (uint32_t)frame->call->position) :
					     runtime;
	case FRAME_TYPE_GENERATED:
		return frame->name ? frame->name->id ^ runtime : runtime;
	default:
		return hash_bytes(frame->text, strlen(frame->text), hash_seed() + frame->type);
	}
}

static struct symbolized copy_out(struct dictionary *dictionary, uint64_t entry)
{
	uint32_t own = (uint32_t)(entry >> 1);

	while (dictionary->copies.len <= own)
		vec_push(&dictionary->copies, 0);
	if (!dictionary->copies.items[own])
		dictionary->copies.items[own] = copier_copy_location(&dictionary->copier, own);
	return (struct symbolized){ dictionary->copies.items[own], entry & 1 };
}

void dictionary_add_mapping(struct dictionary *dictionary, const struct mapping *mapping)
{
	copier_copy_mapping(&dictionary->copier,
			    symbolizer_mapping(&dictionary->symbolizer, mapping));
}

static uint64_t entry_of(const struct dictionary *dictionary, uint64_t key)
{
	return map_get_num(&dictionary->frames, key) ?: map_get_num(&dictionary->passing, key);
}

bool dictionary_find(struct dictionary *dictionary, const struct typed_frame *frame,
		     struct symbolized *out)
{
	uint64_t entry = entry_of(dictionary, key_of(dictionary, frame));

	if (entry)
		*out = copy_out(dictionary, entry);
	return entry;
}

bool dictionary_expect(struct dictionary *dictionary, const struct typed_frame *frame)
{
	uint64_t key = key_of(dictionary, frame);

	if (entry_of(dictionary, key) || map_get_num(&dictionary->expected, key) ||
	    !symbolizer_expect(&dictionary->symbolizer, frame))
		return false;
	map_put_num(&dictionary->expected, key, 1);
	return true;
}

void dictionary_demangle(struct dictionary *dictionary, uint32_t budget_ms)
{
	demangler_run(dictionary->symbolizer.options.demangler, budget_ms);
}

struct symbolized dictionary_add(struct dictionary *dictionary, const struct typed_frame *frame)
{
	if (is_full(dictionary)) {
		struct profile *profile = dictionary->copier.to;

		forget_copies(dictionary);
		forget_names(dictionary);
		start_copying(dictionary, profile);
	}

	struct symbolized own = symbolizer_name(&dictionary->symbolizer, frame);
	uint64_t entry = (uint64_t)own.location << 1 | own.named;

	map_put_num(own.may_change ? &dictionary->passing : &dictionary->frames,
		    key_of(dictionary, frame), entry);
	return copy_out(dictionary, entry);
}

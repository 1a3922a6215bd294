/*
 * Finds the method that holds an address. A radix tree leads to the address's range section, which
 * is a heap of JIT code, a ReadyToRun image, or a block of stubs.
 */
#pragma once

#include "runtimes/dotnet/bpf/walk.bpf.h"

#define DOTNET_MAP_LEVELS 5
#define DOTNET_MAP_TOP_SHIFT 49
#define DOTNET_MAX_FRAGMENTS 12 /* that share 128 KiB of addresses */
#define DOTNET_SECTION_COLLECTIBLE 1
#define DOTNET_SECTION_IS_HEAP 2
#define DOTNET_LAST_STUB_KIND 15 /* a stub has a small number in place of its header */
#define DOTNET_WORDS_PER_SCAN 16
#define DOTNET_MAX_SCANS 24 /* so a method of up to 96 KiB, before .NET 10 */
#define DOTNET_MAX_HALVINGS 22

/* Pointers in the tree have a flag in their lowest bit. */
#define DOTNET_UNFLAGGED(pointer) ((pointer) & ~1ULL)

/* The RangeSection of the cursor, or 0. */
__noinline __u64 dotnet_find_section(struct scratch *s)
{
	if (!s)
		return 0;

	__u64 *fragment = DOTNET_WALK(s)->fragment; /* next, begin, end, section */
	__u64 pc = s->cursor.pc, at = DOTNET(s)->range_map;

	for (__u64 level = 0; level < DOTNET_MAP_LEVELS && at; level++)
		at = DOTNET_UNFLAGGED(dotnet_word(
			s, at + 8ULL * (__u8)(pc >> (DOTNET_MAP_TOP_SHIFT - 8 * level))));
	for (__u64 i = 0; i < DOTNET_MAX_FRAGMENTS && at; i++) {
		dotnet_read(s, fragment, sizeof(DOTNET_WALK(s)->fragment), at);
		if (pc - fragment[1] < fragment[2] - fragment[1])
			return fragment[3];
		at = DOTNET_UNFLAGGED(fragment[0]);
	}
	return 0;
}

/* Goes back through the nibble map to a word that is not zero. */
__noinline __u32 dotnet_scan_back(struct scratch *s)
{
	for (__u64 i = 0; s && i < DOTNET_WORDS_PER_SCAN; i++) {
		__u32 word = dotnet_u32(s, DOTNET_WALK(s)->at -= sizeof(word));

		if (word)
			return word;
	}
	return 0;
}

/*
 * The start of the code block that holds the cursor, or 0. A heap's map has a nibble for each 32
 * bytes, highest first, that says where in them a block starts. From .NET 10, a word that lies
 * wholly within a block holds that block's offset, and its lowest nibble is over 8.
 */
__noinline __u64 dotnet_find_start(struct scratch *s, __u64 heap)
{
	if (!s)
		return 0;

	struct dotnet_walk *w = DOTNET_WALK(s);
	__u64 base = dotnet_word(s, heap + DOTNET_HEAP_MAP_BASE), offset = s->cursor.pc - base;
	__u64 map = dotnet_word(s, heap + DOTNET_HEAP_MAP);
	__u32 word = dotnet_u32(s, w->at = map + offset / 256 * 4),
	      shift = 28 - offset / 32 % 8 * 4;

	if (word % 16 <= 8) {
		/* Drop the blocks that start after the cursor. */
		shift += (word >> shift) % 16 > offset % 32 / 4 + 1 ? 4 : 0;
		word = (__u32)((__u64)word >> shift << shift);
	}
	for (__u64 i = 0; i < DOTNET_MAX_SCANS && !word; i++)
		word = dotnet_scan_back(s);
	if (word % 16 > 8)
		return base + (word & ~15u) + (word % 16 - 9) * 4ULL;

	__u32 used = (word | word >> 1 | word >> 2 | word >> 3) & 0x11111111;
	__u32 nr_empty = (((used & -used) - 1) & 0x11111111) * 0x11111111 >> 28;

	if (!word)
		return 0;
	return base + (w->at - map) * 64 + (7 - nr_empty) * 32ULL +
	       ((word >> nr_empty * 4) % 16 - 1) * 4ULL;
}

/* One step of a binary search. False when it is over. */
__noinline int dotnet_halve(struct scratch *s)
{
	if (!s || DOTNET_WALK(s)->left <= 1)
		return false;

	struct dotnet_walk *w = DOTNET_WALK(s);
	__u64 half = w->left / 2, middle = w->at + half * sizeof(w->function);

	if (w->base + dotnet_u32(s, middle) <= s->cursor.pc)
		w->at = middle;
	w->left -= half;
	return true;
}

/* Leaves the cursor's function in the walk, and its address in `at`. False if there is none. */
__noinline int dotnet_find_function(struct scratch *s, __u64 table, __u32 count)
{
	if (!s || !count)
		return false;

	struct dotnet_walk *w = DOTNET_WALK(s);

	w->at = table;
	w->left = count;
	for (__u64 i = 0; i < DOTNET_MAX_HALVINGS && dotnet_halve(s); i++)
		;
	dotnet_read(s, &w->function, sizeof(w->function), w->at);
	return s->cursor.pc - w->base - w->function.begin < w->function.end - w->function.begin;
}

/* Mixes the next word of a name into the check value. False after its end. */
__noinline int dotnet_mix_name(struct scratch *s)
{
	if (!s)
		return false;

	struct dotnet_walk *w = DOTNET_WALK(s);

	dotnet_read(s, &s->code.word, sizeof(s->code.word), w->at);

	__u64 word = s->code.word;
	__u64 zeroes = (word - 0x0101010101010101) & ~word & 0x8080808080808080;

	w->site.check = mix(w->site.check, word & (zeroes ^ (zeroes - 1)));
	w->at += sizeof(word);
	return !zeroes;
}

/*
 * Makes the check value of code that can be freed. Every address may be used again, so it covers
 * what the name is made from: a dynamic method's text, or else a token and its assembly's stamp.
 */
__noinline int dotnet_check_method(struct scratch *s, __u64 method)
{
	if (!s)
		return 0;

	const struct dotnet_config *config = DOTNET(s);
	struct dotnet_walk *w = DOTNET_WALK(s);
	__u64 word = dotnet_word(s, method), at = DOTNET_CHUNK_OF(method, word);

	if (DOTNET_IS_DYNAMIC(word)) {
		w->at = dotnet_word(s, method + config->method_name);
		for (__u64 i = 0; i < DOTNET_MAX_DYNAMIC_NAME / 8 && dotnet_mix_name(s); i++)
			;
		return 0;
	}
	w->site.check = mix(mix(w->site.check, DOTNET_TOKEN_PART(word)),
			    DOTNET_TOKEN_PART(dotnet_word(s, at + DOTNET_CHUNK_TOKEN_RANGE)));
	at = dotnet_word(s, dotnet_word(s, at) + DOTNET_TABLE_MODULE);
	at = dotnet_word(s, dotnet_word(s, at + config->module_assembly) + DOTNET_ASSEMBLY_IMAGE);
	/* An assembly that was made in memory has no image. */
	if (at) {
		at = dotnet_word(s, dotnet_word(s, at + config->image_layout) + DOTNET_LAYOUT_BASE);
		w->site.check = mix(w->site.check, dotnet_word(s, at + DOTNET_IMAGE_STAMP));
	}
	return 0;
}

static __always_inline bool dotnet_find_jitted(struct scratch *s, __u64 section, __u32 flags)
{
	struct dotnet_site *site = &DOTNET_WALK(s)->site;
	__u64 start = dotnet_find_start(s, dotnet_word(s, section + DOTNET_SECTION_HEAP));
	__u64 header = start ? dotnet_word(s, start - 8) : 0;

	site->is_unknown = !start;
	if (header <= DOTNET_LAST_STUB_KIND ||
	    !dotnet_find_function(s, header + DOTNET_HEADER_FUNCTIONS,
				  dotnet_u32(s, header + DOTNET_HEADER_NR_FUNCTIONS)))
		return false;
	site->code = start;
	site->position = (__u32)(s->cursor.pc - start);
	site->check = dotnet_word(s, header + DOTNET_HEADER_METHOD);
	site->kind = DOTNET_JITTED | CODE_HAS_FUNCTION;
	if (flags & DOTNET_SECTION_COLLECTIBLE) {
		site->kind = DOTNET_COLLECTIBLE | CODE_HAS_FUNCTION;
		dotnet_check_method(s, site->check);
	}
	return true;
}

static __always_inline bool dotnet_find_precompiled(struct scratch *s, __u64 section)
{
	struct dotnet_walk *w = DOTNET_WALK(s);
	__u64 module = dotnet_word(s, section + DOTNET_SECTION_MODULE);

	if (!module)
		return false;

	__u64 info = dotnet_word(s, module + DOTNET(s)->module_r2r);
	__u64 table = dotnet_word(s, info + DOTNET_R2R_FUNCTIONS);

	if (!dotnet_find_function(s, table, dotnet_u32(s, info + DOTNET_R2R_NR_FUNCTIONS)))
		return false;
	w->site.code = section;
	w->site.check = (w->at - table) / sizeof(w->function);
	w->site.position = (__u32)(s->cursor.pc - w->base);
	w->site.kind = DOTNET_PRECOMPILED | CODE_HAS_FUNCTION;
	return true;
}

/* Says in the walk's site what code the cursor is in. False if it is in no method. */
static __always_inline bool dotnet_find_method(struct scratch *s, __u64 section)
{
	__u32 flags = dotnet_u32(s, section + DOTNET_SECTION_FLAGS);

	DOTNET_WALK(s)->base = dotnet_word(s, section + DOTNET_SECTION_BEGIN);
	return flags & DOTNET_SECTION_IS_HEAP ? dotnet_find_jitted(s, section, flags) :
						dotnet_find_precompiled(s, section);
}

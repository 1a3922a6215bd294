/* Finds the code blob that holds an address. Each lies in a block of one of the code heaps. */
#pragma once

#include "runtimes/hotspot/bpf/walk.bpf.h"

#define HOTSPOT_MAX_HOPS 32
#define HOTSPOT_FREE_SEGMENT 0xff
#define NR_HOTSPOT_HINTS 8192
#define HOTSPOT_CLASS_BITS 7 /* of a block's address, which is aligned */

/* The first eight bytes of a blob's name. */
#define HOTSPOT_NAME(a, b, c, d, e, f, g, h)                                                     \
	((__u64)(a) | (__u64)(b) << 8 | (__u64)(c) << 16 | (__u64)(d) << 24 | (__u64)(e) << 32 | \
	 (__u64)(f) << 40 | (__u64)(g) << 48 | (__u64)(h) << 56)

/* Where a segment's block was last found. A hint is checked against the block itself. */
struct hotspot_hint {
	__u64 check, block_and_class;
};

FIXED_ARRAY_MAP(hotspot_hints, struct hotspot_hint, NR_HOTSPOT_HINTS);

static __always_inline bool hotspot_read_block(struct scratch *s, __u64 block)
{
	struct hotspot_walk *w = HOTSPOT_WALK(s);

	w->blob = block + HOTSPOT(s)->block_size;
	return code_read(w->header, HOTSPOT(s)->header_size % HOTSPOT_MAX_HEADER, block) &&
	       HOTSPOT_BLOB(s, __u8, block_used) == 1 &&
	       s->cursor.pc - w->blob < HOTSPOT_BLOB(s, __u32, blob_size);
}

/* The address of the block that holds the cursor, or 0. */
__noinline __u64 hotspot_search_heaps(struct scratch *s)
{
	if (!s)
		return 0;

	const struct hotspot_config *config = HOTSPOT(s);
	__u64 nth = 0, shift = config->segment_shift % 64;

	for (int i = 1; i < HOTSPOT_MAX_HEAPS; i++)
		nth += config->heaps[i].start <= s->cursor.pc;

	__u64 start = config->heaps[nth % HOTSPOT_MAX_HEAPS].start;
	__u64 map = config->heaps[nth % HOTSPOT_MAX_HEAPS].segment_map;
	__u64 at = map + ((s->cursor.pc - start) >> shift);
	__u8 *back = (__u8 *)&s->code.word;

	for (__u64 i = 0; i < HOTSPOT_MAX_HOPS; i++) {
		if (!code_read(back, 1, at) || *back == HOTSPOT_FREE_SEGMENT)
			break;
		if (!*back)
			return start + ((at - map) << shift);
		at -= *back;
	}
	return 0;
}

static __always_inline enum hotspot_blob_class hotspot_class_of(__u64 name)
{
	if (name == HOTSPOT_NAME('n', 'm', 'e', 't', 'h', 'o', 'd', 0))
		return HOTSPOT_BLOB_JAVA;
	if (name == HOTSPOT_NAME('n', 'a', 't', 'i', 'v', 'e', ' ', 'n'))
		return HOTSPOT_BLOB_NATIVE;
	if (name == HOTSPOT_NAME('I', '2', 'C', '/', 'C', '2', 'I', ' '))
		return HOTSPOT_BLOB_ADAPTER;
	if (name == HOTSPOT_NAME('v', 't', 'a', 'b', 'l', 'e', ' ', 'c') ||
	    name == HOTSPOT_NAME('I', 'n', 'l', 'i', 'n', 'e', 'C', 'a') ||
	    name == HOTSPOT_NAME('M', 'e', 't', 'h', 'o', 'd', 'H', 'a'))
		return HOTSPOT_BLOB_FRAMELESS;
	return HOTSPOT_BLOB_STUB;
}

/* Sets the walk's blob, header and class. False if the cursor is in no blob. */
static __always_inline bool hotspot_find_blob(struct scratch *s)
{
	struct hotspot_walk *w = HOTSPOT_WALK(s);
	__u64 key = mix(s->head.process.start_ns, s->cursor.pc >> HOTSPOT(s)->segment_shift % 64);
	struct hotspot_hint *hint = array_at(&hotspot_hints, set_of(key, NR_HOTSPOT_HINTS));

	if (!hint)
		return false;
	w->class = READ_ONCE(hint->block_and_class);
	if (!w->class || !hotspot_read_block(s, w->class & ~(__u64)HOTSPOT_CLASS_BITS) ||
	    hint->check != (key ^ w->class ^ HOTSPOT_BLOB(s, __u64, blob_name))) {
		w->class = hotspot_search_heaps(s);
		if (!w->class || !hotspot_read_block(s, w->class))
			return false;
		w->class |= hotspot_class_of(code_word(s, HOTSPOT_BLOB(s, __u64, blob_name)));
		hint->block_and_class = w->class;
		hint->check = key ^ w->class ^ HOTSPOT_BLOB(s, __u64, blob_name);
	}
	w->class &= HOTSPOT_CLASS_BITS;
	return true;
}

/* Turns one of the blob's fields, a pointer or an offset by the release, into an address. */
#define HOTSPOT_BLOB_ADDRESS(s, field)                                                     \
	(HOTSPOT(s)->has_offsets ? HOTSPOT_WALK(s)->blob + HOTSPOT_BLOB(s, __s32, field) : \
				   HOTSPOT_BLOB(s, __u64, field))

#include "runtimes/v8/lines.h"

#include "base/hash.h"

#define SCRIPT_SOURCE 8
#define SCRIPT_LINE_OFFSET 24
#define BLOCK 2048		/* characters */
#define MAX_POSITION (64 << 20) /* beyond it, there are no lines */

static uint32_t count_newlines(const struct v8_heap *heap, struct v8_text text, uint64_t block,
			       uint32_t len)
{
	union {
		uint8_t narrow[BLOCK];
		uint16_t wide[BLOCK];
	} chars;
	uint32_t count = 0;

	target_read(heap->r, text.addr + block * BLOCK * text.width, &chars,
		    (size_t)len * text.width);
	for (uint32_t i = 0; i < len; i++)
		count += (text.width == 1 ? chars.narrow[i] : chars.wide[i]) == '\n';
	return count;
}

uint32_t v8_lines_find(struct v8_lines *lines, const struct v8_heap *heap, uint64_t script,
		       uint32_t position)
{
	struct v8_text text;

	if (!v8_flat_text(heap, v8_field(heap, script, SCRIPT_SOURCE), &text) ||
	    position > text.len || position > MAX_POSITION)
		return 0;

	/* Each worker thread numbers its own scripts. */
	uint64_t key = hash_combine(hash_combine(v8_field(heap, script, V8_SCRIPT_ID), text.len),
				    text.addr);
	struct v8_counted *counted = &lines->scripts[key % V8_COUNTED_SCRIPTS];

	if (counted->key != key || !counted->before.len) {
		counted->key = key;
		vec_fini(&counted->before);
		vec_push(&counted->before, 0);
	}
	for (size_t last; (last = counted->before.len - 1) < position / BLOCK;) {
		uint32_t count =
			counted->before.items[last] + count_newlines(heap, text, last, BLOCK);

		if (heap->r->failed)
			return 0;
		vec_push(&counted->before, count);
	}
	return 1 + (uint32_t)V8_SMALL_INTEGER(v8_field(heap, script, SCRIPT_LINE_OFFSET)) +
	       counted->before.items[position / BLOCK] +
	       count_newlines(heap, text, position / BLOCK, position % BLOCK);
}

void v8_lines_fini(struct v8_lines *lines)
{
	for (size_t i = 0; i < V8_COUNTED_SCRIPTS; i++)
		vec_fini(&lines->scripts[i].before);
}

#include "heap/uprobe/sites.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "indexer/rows/arm64/a64.h"

#define MAX_INSTRUCTIONS 20000

static uint32_t insn_at(sites_reader *read, void *ctx, uint64_t file_off)
{
	uint8_t bytes[A64_SIZE];

	return a64_at(reader_of(bytes, read(ctx, file_off, bytes, sizeof(bytes))), 0);
}

/* A prologue signs or stores the link register at once, so there is no later place to choose. */
struct site sites_entry(sites_reader *read, void *ctx, uint64_t function, unsigned int nr_args)
{
	uint32_t insn = insn_at(read, ctx, function);

	/* See arm_probe_decode_insn() in arch/arm64/kernel/probes/decode-insn.c. */
	return (struct site){ function, a64_flow(insn) != A64_NEXT || a64_is_adrp(insn) };
}

size_t sites_returns(sites_reader *read, void *ctx, uint64_t function,
		     uint64_t out[SITES_MAX_RETURNS])
{
	AUTO(map) struct map seen = {};
	VEC(uint64_t) todo = {};
	size_t count = 0;

	vec_push(&todo, function);
	for (size_t i = 0; i < todo.len && seen.len < MAX_INSTRUCTIONS; i++) {
		uint64_t at = todo.items[i];

		if (map_get_num(&seen, at))
			continue;
		map_put_num(&seen, at, 1);

		uint32_t insn = insn_at(read, ctx, at);
		enum a64_flow flow = a64_flow(insn);

		/* The kernel refuses to probe retaa and retab. */
		if (insn == A64_RET && count < SITES_MAX_RETURNS)
			out[count++] = at;
		if (flow == A64_JUMP || flow == A64_BRANCH)
			vec_push(&todo, a64_target(insn, at));
		if (flow == A64_NEXT || flow == A64_BRANCH || a64_is_call(insn))
			vec_push(&todo, at + A64_SIZE);
	}
	vec_fini(&todo);
	return count;
}

#include "indexer/rows/plt_stubs.h"

#include "indexer/rows/arm64/frame.h"

#define NOP 0xd503201f

/* A stub is "adrp; ldr; add; br", perhaps with hints. The header first pushes two registers. */
void plt_stubs_add(struct plt *plt, struct elf_code section)
{
	struct reader r = elf_file_bytes(plt->elf, section.file_off, section.size);
	struct frame frame = { 0 };
	const char *name = NULL;

	for (uint32_t at = 0, start = 0; at + A64_SIZE <= r.len; at += A64_SIZE) {
		uint32_t insn = a64_at(r, at), next = at + A64_SIZE;
		uint64_t slot = a64_address(insn, a64_at(r, next), section.vaddr + at);
		struct unwind_rule rule = frame_rule(&frame);

		row_table_add(plt->table, LAYER_PLT, section.file_off + at, A64_SIZE, &rule);
		frame_apply(&frame, insn);
		if (slot)
			name = map_get(&plt->name_by_slot, slot);
		if (insn == NOP && at == start)
			start = next;
		if (a64_flow(insn) == A64_NEXT)
			continue;
		plt_name_stub(plt, name, section.file_off + start, next - start);
		frame = (struct frame){ 0 };
		name = NULL;
		start = next;
	}
}

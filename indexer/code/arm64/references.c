#include "indexer/code/references.h"

#include "bpf/abi/arch.h"
#include "indexer/rows/arm64/a64.h"

#define READ_THREAD_POINTER 0xd53bd040 /* mrs xN, tpidr_el0 */
#define ADD_IMMEDIATE 0x91000000
#define ADD_SHIFTED (1u << 22) /* by 12 bits */

/* What is known of a register. An adrp and its use need not be next to each other. */
struct known {
	enum {
		UNKNOWN,
		ADDRESS,
		THREAD
	} kind;
	uint64_t value;
};

static bool is_add(uint32_t insn)
{
	return (insn & 0xff800000) == ADD_IMMEDIATE;
}

/* Of a general register, at an unsigned offset. */
static bool is_load_or_store(uint32_t insn)
{
	return (insn & 0x3f000000) == 0x39000000;
}

/* lsr and ubfx */
static bool is_bitfield_move(uint32_t insn)
{
	return (insn & 0x7f800000) == 0x53000000;
}

static void add_offset(struct known base, uint32_t reg, uint64_t offset, struct references *out)
{
	if (base.kind == ADDRESS)
		references_add(out, REFERENCE_ADDRESS, base.value + offset);
	else if (base.kind == THREAD)
		references_add(out, REFERENCE_THREAD, base.value + offset);
	else if (reg != ARCH_REG_SP && reg != ARCH_REG_FP)
		references_add(out, REFERENCE_FIELD, offset);
}

static void add_instruction(uint32_t insn, uint64_t at, struct known regs[ARCH_NR_REGS],
			    struct references *out)
{
	struct known base = regs[a64_rn(insn)], *result = &regs[a64_rd(insn)];
	uint64_t immediate = a64_bits(insn, 10, 12);
	enum a64_flow flow = a64_flow(insn);

	if (flow == A64_CALL || flow == A64_JUMP) {
		references_add(out, flow == A64_CALL ? REFERENCE_CALL : REFERENCE_JUMP,
			       a64_target(insn, at));
	} else if (flow == A64_RETURN) {
		references_add(out, REFERENCE_RETURN, 0);
	} else if (a64_is_adrp(insn)) {
		*result =
			(struct known){ ADDRESS,
					a64_address(insn, ADD_IMMEDIATE | a64_rd(insn) << 5, at) };
	} else if ((insn & ~0x1fu) == READ_THREAD_POINTER) {
		*result = (struct known){ THREAD };
	} else if (is_add(insn) && (insn & ADD_SHIFTED)) {
		*result = (struct known){ base.kind, base.value + (immediate << 12) };
	} else if (is_add(insn)) {
		if (base.kind != UNKNOWN)
			add_offset(base, a64_rn(insn), immediate, out);
		*result = (struct known){ base.kind == ADDRESS ? ADDRESS : UNKNOWN,
					  base.value + immediate };
	} else if (is_load_or_store(insn)) {
		add_offset(base, a64_rn(insn), immediate << (insn >> 30), out);
		if (a64_bits(insn, 22, 2))
			*result = (struct known){};
	} else if (is_bitfield_move(insn)) {
		references_add(out, REFERENCE_SHIFT, a64_bits(insn, 16, 6));
	}
}

void references_read(const struct elf_file *elf, uint64_t vaddr, uint64_t size,
		     struct references *out)
{
	struct elf_code code = elf_file_code(elf, vaddr, size);
	struct reader r = elf_file_bytes(elf, code.file_off, code.size);
	struct known regs[ARCH_NR_REGS] = {};

	out->len = 0;
	for (uint64_t at = vaddr; reader_left(&r) >= A64_SIZE; at += A64_SIZE)
		add_instruction(reader_u32(&r), at, regs, out);
}

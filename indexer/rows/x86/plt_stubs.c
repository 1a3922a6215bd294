#include "indexer/rows/plt_stubs.h"

#include "bpf/abi/arch.h"

#define MAX_STUB_INSNS 8

enum insn_kind {
	INSN_PADDING,
	INSN_PLAIN,
	INSN_PUSH,
	INSN_PUSH_INDEX,  /* of the stub's relocation in .rela.plt */
	INSN_PUSH_MODULE, /* in the header, for the lazy resolver */
	INSN_JUMP,
	INSN_JUMP_SLOT, /* through the GOT */
};

static const struct opcode {
	const char *bytes;
	uint8_t len, operand_len;
	enum insn_kind kind;
} opcodes[] = {
	{ "\xff\x25", 2, 4, INSN_JUMP_SLOT },
	{ "\xf2\xff\x25", 3, 4, INSN_JUMP_SLOT }, /* bnd */
	{ "\xe9", 1, 4, INSN_JUMP },
	{ "\xf2\xe9", 2, 4, INSN_JUMP }, /* bnd */
	{ "\x68", 1, 4, INSN_PUSH_INDEX },
	{ "\xff\x35", 2, 4, INSN_PUSH_MODULE },
	{ "\x41\x53", 2, 0, INSN_PUSH },	  /* push %r11 */
	{ "\x41\xbb", 2, 4, INSN_PLAIN },	  /* mov $index, %r11d */
	{ "\xf3\x0f\x1e\xfa", 4, 0, INSN_PLAIN }, /* endbr64 */
	{ "\xcc", 1, 0, INSN_PADDING },
	{ "\x90", 1, 0, INSN_PADDING },
	{ "\x66\x90", 2, 0, INSN_PADDING },
	{ "\x0f\x1f\x00", 3, 0, INSN_PADDING },
	{ "\x0f\x1f\x40", 3, 1, INSN_PADDING },
	{ "\x0f\x1f\x44", 3, 2, INSN_PADDING },
	{ "\x66\x0f\x1f\x44", 4, 2, INSN_PADDING },
};

struct insn {
	enum insn_kind kind;
	uint32_t start, end; /* within the section */
	int32_t operand;
};

/* Straight-line code that ends in a jump. */
struct stub {
	struct insn insns[MAX_STUB_INSNS];
	size_t len;
};

static bool take_insn(struct reader *r, struct insn *insn)
{
	for (const struct opcode *op = opcodes; op < opcodes + ARRAY_SIZE(opcodes); op++) {
		if (reader_left(r) < (size_t)op->len + op->operand_len ||
		    memcmp(r->data + r->pos, op->bytes, op->len) != 0)
			continue;
		insn->kind = op->kind;
		insn->start = (uint32_t)r->pos;
		reader_take(r, op->len);
		insn->operand = (int32_t)reader_uint(r, op->operand_len);
		insn->end = (uint32_t)r->pos;
		return true;
	}
	return false;
}

static bool take_stub(struct reader *r, struct stub *stub)
{
	stub->len = 0;
	for (struct insn insn; stub->len < MAX_STUB_INSNS && take_insn(r, &insn);) {
		if (insn.kind != INSN_PADDING || stub->len)
			stub->insns[stub->len++] = insn;
		if (insn.kind == INSN_JUMP || insn.kind == INSN_JUMP_SLOT)
			return true;
	}
	return false;
}

static const char *stub_name(const struct plt *plt, const struct stub *stub, uint64_t vaddr)
{
	for (const struct insn *insn = stub->insns; insn < stub->insns + stub->len; insn++) {
		if (insn->kind == INSN_JUMP_SLOT)
			return map_get(&plt->name_by_slot,
				       vaddr + insn->end + (uint64_t)insn->operand);
		if (insn->kind == INSN_PUSH_INDEX) {
			struct reader r = plt->lazy_relocations;

			reader_seek(&r, (uint32_t)insn->operand * sizeof(Elf64_Rela));
			return map_get(&plt->name_by_slot, reader_u64(&r));
		}
	}
	return NULL;
}

/* The index is on the stack when the header pushes the module, whoever put it there. */
static int32_t pushed_on_entry(const struct stub *stub)
{
	for (const struct insn *insn = stub->insns; insn < stub->insns + stub->len; insn++) {
		if (insn->kind == INSN_PUSH || insn->kind == INSN_PUSH_MODULE)
			return insn->kind == INSN_PUSH_MODULE ? 8 : 0;
	}
	return 0;
}

static void add_stub(struct plt *plt, const struct stub *stub, struct elf_code section)
{
	struct unwind_rule rule = {
		.kind = UNWIND_CFA,
		.cfa_reg = ARCH_REG_SP,
		.cfa_off = 8 + pushed_on_entry(stub),
		.ra_saved = SAVED_AT_CFA,
		.ra_off = -8,
	};

	for (const struct insn *insn = stub->insns; insn < stub->insns + stub->len; insn++) {
		row_table_add(plt->table, LAYER_PLT, section.file_off + insn->start,
			      insn->end - insn->start, &rule);
		if (insn->kind == INSN_PUSH || insn->kind == INSN_PUSH_INDEX ||
		    insn->kind == INSN_PUSH_MODULE)
			rule.cfa_off += 8;
	}

	const char *name = stub_name(plt, stub, section.vaddr);
	uint32_t start = stub->insns[0].start, end = stub->insns[stub->len - 1].end;

	plt_name_stub(plt, name, section.file_off + start, end - start);
}

void plt_stubs_add(struct plt *plt, struct elf_code section)
{
	struct reader r = elf_file_bytes(plt->elf, section.file_off, section.size);
	uint32_t done = 0;

	for (struct stub stub; take_stub(&r, &stub); done = (uint32_t)r.pos)
		add_stub(plt, &stub, section);
	/* Retpolines, say. The frame pointer would skip the caller here. */
	row_table_add(plt->table, LAYER_PLT, section.file_off + done, section.size - done,
		      &(struct unwind_rule){ .kind = UNWIND_UNSUPPORTED });
}

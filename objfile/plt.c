#include "objfile/plt.h"

#include "bpf/arch.h"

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

struct plt {
	const struct elf_file *elf;
	struct elf_symbols *symbols;
	struct row_table *table;
	struct map name_by_slot;
	struct reader lazy_relocations;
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

static const char *target_name(const struct plt *plt, const Elf64_Rela *relocation,
			       const Elf64_Shdr *dynsym)
{
	uint32_t type = ELF64_R_TYPE(relocation->r_info);

	if (type == R_X86_64_IRELATIVE) {
		struct elf_code code = elf_file_code(plt->elf, (uint64_t)relocation->r_addend, 1);
		const struct elf_symbol *resolver = elf_symbols_at(plt->symbols, code.file_off);

		return code.size && resolver ? resolver->name : "";
	}
	if (!dynsym || (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT))
		return "";

	struct reader r = elf_file_contents(plt->elf, dynsym);
	const Elf64_Shdr *names = elf_file_section_at(plt->elf, dynsym->sh_link);
	Elf64_Sym symbol;

	reader_seek(&r, ELF64_R_SYM(relocation->r_info) * sizeof(symbol));
	if (!elf_record(&r, &symbol, sizeof(symbol)))
		return "";
	return elf_string(elf_file_contents(plt->elf, names), symbol.st_name);
}

/* Skips the first @nr_relative relocations: they name nothing, and can fill megabytes. */
static void name_slots(struct plt *plt, const char *section_name, uint64_t nr_relative)
{
	const Elf64_Shdr *section = elf_file_section(plt->elf, section_name);
	struct reader r = elf_file_contents(plt->elf, section);

	reader_seek(&r, nr_relative * sizeof(Elf64_Rela));
	for (Elf64_Rela relocation; section && elf_record(&r, &relocation, sizeof(relocation));) {
		const char *name = target_name(plt, &relocation,
					       elf_file_section_at(plt->elf, section->sh_link));

		if (name[0])
			map_put(&plt->name_by_slot, relocation.r_offset, (void *)name);
	}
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

	if (name)
		vec_push(&plt->symbols->all,
			 (struct elf_symbol){ .name = name,
					      .name_len = (uint32_t)strcspn(name, "@"),
					      .file_off = section.file_off + start,
					      .size = end - start,
					      .plt = true });
}

static void add_section(struct plt *plt, struct elf_code section)
{
	struct reader r = elf_file_bytes(plt->elf, section.file_off, section.size);
	uint32_t done = 0;

	for (struct stub stub; take_stub(&r, &stub); done = (uint32_t)r.pos)
		add_stub(plt, &stub, section);
	/* Retpolines, say. The frame pointer would skip the caller here. */
	row_table_add(plt->table, LAYER_PLT, section.file_off + done, section.size - done,
		      &(struct unwind_rule){ .kind = UNWIND_UNSUPPORTED });
}

static int compare_code(const void *left, const void *right)
{
	const struct elf_code *a = left, *b = right;

	return COMPARE(a->file_off, b->file_off);
}

void plt_add(const struct elf_file *elf, struct elf_symbols *symbols, struct row_table *table)
{
	static const char *const names[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	struct elf_code sections[ARRAY_SIZE(names)] = { 0 };
	struct plt plt = {
		.elf = elf,
		.symbols = symbols,
		.table = table,
		.lazy_relocations = elf_file_contents(elf, elf_file_section(elf, ".rela.plt")),
	};

	name_slots(&plt, ".rela.plt", 0);
	name_slots(&plt, ".rela.dyn", elf_file_dynamic(elf, DT_RELACOUNT));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const Elf64_Shdr *section = elf_file_section(elf, names[i]);

		if (section)
			sections[i] = elf_file_code(elf, section->sh_addr, section->sh_size);
	}
	qsort(sections, ARRAY_SIZE(sections), sizeof(sections[0]), compare_code);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		add_section(&plt, sections[i]);
	map_fini(&plt.name_by_slot);
}

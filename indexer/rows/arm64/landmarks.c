#include "indexer/rows/landmarks.h"

#include "indexer/rows/arm64/a64.h"

#define MAX_ENTRY_SIZE 128
#define MAX_SCANNED (4u << 20)

#define CLEAR_X29 0xd280001d
#define CLEAR_X30 0xd280001e
#define MOV_SP_TO_X0 0x910003e0
#define MOV_SIGRETURN_TO_X8 0xd2801168

static struct reader entry_code(const struct elf_file *elf)
{
	struct elf_code code = elf_file_code(elf, elf->header.e_entry, MAX_ENTRY_SIZE);

	return elf_file_bytes(elf, code.file_off, code.size);
}

uint64_t landmarks_entry(const struct elf_file *elf)
{
	struct reader r = entry_code(elf);
	size_t at = a64_is_hint(a64_at(r, 0)) ? A64_SIZE : 0;
	uint32_t first = a64_at(r, at), second = a64_at(r, at + A64_SIZE);
	/* Dynamic loaders and old PIEs look like libraries, but no function begins as they do. */
	bool is_start_code = (first == CLEAR_X29 && second == CLEAR_X30) ||
			     (first == MOV_SP_TO_X0 && a64_is_call(second));

	return r.len && (elf_file_is_program(elf) || is_start_code) ? elf->header.e_entry : 0;
}

/* Through the first call or jump. */
static void add_entry(const struct elf_file *elf, struct row_table *table)
{
	struct reader r = entry_code(elf);

	while (a64_flow(reader_u32(&r)) == A64_NEXT)
		;
	row_table_add(table, LAYER_ENTRY, elf_file_code(elf, elf->header.e_entry, 1).file_off,
		      (uint32_t)r.pos, &(struct unwind_rule){ .kind = UNWIND_ROOT });
}

static void add_trampolines(const struct elf_file *elf, const struct elf_code *code,
			    struct elf_symbols *symbols, struct row_table *table)
{
	static const char name[] = "__kernel_rt_sigreturn";
	struct reader r = elf_file_bytes(elf, code->file_off, code->size);

	for (uint32_t at = A64_SIZE; at < r.len; at += A64_SIZE) {
		if (a64_at(r, at) != MOV_SIGRETURN_TO_X8 || a64_at(r, at + A64_SIZE) != A64_SVC)
			continue;

		/* A return address is looked up less one. */
		struct elf_symbol symbol = { .name = name,
					     .name_len = sizeof(name) - 1,
					     .file_off = code->file_off + at - 1,
					     .size = 2 * A64_SIZE + 1 };

		vec_push(&symbols->all, symbol);
		row_table_add(table, LAYER_SIGRETURN, symbol.file_off, symbol.size,
			      &(struct unwind_rule){ .kind = UNWIND_SIGNAL });
	}
}

void landmarks_add(const struct elf_file *elf, struct elf_symbols *symbols, struct row_table *table)
{
	if (landmarks_entry(elf))
		add_entry(elf, table);
	/* The trampoline is the vDSO's, or musl's, and neither needs another library. */
	vec_for_each(code, &elf->code)
		if (!elf_file_dynamic(elf, DT_NEEDED) && code->size <= MAX_SCANNED)
			add_trampolines(elf, code, symbols, table);
}

#include "indexer/rows/landmarks.h"

#define MAX_ENTRY_SIZE 128
#define MAX_SCANNED_DYNAMIC (4u << 20)
#define SCAN_CHUNK (4u << 20)

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define CLEAR_EBP "\x31\xed"
#define CLEAR_RBP "\x48\x31\xed"
#define MOV_RSP_TO_RDI "\x48\x89\xe7"
#define JMP_R12 "\x41\xff\xe4"
#define MOV_TO_RAX "\x48\xc7\xc0"
#define MOV_TO_EAX "\xb8"
#define SIGRETURN_TAIL "\x0f\x00\x00\x00\x0f\x05" /* the operand 15, then syscall */
#define CALL 0xe8
#define JMP 0xe9
#define NOP 0x90
#define INT3 0xcc
#define BRANCH_SIZE 5

#define LEN(bytes) (sizeof(bytes) - 1)
#define TAKE_BYTES(r, bytes) take_bytes(r, bytes, LEN(bytes))

static bool take_bytes(struct reader *r, const char *bytes, size_t len)
{
	return reader_left(r) >= len && memcmp(r->data + r->pos, bytes, len) == 0 &&
	       reader_take(r, len);
}

static struct reader first_insns(const struct elf_file *elf, uint64_t vaddr)
{
	struct elf_code code = elf_file_code(elf, vaddr, MAX_ENTRY_SIZE);
	struct reader r = elf_file_bytes(elf, code.file_off, code.size);

	TAKE_BYTES(&r, ENDBR64);
	return r;
}

uint64_t landmarks_entry(const struct elf_file *elf)
{
	struct reader r = first_insns(elf, elf->header.e_entry);
	/* Dynamic loaders and old PIEs look like libraries, but no function begins as they do. */
	bool is_start_code = TAKE_BYTES(&r, CLEAR_EBP) || TAKE_BYTES(&r, CLEAR_RBP) ||
			     (TAKE_BYTES(&r, MOV_RSP_TO_RDI) && reader_u8(&r) == CALL);

	return r.len && (elf_file_is_program(elf) || is_start_code) ? elf->header.e_entry : 0;
}

/* Through the first call or jump, or 0. An operand that looks like one only makes it shorter. */
static size_t size_to_branch(struct reader r)
{
	for (size_t at = 0; at + BRANCH_SIZE <= MIN(r.len, MAX_ENTRY_SIZE / 2); at++) {
		if (r.data[at] == CALL || r.data[at] == JMP)
			return at + BRANCH_SIZE;
	}
	return 0;
}

/* @guess is the size to use if no symbol gives one. */
static void add_root(const struct elf_file *elf, uint64_t vaddr, size_t guess,
		     struct elf_symbols *symbols, struct row_table *table)
{
	struct elf_code code = elf_file_code(elf, vaddr, guess);
	struct elf_symbol *symbol = code.size ? elf_symbols_at(symbols, code.file_off) : NULL;

	if (symbol && !symbol->size)
		symbol->size = code.size;
	row_table_add(table, LAYER_ENTRY, code.file_off, symbol ? symbol->size : code.size,
		      &(struct unwind_rule){ .kind = UNWIND_ROOT });
}

/* musl's _start is 22 bytes with a call to _start_c at the end, which usually comes next. */
static void add_musl_entry(const struct elf_file *elf, uint64_t entry, struct reader r,
			   struct elf_symbols *symbols, struct row_table *table)
{
	size_t size = r.pos + sizeof(int32_t);
	uint32_t padding = reader_u32(&r);
	uint64_t start_c = entry + size + padding;

	add_root(elf, entry, size, symbols, table);
	if (!r.failed && padding < 16)
		add_root(elf, start_c, size_to_branch(first_insns(elf, start_c)), symbols, table);
}

static void add_entry(const struct elf_file *elf, uint64_t entry, struct elf_symbols *symbols,
		      struct row_table *table)
{
	struct reader r = first_insns(elf, entry), musl = r;
	size_t size = size_to_branch(r);

	/* ...; lea _DYNAMIC(%rip), %rsi; and $-16, %rsp; call */
	if (TAKE_BYTES(&musl, CLEAR_RBP MOV_RSP_TO_RDI "\x48\x8d\x35") && reader_take(&musl, 4) &&
	    TAKE_BYTES(&musl, "\x48\x83\xe4\xf0\xe8")) {
		add_musl_entry(elf, entry, musl, symbols, table);
		return;
	}
	/* glibc's loader falls through to _dl_start_user, which ends by jumping to the program. */
	if (TAKE_BYTES(&r, MOV_RSP_TO_RDI)) {
		const uint8_t *jump = memmem(r.data, r.len, JMP_R12, LEN(JMP_R12));

		if (jump)
			size = (size_t)(jump - r.data) + LEN(JMP_R12);
	}
	add_root(elf, entry, size, symbols, table);
}

static bool follows(const uint8_t *at, const uint8_t *first, const char *bytes, size_t len)
{
	return (size_t)(at - first) >= len && memcmp(at - len, bytes, len) == 0;
}

/* @tail is where SIGRETURN_TAIL was found, in code that begins at @first. */
static void add_trampoline(const struct elf_file *elf, const uint8_t *first, const uint8_t *tail,
			   struct elf_symbols *symbols, struct row_table *table)
{
	static const char name[] = "__restore_rt";
	const uint8_t *start;

	if (follows(tail, first, MOV_TO_RAX, LEN(MOV_TO_RAX)))
		start = tail - LEN(MOV_TO_RAX);
	else if (follows(tail, first, MOV_TO_EAX, LEN(MOV_TO_EAX)))
		start = tail - LEN(MOV_TO_EAX);
	else
		return;
	/* A return address is looked up less one. Any padding ends in one of these. */
	if (start > first && (start[-1] == NOP || start[-1] == INT3 || start[-1] == 0))
		start--;

	struct elf_symbol symbol = {
		.name = name,
		.name_len = LEN(name),
		.file_off = (uint32_t)(start - elf->data),
		.size = (uint32_t)(tail + LEN(SIGRETURN_TAIL) - start),
	};

	vec_push(&symbols->all, symbol);
	row_table_add(table, LAYER_SIGRETURN, symbol.file_off, symbol.size,
		      &(struct unwind_rule){ .kind = UNWIND_SIGNAL });
}

static void add_trampolines(const struct elf_file *elf, const struct elf_code *code,
			    struct elf_symbols *symbols, struct row_table *table)
{
	const uint8_t *first = elf->data + code->file_off;

	for (size_t done = 0; done < code->size; done += SCAN_CHUNK) {
		const uint8_t *at = first + done;
		const uint8_t *end =
			at + MIN(code->size - done, SCAN_CHUNK + LEN(SIGRETURN_TAIL) - 1);

		while ((at = memmem(at, (size_t)(end - at), SIGRETURN_TAIL, LEN(SIGRETURN_TAIL))))
			add_trampoline(elf, first, at++, symbols, table);
		elf_file_release(elf);
	}
}

void landmarks_add(const struct elf_file *elf, struct elf_symbols *symbols, struct row_table *table)
{
	uint64_t entry = landmarks_entry(elf);
	/* The trampoline is libc's, so a huge file that links to a libc is not worth reading. */
	bool self_contained = !elf_file_dynamic(elf, DT_NEEDED);

	if (entry)
		add_entry(elf, entry, symbols, table);
	vec_for_each(code, &elf->code) {
		if (self_contained || code->size <= MAX_SCANNED_DYNAMIC)
			add_trampolines(elf, code, symbols, table);
	}
}

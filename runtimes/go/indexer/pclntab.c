#include "runtimes/go/indexer/pclntab.h"

#include "bpf/abi/arch.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
/* Two zeroes, the least instruction size, the pointer size. */
#define HEADER_SIZES (0x08000000 | ARCH_GO_PC_UNIT << 16)
#define WORD UINT64_C(8)
#define MAX_CANDIDATES 16

/* Words of runtime.moduledata. */
#define MODULE_NAMES 1
#define MODULE_MIN_PC 20
#define MODULE_TEXT 22
#define MODULE_TYPES 37 /* from Go 1.20 */
#define MODULE_WORDS 44

#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3

static struct reader from(struct reader r, uint64_t offset)
{
	reader_seek(&r, offset);
	return reader_sub(&r, reader_left(&r));
}

static uint32_t u32_at(struct reader r, uint64_t offset)
{
	reader_seek(&r, offset);
	return reader_u32(&r);
}

static bool has_go_note(const struct elf_file *elf)
{
	static const char note[] = "\4\0\0\0Go\0"; /* the type of a Go build-id, and the owner */

	vec_for_each(segment, &elf->segments) {
		struct reader r = elf_file_bytes(elf, segment->p_offset, segment->p_filesz);

		if (segment->p_type == PT_NOTE &&
		    memmem(r.data, MIN(r.len, 4096), note, sizeof(note)))
			return true;
	}
	return false;
}

static struct reader relocations(const struct elf_file *elf)
{
	uint64_t vaddr = elf_file_dynamic(elf, DT_RELA);
	struct reader rest = elf_file_at(elf, vaddr);

	return reader_sub(&rest, vaddr ? elf_file_dynamic(elf, DT_RELASZ) : 0);
}

/*
 * Go 1.20 added two words ahead of it, and 1.27 three more. The table's magic number tells only of
 * the first. From 1.27, a length lies between the start and the end of the types.
 */
static uint64_t func_data_of(const uint64_t words[MODULE_WORDS], bool since_1_20)
{
	const uint64_t *types = &words[MODULE_TYPES];

	if (!since_1_20)
		return words[38];
	return types[2] > types[0] && types[1] <= types[2] - types[0] ? words[43] : words[40];
}

/* In a PIE, a linker may leave a pointer as zero and put its value in the relocation alone. */
static void read_module(const struct elf_file *elf, uint64_t vaddr, uint64_t words[MODULE_WORDS])
{
	struct reader r = elf_file_at(elf, vaddr);

	for (int i = 0; i < MODULE_WORDS; i++)
		words[i] = reader_u64(&r);
	r = relocations(elf);
	for (Elf64_Rela rela; elf_record(&r, &rela, sizeof(rela));) {
		if (ELF64_R_TYPE(rela.r_info) == ARCH_RELOC(RELATIVE) &&
		    rela.r_offset - vaddr < MODULE_WORDS * WORD)
			words[(rela.r_offset - vaddr) / WORD] = (uint64_t)rela.r_addend;
	}
}

struct module_search {
	const struct elf_file *elf;
	struct go_pclntab *table;
	uint64_t header_vaddr, names_vaddr;
	unsigned int tries;
};

static bool try_module(struct module_search *search, uint64_t vaddr)
{
	struct go_pclntab *table = search->table;
	uint64_t words[MODULE_WORDS];

	if (++search->tries > MAX_CANDIDATES)
		return false;
	read_module(search->elf, vaddr, words);
	if (words[MODULE_NAMES] != search->names_vaddr ||
	    words[MODULE_MIN_PC] != words[MODULE_TEXT] + u32_at(table->funcs, 0))
		return false;
	table->module_vaddr = vaddr;
	table->text_vaddr = words[MODULE_TEXT];
	if (func_data_of(words, table->since_1_20))
		table->func_data = elf_file_at(search->elf, func_data_of(words, table->since_1_20));
	return true;
}

/* The module's record starts with a pointer to the header. From Go 1.26 only it has the text. */
static bool find_module(struct module_search *search)
{
	const struct elf_file *elf = search->elf;
	struct reader r = relocations(elf);

	for (Elf64_Rela rela; elf_record(&r, &rela, sizeof(rela));) {
		if ((uint64_t)rela.r_addend == search->header_vaddr &&
		    try_module(search, rela.r_offset))
			return true;
	}
	vec_for_each(segment, &elf->segments) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		r = elf_file_bytes(elf, segment->p_offset, segment->p_filesz);
		reader_take(&r, -segment->p_vaddr % WORD);
		while (reader_left(&r) >= WORD) {
			if (reader_u64(&r) == search->header_vaddr &&
			    try_module(search, segment->p_vaddr + r.pos - WORD))
				return true;
		}
	}
	return false;
}

static bool try_header(const struct elf_file *elf, uint64_t vaddr, struct go_pclntab *table)
{
	struct reader whole = elf_file_at(elf, vaddr), r = whole;
	uint32_t magic = reader_u32(&r);

	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || reader_u32(&r) != HEADER_SIZES)
		return false;

	uint64_t nr_funcs = reader_u64(&r);

	reader_u64(&r); /* the number of files */
	*table = (struct go_pclntab){ .since_1_20 = magic == MAGIC_1_20,
				      .nr_funcs = (uint32_t)nr_funcs,
				      .text_vaddr = reader_u64(&r),
				      .func_data = reader_of(NULL, 0) };

	uint64_t names_off = reader_u64(&r);

	table->names = from(whole, names_off);
	table->units = from(whole, reader_u64(&r));
	table->files = from(whole, reader_u64(&r));
	table->values = from(whole, reader_u64(&r));
	table->funcs = from(whole, reader_u64(&r));
	if (r.failed || !nr_funcs || nr_funcs > table->funcs.len / WORD || nr_funcs > UINT32_MAX)
		return false;
	return find_module(&(struct module_search){ elf, table, vaddr, vaddr + names_off }) ||
	       table->text_vaddr;
}

/* An external linker merges the table into another section, and sections can be stripped. */
static bool scan_for_header(const struct elf_file *elf, struct go_pclntab *table)
{
	unsigned int tries = 0;

	vec_for_each(segment, &elf->segments) {
		struct reader r = elf_file_bytes(elf, segment->p_offset, segment->p_filesz);

		reader_take(&r, -segment->p_vaddr % WORD);
		while (segment->p_type == PT_LOAD && reader_left(&r) >= WORD) {
			if ((reader_u64(&r) | 1) != ((uint64_t)HEADER_SIZES << 32 | MAGIC_1_20))
				continue;
			if (++tries > MAX_CANDIDATES)
				return false;
			/* A program can hold another as data. That one has no module here. */
			if (try_header(elf, segment->p_vaddr + r.pos - WORD, table) &&
			    table->module_vaddr)
				return true;
		}
	}
	return false;
}

bool go_pclntab_find(const struct elf_file *elf, struct go_pclntab *table)
{
	const Elf64_Shdr *section = elf_file_section(elf, ".gopclntab") ?:
					    elf_file_section(elf, ".data.rel.ro.gopclntab");

	if (section)
		return try_header(elf, section->sh_addr, table);
	return (elf_file_section(elf, ".go.buildinfo") || has_go_note(elf)) &&
	       scan_for_header(elf, table);
}

bool go_pclntab_func(const struct go_pclntab *table, uint32_t nth, struct go_func *func)
{
	struct reader entry = from(table->funcs, nth * WORD);
	uint32_t start = reader_u32(&entry);
	struct reader r = from(table->funcs, reader_u32(&entry));
	uint32_t end = reader_u32(&entry);

	if (entry.failed || end <= start || reader_u32(&r) != start)
		return false;
	*func = (struct go_func){ .name = elf_string(table->names, reader_u32(&r)),
				  .vaddr = table->text_vaddr + start,
				  .max_size = end - start,
				  .inline_tree = reader_of(NULL, 0) };
	reader_take(&r, 8); /* the size of the arguments, and where deferred calls run */
	func->sp_offsets = reader_u32(&r);
	func->files = reader_u32(&r);
	func->lines = reader_u32(&r);

	uint64_t nr_pcdata = reader_u32(&r);

	func->unit = reader_u32(&r);
	func->start_line = table->since_1_20 ? reader_u32(&r) : 0;
	reader_u8(&r); /* a special function's id */
	func->flags = reader_u16(&r) & UINT8_MAX;

	uint64_t nr_funcdata = reader_u8(&r);
	struct reader pcdata = reader_sub(&r, nr_pcdata * sizeof(uint32_t));
	struct reader funcdata = reader_sub(&r, nr_funcdata * sizeof(uint32_t));
	uint32_t tree = u32_at(funcdata, FUNCDATA_INLINE_TREE * sizeof(uint32_t));

	func->inline_indexes = u32_at(pcdata, PCDATA_INLINE_INDEX * sizeof(uint32_t));
	if (nr_funcdata > FUNCDATA_INLINE_TREE && tree != UINT32_MAX)
		func->inline_tree = from(table->func_data, tree);
	return !r.failed;
}

const char *go_pclntab_file(const struct go_pclntab *table, const struct go_func *func,
			    int32_t number)
{
	struct reader r = from(table->units, ((uint64_t)func->unit + (uint32_t)number) * 4);
	uint32_t offset = reader_u32(&r);

	return r.failed || number < 0 ? "" : elf_string(table->files, offset);
}

bool go_pclntab_inlined_call(const struct go_pclntab *table, const struct go_func *func,
			     uint32_t index, struct go_inlined_call *call)
{
	uint64_t size = table->since_1_20 ? 16 : 20, name_at = table->since_1_20 ? 4 : 12;
	struct reader r = from(func->inline_tree, index * size + name_at);

	call->name = elf_string(table->names, reader_u32(&r));
	call->site = reader_u32(&r);
	call->start_line = table->since_1_20 ? reader_u32(&r) : 0;
	return !r.failed;
}

struct go_values go_values_of(const struct go_pclntab *table, const struct go_func *func,
			      uint32_t which)
{
	return (struct go_values){ .value = -1,
				   .limit = func->max_size,
				   .rest = which ? from(table->values, which) :
						   reader_of(NULL, 0) };
}

bool go_values_next(struct go_values *values)
{
	uint32_t change = (uint32_t)reader_uleb(&values->rest);
	uint64_t size = reader_uleb(&values->rest) * ARCH_GO_PC_UNIT;

	/* No change, after the first range, is the end mark. */
	values->rest.failed |=
		(!change && values->end) || !size || size > values->limit - values->end;
	if (values->rest.failed)
		return false;
	values->value = (int32_t)((uint32_t)values->value + (change >> 1 ^ -(change & 1)));
	values->start = values->end;
	values->end += (uint32_t)size;
	return true;
}

#include "indexer/elf/elf_symbols.h"

#include "base/text.h"

#define MAX_NAME_LEN 16384
#define VERSYM_HIDDEN 0x8000

struct symbol_table {
	const Elf64_Ehdr *header;
	struct reader symbols, names, versions;
};

struct export_candidate {
	uint32_t hash;
	struct elf_symbol *symbol;
};

/* Flattens nested symbols into disjoint ranges, in which the innermost wins. */
struct flattener {
	struct index_writer *writer;
	VEC(struct elf_symbol *) open; /* innermost last */
	VEC(struct index_symbol) ranges;
	uint32_t done; /* ranges below this offset are final */
};

static void add_symbol(struct elf_symbols *symbols, const struct elf_file *elf,
		       const Elf64_Sym *raw, struct reader names, bool old_version)
{
	int type = ELF64_ST_TYPE(raw->st_info);
	bool local = ELF64_ST_BIND(raw->st_info) == STB_LOCAL;
	/* Assembly often has no .type, but a local name with no size is a mere label. */
	bool untyped = type == STT_NOTYPE &&
		       (raw->st_size || !local || raw->st_value == elf->header.e_entry);
	struct elf_code code = elf_file_code(elf, raw->st_value, MAX(raw->st_size, 1));

	if ((type != STT_FUNC && type != STT_GNU_IFUNC && !untyped) || !code.size ||
	    raw->st_shndx == SHN_UNDEF || raw->st_shndx == SHN_ABS)
		return;

	const char *name = elf_string(names, raw->st_name);
	/* .symtab spells versions as name@OLD and name@@DEFAULT. */
	size_t len = local ? strlen(name) : strcspn(name, "@");

	/* mold has its own names for PLT stubs. */
	if (!len || text_ends_with(name, "$plt") || text_ends_with(name, "$pltgot"))
		return;
	vec_push(&symbols->all,
		 (struct elf_symbol){
			 .name = name,
			 .name_len = (uint32_t)MIN(len, MAX_NAME_LEN),
			 .file_off = code.file_off,
			 .size = raw->st_size ? code.size : 0,
			 .local = local,
			 .old_version = old_version || (name[len] == '@' && name[len + 1] != '@'),
			 /* Probes know only the 64-bit calling convention. */
			 .findable = type == STT_FUNC && !elf_is_32_bit(&elf->header),
		 });
}

static void add_table(struct elf_symbols *symbols, const struct elf_file *elf,
		      struct symbol_table table)
{
	for (Elf64_Sym raw; elf_read_symbol(table.header, &table.symbols, &raw);)
		add_symbol(symbols, elf, &raw, table.names,
			   reader_u16(&table.versions) & VERSYM_HIDDEN);
}

static struct symbol_table table_in_section(const struct elf_file *elf, const char *name)
{
	const Elf64_Shdr *section = elf_file_section(elf, name);
	const Elf64_Shdr *names = section ? elf_file_section_at(elf, section->sh_link) : NULL;

	return (struct symbol_table){ &elf->header, elf_file_contents(elf, section),
				      elf_file_contents(elf, names), reader_of(NULL, 0) };
}

static struct reader dynamic_data(const struct elf_file *elf, int64_t tag)
{
	uint64_t vaddr = elf_file_dynamic(elf, tag);

	return vaddr ? elf_file_at(elf, vaddr) : reader_of(NULL, 0);
}

/* Only the hash tables tell how many dynamic symbols there are. */
static uint64_t count_dynamic_symbols(const struct elf_file *elf)
{
	struct reader r = dynamic_data(elf, DT_HASH);

	if (reader_u32(&r))
		return reader_u32(&r);

	r = dynamic_data(elf, DT_GNU_HASH);

	uint32_t nr_buckets = reader_u32(&r);
	uint32_t first_hashed = reader_u32(&r);
	uint64_t bloom_words = reader_u32(&r), last = 0;

	reader_take(&r, sizeof(uint32_t) + bloom_words * ELF_SIZE(&elf->header, Addr));
	for (uint32_t i = 0; i < nr_buckets && !r.failed; i++) {
		uint32_t chain_start = reader_u32(&r);

		last = MAX(last, chain_start);
	}
	if (last < first_hashed)
		return 0;
	reader_take(&r, (last - first_hashed) * sizeof(uint32_t));
	while (!(reader_u32(&r) & 1) && !r.failed)
		last++;
	return r.failed ? 0 : last + 1;
}

static struct symbol_table dynamic_table(const struct elf_file *elf)
{
	struct symbol_table table = table_in_section(elf, ".dynsym");

	if (!table.symbols.len) {
		struct reader rest = dynamic_data(elf, DT_SYMTAB);

		table.symbols =
			reader_sub(&rest, count_dynamic_symbols(elf) * ELF_SIZE(&elf->header, Sym));
		table.names = dynamic_data(elf, DT_STRTAB);
	}
	table.versions = dynamic_data(elf, DT_VERSYM);
	return table;
}

static uint64_t address_in(struct symbol_table table, const char *name)
{
	for (Elf64_Sym raw; elf_read_symbol(table.header, &table.symbols, &raw);)
		if (raw.st_shndx != SHN_UNDEF &&
		    strcmp(elf_string(table.names, raw.st_name), name) == 0)
			return raw.st_value;
	return 0;
}

uint64_t elf_symbols_address(const struct elf_file *elf, const char *name)
{
	return address_in(dynamic_table(elf), name) ?:
		       address_in(table_in_section(elf, ".symtab"), name);
}

void elf_symbols_visit(const struct elf_file *elf, elf_symbols_visitor *visit, void *ctx)
{
	struct symbol_table tables[] = { dynamic_table(elf), table_in_section(elf, ".symtab") };

	for (struct symbol_table *it = tables; it < tables + ARRAY_SIZE(tables); it++)
		for (Elf64_Sym raw; elf_read_symbol(it->header, &it->symbols, &raw);)
			if (raw.st_shndx != SHN_UNDEF)
				visit(ctx, elf_string(it->names, raw.st_name), &raw);
}

uint64_t elf_symbols_find_dynamic(const struct elf_file *elf, const char *name, int type,
				  Elf64_Sym *out)
{
	struct symbol_table table = dynamic_table(elf);

	for (uint64_t number = 0; elf_read_symbol(table.header, &table.symbols, out); number++)
		if (ELF64_ST_TYPE(out->st_info) == type &&
		    strcmp(elf_string(table.names, out->st_name), name) == 0)
			return number;
	return 0;
}

/* Among aliases, the name that a person expects sorts first. */
static int compare_names(const struct elf_symbol *a, const struct elf_symbol *b)
{
	size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");

	/* So that hosts with and without the debug file agree on the name. */
	if (a->from_debug_file != b->from_debug_file)
		return COMPARE(a->from_debug_file, b->from_debug_file);
	if (a_underscores != b_underscores)
		return COMPARE(a_underscores, b_underscores);
	if (a->old_version != b->old_version)
		return COMPARE(a->old_version, b->old_version);
	if (a->local != b->local)
		return COMPARE(a->local, b->local);
	if (a->name_len != b->name_len)
		return COMPARE(a->name_len, b->name_len);

	int order = memcmp(a->name, b->name, a->name_len);

	return order ? order : COMPARE((uintptr_t)a->name, (uintptr_t)b->name);
}

static int compare_symbols(const void *left, const void *right)
{
	const struct elf_symbol *a = left, *b = right;

	if (a->file_off != b->file_off)
		return COMPARE(a->file_off, b->file_off);
	return a->size != b->size ? COMPARE(b->size, a->size) : compare_names(a, b);
}

void elf_symbols_read(struct elf_symbols *symbols, const struct elf_file *elf)
{
	add_table(symbols, elf, table_in_section(elf, ".symtab"));
	add_table(symbols, elf, dynamic_table(elf));
	vec_sort(&symbols->all, compare_symbols);
	symbols->nr_sorted = symbols->all.len;
}

void elf_symbols_add_debug(struct elf_symbols *symbols, const struct elf_file *elf,
			   const struct elf_file *debug)
{
	size_t first = symbols->all.len;

	add_table(symbols, elf, table_in_section(debug, ".symtab"));
	for (size_t i = first; i < symbols->all.len; i++) {
		symbols->all.items[i].findable = false;
		symbols->all.items[i].from_debug_file = true;
	}
}

struct elf_symbol *elf_symbols_at(const struct elf_symbols *symbols, uint32_t file_off)
{
	struct elf_symbol *items = symbols->all.items;
	size_t low = 0;

	for (size_t high = symbols->nr_sorted; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (items[middle].file_off < file_off)
			low = middle + 1;
		else
			high = middle;
	}
	return low < symbols->nr_sorted && items[low].file_off == file_off ? &items[low] : NULL;
}

static uint32_t write_name(struct elf_symbol *symbol, struct index_writer *writer)
{
	const char *suffix = symbol->plt ? "@plt" : "";

	if (!symbol->name_at) {
		symbol->name_at = index_writer_put(writer, symbol->name, symbol->name_len);
		index_writer_put(writer, suffix, strlen(suffix) + 1);
	}
	return symbol->name_at;
}

static void flatten_up_to(struct flattener *flat, uint32_t limit)
{
	while (flat->open.len && flat->done < limit) {
		struct elf_symbol *inner = flat->open.items[flat->open.len - 1];
		uint32_t end = MIN(inner->file_off + inner->size, limit);

		if (end > flat->done) {
			vec_push(&flat->ranges,
				 (struct index_symbol){ flat->done, end - flat->done,
							write_name(inner, flat->writer) });
			flat->done = end;
		}
		if (inner->file_off + inner->size <= limit)
			flat->open.len--;
	}
	flat->done = limit;
}

static void flatten(struct flattener *flat, struct elf_symbols *symbols)
{
	const struct elf_symbol *last = NULL;

	vec_for_each(symbol, &symbols->all) {
		bool alias =
			last && last->file_off == symbol->file_off && last->size == symbol->size;

		if (!symbol->size || alias)
			continue;
		flatten_up_to(flat, symbol->file_off);
		vec_push(&flat->open, symbol);
		last = symbol;
	}
	flatten_up_to(flat, UINT32_MAX);
}

/* A lookup takes the first of its name, so the current version of a global comes first. */
static int compare_exports(const void *left, const void *right)
{
	const struct export_candidate *a = left, *b = right;

	return a->hash != b->hash ? COMPARE(a->hash, b->hash) : compare_names(a->symbol, b->symbol);
}

static bool same_name(const struct elf_symbol *a, const struct elf_symbol *b)
{
	return a->name_len == b->name_len && memcmp(a->name, b->name, a->name_len) == 0;
}

/* Ends INDEX_STRINGS, with the names that only a lookup needs. */
static void write_exports(struct elf_symbols *symbols, struct index_writer *writer)
{
	VEC(struct export_candidate) candidates = { 0 };
	VEC(struct index_export) exports = { 0 };

	vec_for_each(symbol, &symbols->all) {
		if (symbol->findable)
			vec_push(&candidates,
				 (struct export_candidate){
					 index_name_hash(symbol->name, symbol->name_len), symbol });
	}
	vec_sort(&candidates, compare_exports);
	vec_for_each(it, &candidates) {
		if (it == candidates.items || !same_name(it[-1].symbol, it->symbol))
			vec_push(&exports,
				 (struct index_export){ it->hash, write_name(it->symbol, writer),
							it->symbol->file_off });
	}
	index_writer_begin(writer, INDEX_EXPORTS);
	index_writer_put(writer, exports.items, exports.len * sizeof(*exports.items));
	vec_fini(&candidates);
	vec_fini(&exports);
}

void elf_symbols_write(struct elf_symbols *symbols, struct index_writer *writer)
{
	struct flattener flat = { .writer = writer };

	vec_sort(&symbols->all, compare_symbols);
	index_writer_begin(writer, INDEX_STRINGS);
	index_writer_put(writer, "", 1);
	flatten(&flat, symbols);
	write_exports(symbols, writer);
	index_writer_begin(writer, INDEX_SYMBOLS);
	index_writer_put(writer, flat.ranges.items, flat.ranges.len * sizeof(*flat.ranges.items));
	vec_fini(&flat.open);
	vec_fini(&flat.ranges);
}

#include "preload/symbols.h"

#include <string.h>

#define VERSION_HIDDEN 0x8000

__attribute__((visibility("default"))) const int smolder_heap_version = 1;

struct dynamic dynamic_of(const struct dl_phdr_info *object)
{
	struct dynamic dynamic = { .base = object->dlpi_addr };

	for (size_t i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
			dynamic.entries = (void *)(dynamic.base + object->dlpi_phdr[i].p_vaddr);
	return dynamic;
}

uintptr_t dynamic_value(const struct dynamic *dynamic, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = dynamic->entries; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

const void *dynamic_pointer(const struct dynamic *dynamic, ElfW(Sxword) tag)
{
	uintptr_t value = dynamic_value(dynamic, tag);

	/* glibc relocates these in place where it can. musl never does. */
	return (void *)(value && value < dynamic->base ? value + dynamic->base : value);
}

struct lookup {
	const char *name, *strings;
	const ElfW(Sym) * symbols;
	const ElfW(Half) * versions;
};

static bool defines(const struct lookup *lookup, uint32_t nth)
{
	const ElfW(Sym) *symbol = &lookup->symbols[nth];

	return symbol->st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL &&
	       !(lookup->versions && (lookup->versions[nth] & VERSION_HIDDEN)) &&
	       strcmp(lookup->strings + symbol->st_name, lookup->name) == 0;
}

/* The table is: counts of buckets, unhashed symbols and Bloom words, a shift, and then those. */
static uint32_t find_by_gnu_hash(const struct lookup *lookup, const uint32_t *table)
{
	const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chain = buckets + table[0];
	uint32_t hash = 5381;

	for (const char *at = lookup->name; *at; at++)
		hash = hash * 33 + (uint8_t)*at;
	for (uint32_t nth = table[0] ? buckets[hash % table[0]] : 0; nth && nth >= table[1];
	     nth++) {
		if ((chain[nth - table[1]] | 1) == (hash | 1) && defines(lookup, nth))
			return nth;
		if (chain[nth - table[1]] & 1)
			break;
	}
	return 0;
}

const ElfW(Sym) * dynamic_find(const struct dynamic *dynamic, const char *name)
{
	struct lookup lookup = { name, dynamic_pointer(dynamic, DT_STRTAB),
				 dynamic_pointer(dynamic, DT_SYMTAB),
				 dynamic_pointer(dynamic, DT_VERSYM) };
	const uint32_t *gnu_hash = dynamic_pointer(dynamic, DT_GNU_HASH);
	const uint32_t *old_hash = dynamic_pointer(dynamic, DT_HASH);

	if (!lookup.strings || !lookup.symbols)
		return NULL;

	uint32_t found = gnu_hash ? find_by_gnu_hash(&lookup, gnu_hash) : 0;

	/* The old table's second word is the number of symbols. */
	for (uint32_t nth = 1; !gnu_hash && old_hash && !found && nth < old_hash[1]; nth++)
		found = defines(&lookup, nth) ? nth : 0;
	return found ? &lookup.symbols[found] : NULL;
}

struct search {
	const char *name;
	bool past_us, past_libc;
	struct dynamic_symbol found;
};

static int visit(struct dl_phdr_info *object, size_t size, void *ctx)
{
	struct search *search = ctx;
	struct dynamic dynamic = dynamic_of(object);

	if (dynamic_find(&dynamic, SYMBOLS_OWN_MARK)) {
		/* What a program defines ahead of a preloaded library may be calling us. */
		if (!search->past_libc && !search->past_us)
			search->found = (struct dynamic_symbol){};
		search->past_us = true;
		return search->found.addr != NULL;
	}
	search->past_libc |= dynamic_find(&dynamic, "__libc_start_main") != NULL;

	const ElfW(Sym) *symbol = search->found.addr ? NULL : dynamic_find(&dynamic, search->name);

	if (symbol) {
		void *addr = (void *)(dynamic.base + symbol->st_value);

		if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
			addr = ((void *(*)(void))addr)();
		search->found = (struct dynamic_symbol){ addr, (uintptr_t)object->dlpi_phdr };
	}
	return search->found.addr && search->past_us;
}

struct dynamic_symbol symbols_find_next(const char *name)
{
	struct search search = { .name = name };

	dl_iterate_phdr(visit, &search);
	return search.found;
}

struct dynamic_symbol symbols_find_first(const char *name)
{
	struct search search = { .name = name, .past_us = true };

	dl_iterate_phdr(visit, &search);
	return search.found;
}

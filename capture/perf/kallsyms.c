#include "capture/perf/kallsyms.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/hash.h"
#include "base/reader.h"
#include "base/text.h"
#include "base/vec.h"
#include "bpf/abi/shared.h"

#define MAX_SYMBOLS (1 << 21)
#define BLOCK_SYMBOLS 32
/* No page is smaller, so what follows a module's code starts on a multiple of this. */
#define MODULE_ALIGN 4096

struct block {
	uint64_t addr;
	size_t at; /* in packed */
};

struct range {
	uint64_t start, end;
};

/*
 * Neighbours have much of their names in common. So a symbol is its distance from the one before,
 * the length of their common start, and the rest of its name. An empty name is a gap.
 */
struct kallsyms {
	VEC(struct block) blocks;
	struct bytes packed;
	VEC(struct range) exits_and_execs;
	char name[KERNEL_NAME_SIZE];
};

struct kernel_symbol {
	uint64_t addr;
	size_t name_at;
};

struct listing {
	VEC(struct kernel_symbol) symbols;
	VEC(char) names;
};

struct packer {
	struct kallsyms *kallsyms;
	size_t count;
	uint64_t addr;
	const char *name;
};

/* These end the kernel's own code, or are code that comes and goes with no word to us. */
static bool is_gap(const char *name)
{
	return !strcmp(name, "_etext") || !strcmp(name, "_einittext") ||
	       text_ends_with(name, " [bpf]") || strstr(name, " [__builtin__");
}

/* "address type name", and for a module a tab and its name in brackets. */
static void add_line(struct listing *listing, char *line)
{
	uint64_t addr = strtoull(line, &line, 16);

	if (!addr || strnlen(line, 4) < 4 || !strchr("tTwW", line[1]))
		return;

	char *name = strsep(&(char *){ line + 3 }, "\n"), *tab = strchr(name, '\t');

	if (tab)
		*tab = ' ';
	/* The padding ahead of each function, and arm64's marks between code and data. */
	if (text_starts_with(name, "__pfx_") || *name == '$')
		return;
	if (is_gap(name) || strlen(name) >= KERNEL_NAME_SIZE)
		*name = '\0';
	vec_push(&listing->symbols, (struct kernel_symbol){ addr, listing->names.len });
	vec_append(&listing->names, name, strlen(name) + 1);
}

static int by_address(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;

	return a->addr != b->addr ? COMPARE(a->addr, b->addr) : COMPARE(a->name_at, b->name_at);
}

static void put_uleb(struct bytes *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		vec_push(out, (uint8_t)(value | 0x80));
	vec_push(out, (uint8_t)value);
}

static void pack(struct packer *packer, uint64_t addr, const char *name)
{
	struct kallsyms *kallsyms = packer->kallsyms;
	size_t shared = 0;

	if (packer->count++ % BLOCK_SYMBOLS == 0) {
		vec_push(&kallsyms->blocks, (struct block){ addr, kallsyms->packed.len });
		packer->addr = addr;
		packer->name = "";
	}
	while (name[shared] && name[shared] == packer->name[shared])
		shared++;
	put_uleb(&kallsyms->packed, addr - packer->addr);
	put_uleb(&kallsyms->packed, shared);
	vec_append(&kallsyms->packed, name + shared, strlen(name + shared) + 1);
	packer->addr = addr;
	packer->name = name;
}

static bool is_exit_or_exec(const char *name)
{
	return !strcmp(name, "do_exit") || !strcmp(name, "load_elf_binary");
}

static const char *module_of(const char *name)
{
	return strchrnul(name, ' ');
}

static void pack_all(struct kallsyms *kallsyms, const struct listing *listing)
{
	const struct kernel_symbol *it = listing->symbols.items, *end = it + listing->symbols.len;
	struct packer packer = { .kallsyms = kallsyms };

	for (const struct kernel_symbol *next = it; it < end; it = next) {
		const char *name = listing->names.items + it->name_at;
		uint64_t page_end = (it->addr | (MODULE_ALIGN - 1)) + 1;

		/* Of several names for one address, the kernel prints the first. */
		for (; next < end && next->addr == it->addr; next++)
			if (!listing->names.items[next->name_at])
				name = "";
		pack(&packer, it->addr, name);
		if (next < end && is_exit_or_exec(name))
			vec_push(&kallsyms->exits_and_execs,
				 (struct range){ it->addr, next->addr });
		/* Symbols have no sizes, and a module's last must not claim what lies beyond it. */
		if (next == end ||
		    (page_end < next->addr &&
		     strcmp(module_of(name), module_of(listing->names.items + next->name_at)) != 0))
			pack(&packer, page_end, "");
	}
}

struct kallsyms *kallsyms_parse(FILE *file)
{
	struct listing listing = {};
	struct kallsyms *kallsyms = NULL;
	AUTO(free) char *line = NULL;

	for (size_t size = 0; listing.symbols.len < MAX_SYMBOLS && getline(&line, &size, file) > 0;)
		add_line(&listing, line);
	if (listing.symbols.len) {
		kallsyms = xcalloc(1, sizeof(*kallsyms));
		vec_sort(&listing.symbols, by_address);
		pack_all(kallsyms, &listing);
	}
	vec_fini(&listing.symbols);
	vec_fini(&listing.names);
	return kallsyms;
}

void kallsyms_free(struct kallsyms *kallsyms)
{
	if (!kallsyms)
		return;
	vec_fini(&kallsyms->blocks);
	vec_fini(&kallsyms->packed);
	vec_fini(&kallsyms->exits_and_execs);
	free(kallsyms);
}

const char *kallsyms_name(struct kallsyms *kallsyms, uint64_t addr)
{
	const struct block *block = kallsyms->blocks.items;

	for (size_t left = kallsyms->blocks.len; left > 1; left -= left / 2)
		if (block[left / 2].addr <= addr)
			block += left / 2;

	struct reader r =
		reader_of(kallsyms->packed.items + block->at, kallsyms->packed.len - block->at);
	uint64_t start = block->addr;

	kallsyms->name[0] = '\0';
	for (size_t i = 0; i < BLOCK_SYMBOLS; i++) {
		start += reader_uleb(&r);

		size_t shared = reader_uleb(&r);
		const char *rest = reader_str(&r);

		if (!rest || start > addr)
			break;
		memcpy(kallsyms->name + shared, rest, strlen(rest) + 1);
	}
	return kallsyms->name[0] ? kallsyms->name : NULL;
}

bool kallsyms_is_exit_or_exec(const struct kallsyms *kallsyms, uint64_t addr)
{
	vec_for_each(range, &kallsyms->exits_and_execs)
		if (addr > range->start && addr <= range->end)
			return true;
	return false;
}

uint64_t kallsyms_modules_stamp(void)
{
	AUTO(file) FILE *modules = fopen("/proc/modules", "re");
	AUTO(free) char *line = NULL;
	uint64_t stamp = 0;

	/* Each one's name and address, without the count of its users between them. */
	for (size_t size = 0; modules && getline(&line, &size, modules) > 0;) {
		const char *addr = strstr(line, " 0x") ?: "";

		stamp = hash_bytes(addr, strlen(addr), hash_bytes(line, strcspn(line, " "), stamp));
	}
	return stamp;
}

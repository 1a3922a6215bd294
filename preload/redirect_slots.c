#include "preload/redirect_slots.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bpf/abi/arch.h"
#include "preload/redirect_abi.h"

#define PAGE_BYTES ((uintptr_t)getpagesize())
#define MAX_TRIES 1000

struct pass {
	const struct swap *swaps;
	size_t count;
	enum swap_direction direction;
	uintptr_t lowest, highest; /* of the addresses that are to be replaced */
	unsigned long long loads;  /* how many objects had ever been loaded when it began */
	int result;
};

static uintptr_t before(const struct pass *pass, const struct swap *swap)
{
	return pass->direction == SWAP_FORTH ? swap->original : swap->hook;
}

static uintptr_t after(const struct pass *pass, const struct swap *swap)
{
	return pass->direction == SWAP_FORTH ? swap->hook : swap->original;
}

/* As the loader left it. PROT_NONE outside the object. */
static int protection_at(const struct dl_phdr_info *object, uintptr_t addr)
{
	int protection = PROT_NONE;

	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;
		uintptr_t end = start + segment->p_memsz;

		if (segment->p_type == PT_GNU_RELRO && addr >= (start & -PAGE_BYTES) &&
		    addr < (end & -PAGE_BYTES))
			return PROT_READ;
		if (segment->p_type == PT_LOAD && addr >= start && addr < end)
			protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
				     (segment->p_flags & PF_X ? PROT_EXEC : 0);
	}
	return protection;
}

static void swap_word(struct pass *pass, const struct dl_phdr_info *object, uintptr_t addr,
		      uintptr_t from, uintptr_t to)
{
	uintptr_t *word = (uintptr_t *)addr;
	void *page = (void *)(addr & -PAGE_BYTES);
	int protection = protection_at(object, addr);
	bool read_only = !(protection & PROT_WRITE);

	if (protection == PROT_NONE || addr % sizeof(*word) ||
	    __atomic_load_n(word, __ATOMIC_RELAXED) != from)
		return;
	if (read_only && mprotect(page, PAGE_BYTES, protection | PROT_WRITE) < 0) {
		pass->result = -errno;
		return;
	}
	__sync_bool_compare_and_swap(word, from, to);
	if (read_only)
		mprotect(page, PAGE_BYTES, protection);
}

/* So that lazy binding, dlsym() and objects that are loaded later all find the new address. */
static int swap_definitions(struct dl_phdr_info *object, size_t size, void *ctx)
{
	struct pass *pass = ctx;

	for (const struct swap *swap = pass->swaps; swap < pass->swaps + pass->count; swap++)
		swap_word(pass, object, (uintptr_t)&swap->symbol->st_value,
			  before(pass, swap) - object->dlpi_addr,
			  after(pass, swap) - object->dlpi_addr);
	return 0;
}

static void swap_relocated(struct pass *pass, const struct dl_phdr_info *object,
			   ElfW(Sxword) table_tag, ElfW(Sxword) size_tag)
{
	struct dynamic dynamic = dynamic_of(object);
	const ElfW(Rela) *table = dynamic_pointer(&dynamic, table_tag);
	size_t count = table ? dynamic_value(&dynamic, size_tag) / sizeof(*table) : 0;

	for (size_t i = 0; i < count; i++) {
		uint32_t type = ELF64_R_TYPE(table[i].r_info);

		if (type != ARCH_RELOC(JUMP_SLOT) && type != ARCH_RELOC(GLOB_DAT) &&
		    type != ARCH_RELOC_ADDRESS)
			continue;

		uintptr_t addr = dynamic.base + table[i].r_offset;
		uintptr_t word = addr % sizeof(word) ? 0 : *(const volatile uintptr_t *)addr;

		if (word < pass->lowest || word > pass->highest)
			continue;
		for (const struct swap *swap = pass->swaps; swap < pass->swaps + pass->count;
		     swap++)
			if (word == before(pass, swap))
				swap_word(pass, object, addr, word, after(pass, swap));
	}
}

static int swap_uses(struct dl_phdr_info *object, size_t size, void *ctx)
{
	struct pass *pass = ctx;

	if (object->dlpi_adds != pass->loads)
		return 1;
	swap_relocated(pass, object, DT_RELA, DT_RELASZ);
	swap_relocated(pass, object, DT_JMPREL, DT_PLTRELSZ);
	return 0;
}

static int count_loads(struct dl_phdr_info *object, size_t size, void *ctx)
{
	((struct pass *)ctx)->loads = object->dlpi_adds;
	return 1;
}

int redirect_slots_swap(const struct swap *swaps, size_t count, enum swap_direction direction)
{
	struct pass pass = { swaps, count, direction, .lowest = UINTPTR_MAX };
	void *found = symbols_find_next("dladdr").addr;
	/* Before glibc 2.34, libc has only the inner function, which takes two more arguments. */
	int (*describe)(const void *, Dl_info *, void *, void *) =
		found ? found : symbols_find_next("_dl_addr").addr;

	if (!describe)
		return REDIRECT_UNSUPPORTED;
	for (const struct swap *swap = swaps; swap < swaps + count; swap++) {
		pass.lowest = MIN(pass.lowest, before(&pass, swap));
		pass.highest = MAX(pass.highest, before(&pass, swap));
	}
	dl_iterate_phdr(swap_definitions, &pass);

	/*
	 * An object is listed before it is relocated, and to protect its pages then would crash the
	 * loader. dladdr() waits for any dlopen(), and the count shows that none has begun since.
	 */
	for (int i = 0; i < MAX_TRIES; i++) {
		Dl_info ignored;

		dl_iterate_phdr(count_loads, &pass);
		describe(NULL, &ignored, NULL, NULL);
		if (dl_iterate_phdr(swap_uses, &pass) == 0)
			return pass.result;
	}
	return REDIRECT_LOADER_BUSY;
}

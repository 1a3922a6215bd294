/* The code of a file that no unwind table covers, and what has been learnt of each byte of it. */
#pragma once

#include "indexer/rows/row_table.h"
#include "indexer/rows/x86/insn.h"

enum bare_mark {
	BARE_FUNCTION = 1,  /* a symbol or a call says that a function starts here */
	BARE_TAKEN = 2,	    /* its address is taken */
	BARE_JUMPED_TO = 4, /* by a direct jump */
	BARE_CUT = 8,	    /* a call that has proved not to return */
};

struct bare_byte {
	uint16_t rule; /* its id in `rules` plus one, or 0 */
	uint8_t marks;
};

struct bare_span {
	struct elf_code code;
	size_t first; /* within `bytes` */
};

struct bare_code {
	const struct elf_file *elf;
	const struct row_table *table;
	VEC(struct bare_span) spans; /* ascending, by address and by file offset */
	struct bare_byte *bytes;
	struct interner rules;
	struct map dead_ends; /* the addresses of functions that seem never to return */
	uint64_t decodes_left;
	uint32_t max_span;
};

/* Finds the gaps in @table, which it borrows. Those over @max_span, or a total, are left out. */
void bare_code_init(struct bare_code *bare, const struct elf_file *elf,
		    const struct row_table *table, uint32_t max_span);
void bare_code_fini(struct bare_code *bare);

/* NULL if @vaddr is not bare code. */
struct bare_byte *bare_code_at(const struct bare_code *bare, uint64_t vaddr);
/* False unless a whole instruction of bare code is there, and once the budget is spent. */
bool bare_code_decode(struct bare_code *bare, uint64_t vaddr, struct insn *insn);
/* The first address from @vaddr on that is not a no-op. */
uint64_t bare_code_skip_padding(struct bare_code *bare, uint64_t vaddr);

/* The rule at @vaddr, from a table or as set here. False if there is none. */
bool bare_code_rule(const struct bare_code *bare, uint64_t vaddr, struct unwind_rule *rule);
/* Gives @rule to those of the bytes that have none, as far as the span of @vaddr goes. */
void bare_code_set_rule(struct bare_code *bare, uint64_t vaddr, uint64_t size,
			const struct unwind_rule *rule);

static inline void cleanup_bare_code(struct bare_code *bare)
{
	bare_code_fini(bare);
}

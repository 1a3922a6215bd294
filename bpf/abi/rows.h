/*
 * Unwind rows: how to get from a frame to its caller, for each byte of a file's code.
 *
 * Code is addressed by file offset and cut into granules of 64 KiB. Each granule's table stands
 * alone, so the same bytes serve in the index on disk and in the kernel's pool:
 *
 *	struct rows_header
 *	struct unwind_rule rules[nr_rules]
 *	__u32 rows[nr_rows]	ROW(offset in the granule, rule); ascending, the first at offset 0
 *	padding to a multiple of ROWS_ALIGN bytes
 *
 * A row holds until the next one starts.
 */
#pragma once

#include <linux/types.h>

#define GRANULE_SHIFT 16
#define GRANULE_MASK ((1u << GRANULE_SHIFT) - 1)
#define ROWS_ALIGN 16

#define ROW(offset, rule) ((__u32)(offset) << 16 | (rule))
#define ROW_OFFSET(row) ((row) >> 16)
#define ROW_RULE(row) ((row)&0xffff)

struct rows_header {
	__u32 nr_rules, nr_rows; /* each 1 to 65536 */
	__u64 reserved;
};

enum unwind_kind {
	UNWIND_NO_TABLE,    /* nothing is known here: follow the frame pointer; see step() */
	UNWIND_CFA,	    /* CFA = cfa_reg + cfa_off */
	UNWIND_CFA_DEREF,   /* CFA = *(cfa_reg + cfa_off) + cfa_add */
	UNWIND_SIGNAL,	    /* a signal's return trampoline: the stack pointer is at a ucontext */
	UNWIND_SWITCH,	    /* as UNWIND_CFA, but the caller may be on another stack */
	UNWIND_INJECTED,    /* as UNWIND_CFA, but the caller was interrupted and made no call */
	UNWIND_GOROUTINE,   /* at cfa_reg + cfa_off are a depth and a g: see step_goroutine() */
	UNWIND_ROOT,	    /* the outermost frame of a thread */
	UNWIND_UNSUPPORTED, /* the table says something that a rule cannot hold: stop */
	NR_UNWIND_KINDS,
};

/* Where the caller's value of a register is. */
enum unwind_saved {
	SAVED_SAME,   /* still in the register */
	SAVED_AT_CFA, /* in memory at CFA + offset */
	SAVED_AT_FP,  /* in memory at this frame's frame pointer + offset */
	SAVED_AT_SP,  /* in memory at this frame's stack pointer + offset */
	SAVED_IN_REG, /* in the register whose DWARF number is the offset */
	SAVED_LOST,
};

/*
 * The CFA is the caller's stack pointer. Three more values are followed from frame to frame: the
 * return address, the frame pointer and ARCH_REG_AUX. Other registers are known only in the
 * innermost frame and in one that a signal interrupted, but see step_kept(). Unused fields are
 * zero.
 */
struct unwind_rule {
	__s32 cfa_off;
	__s16 cfa_add;
	__s16 ra_off, fp_off, aux_off;
	__u8 kind;	 /* enum unwind_kind */
	__u8 cfa_reg;	 /* DWARF number */
	__u8 ra_saved;	 /* enum unwind_saved */
	__u8 regs_saved; /* RULE_REGS_SAVED() */
};

#define RULE_REGS_SAVED(fp_saved, aux_saved) ((fp_saved) | (aux_saved) << 4)
#define RULE_FP_SAVED(rule) ((rule)->regs_saved & 0xf)
#define RULE_AUX_SAVED(rule) ((rule)->regs_saved >> 4)

_Static_assert(sizeof(struct rows_header) == ROWS_ALIGN, "rows_header layout changed");
_Static_assert(sizeof(struct unwind_rule) == ROWS_ALIGN, "unwind_rule layout changed");

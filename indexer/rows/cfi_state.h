/*
 * The call frame instructions of DWARF 5 section 6.4.2, run for the few registers that an
 * unwind_rule follows.
 */
#pragma once

#include "base/reader.h"
#include "bpf/abi/rows.h"

#define CFI_MAX_REMEMBERED 32

enum cfi_column {
	CFI_RA,
	CFI_FP,
	CFI_AUX,
	CFI_SP,
	CFI_OTHER,
	NR_CFI_COLUMNS
};

enum cfa_form {
	CFA_UNKNOWN,
	CFA_REGISTER, /* reg + offset */
	CFA_DEREF,    /* *(expr.reg + expr.offset) + expr.add */
	CFA_PLT,      /* expr.reg + expr.offset, and a word more if pc % 16 >= expr.add */
};

struct cfi_saved {
	uint8_t how; /* enum unwind_saved */
	bool undefined;
	int16_t offset;
};

/* One row of the DWARF table. All zeroes is the row before any instruction. */
struct cfi_row {
	enum cfa_form cfa_form;
	struct {
		uint64_t reg;
		int64_t offset, add;
	} cfa, expr; /* an expression does not make DWARF forget the register and offset */
	struct cfi_saved saved[NR_CFI_COLUMNS];
};

/* What a CIE says about each of its FDEs. */
struct cfi_common {
	uint64_t code_align, ra_register;
	int64_t data_align;
	bool signal_frame;
	bool is_i386; /* its words have 4 bytes, and rules name its registers by x86-64's numbers */
	struct cfi_row initial;
};

struct cfi_state {
	const struct cfi_common *common;
	struct cfi_row row;
	size_t nr_remembered;
	struct cfi_row remembered[CFI_MAX_REMEMBERED];
};

void cfi_state_init(struct cfi_state *state, const struct cfi_common *common);
/*
 * Runs @program up to the next instruction that moves the location, and returns how many bytes
 * the row then holds for: UINT64_MAX at the end. Fails @program at anything it cannot run.
 */
uint64_t cfi_state_run(struct cfi_state *state, struct reader *program);
/* The rule at @vaddr. It holds for at most *@size bytes, which this may lower. */
struct unwind_rule cfi_state_rule(const struct cfi_state *state, uint64_t vaddr, uint64_t *size);

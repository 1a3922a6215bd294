/*
 * The step out of code that an interpreter has compiled: YJIT's, and that of PHP's and Python's
 * JITs. It has no unwind table and keeps no frame pointer, but the interpreter's own frames say
 * what it is running, so all that is needed is the way back to the loop. The interpreter's walker
 * says how, in the stack's struct compiled_code. BPF and user space compile this same code.
 */
#pragma once

#include "bpf/abi/runtime.h"
#include "bpf/walk/step.h"

#define COMPILED_MAX_FRAME 4096 /* of compiled code, and of the loop */

/* What the listed words of the stack hold, up to the first address in the interpreter's file. */
struct compiled_search {
	__u64 slot, ra; /* ra is 0 if there is none */
	__u64 fp;	/* the highest address that is a little further up the stack, or 0 */
};

STEP_INLINE struct compiled_search compiled_search(struct step_source *source,
						   const struct compiled_code *code, __u64 sp)
{
	struct compiled_search found = { sp };

	for (__u64 i = 0; i < COMPILED_MAX_SLOTS; i++, found.slot += 8) {
		__u64 word = 0;

		if (!(code->slots >> i & 1) || !step_read(source, found.slot, &word))
			continue;
		if (word - code->text < code->text_size) {
			found.ra = word;
			break;
		}
		if (word - sp < COMPILED_MAX_FRAME && word > found.fp)
			found.fp = word;
	}
	return found;
}

/* Whether @fp is at a frame record that leads to more generated code, as ZJIT's do. */
STEP_INLINE bool compiled_has_record(struct step_source *source, const struct compiled_code *code,
				     __u64 sp, __u64 fp)
{
	__u64 word = 0;

	return fp - sp < COMPILED_MAX_FRAME && step_read(source, fp, &word) &&
	       word - fp - 16 < COMPILED_MAX_FRAME && step_read(source, fp + 8, &word) &&
	       word - code->text >= code->text_size;
}

STEP_INLINE bool compiled_is_caller(const struct compiled_code *code, __u64 ra)
{
	return ra - code->text - code->callers[0].at < code->callers[0].size ||
	       ra - code->text - code->callers[1].at < code->callers[1].size;
}

/* For a frame in anonymous code. False, with @c as it was, if the frame pointer is to be tried. */
STEP_INLINE bool step_compiled(struct step_source *source, struct cursor *c,
			       const struct compiled_code *code)
{
	__u64 sp = c->regs[ARCH_REG_SP],
	      fp = c->known >> ARCH_REG_FP & 1 ? c->regs[ARCH_REG_FP] : 0;

	if (!ARCH_STEPS_SCRIPT_JITS || !code->text_size ||
	    (code->is_not_leaf && c->known == ARCH_ALL_REGS))
		return false;
	if (code->slots) {
		if (compiled_has_record(source, code, sp, fp))
			return false;

		struct compiled_search found = compiled_search(source, code, sp);

		/*
		 * Code that has made a frame record may be another compiler's, with callers of its
		 * own.
		 */
		if (!compiled_is_caller(code, found.ra) || fp - sp < found.slot - sp)
			return false;
		/* Python's may have saved the loop's frame pointer, to use the register. */
		if (fp - sp >= COMPILED_MAX_FRAME && found.fp > found.slot)
			c->regs[ARCH_REG_FP] = found.fp;
		c->pc = found.ra - 1;
		c->regs[ARCH_REG_SP] = found.slot + 8;
	} else {
		/* The loop jumped here. Outside its prologue and epilogues, it has one rule. */
		c->pc = code->text + code->callers[0].at + code->callers[0].size / 2;
	}
	c->known &= 1u << ARCH_REG_SP | 1u << ARCH_REG_FP;
	c->guessed = false;
	return true;
}

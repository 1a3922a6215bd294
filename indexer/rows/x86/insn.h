/* One x86-64 instruction, reduced to where it goes next and what it does to the stack. */
#pragma once

#include "base/reader.h"

#define INSN_NO_REG 0xff

enum insn_flow {
	FLOW_NEXT,
	FLOW_PADDING, /* a no-op */
	FLOW_CALL,
	FLOW_JUMP,
	FLOW_BRANCH, /* to the target, or to the next instruction */
	FLOW_RETURN,
	FLOW_TRAP,
};

enum insn_effect {
	EFFECT_OTHER,
	EFFECT_PUSH,  /* of src */
	EFFECT_POP,   /* into dst */
	EFFECT_COPY,  /* dst = src + offset */
	EFFECT_STORE, /* *(dst + offset) = src */
	EFFECT_LOAD,  /* dst = *(src + offset) */
	EFFECT_CLEAR, /* dst = 0 */
	EFFECT_LEAVE,
	EFFECT_SYSCALL,
};

/* Registers go by their DWARF numbers. */
struct insn {
	enum insn_flow flow;
	enum insn_effect effect;
	uint8_t size, dst, src;
	uint16_t written; /* a bit for each register that it may change; a callee's work included */
	int32_t offset;
	uint64_t target; /* of a direct call or jump, or the address that a lea takes; else 0 */
};

/* Decodes the first bytes of @code, which are at @vaddr. False if they are no instruction. */
bool insn_decode(struct reader code, uint64_t vaddr, struct insn *insn);

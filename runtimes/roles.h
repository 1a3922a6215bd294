/* What each native frame of a stack is to the interpreter whose calls run on that stack. */
#pragma once

#include "bpf/abi/shared.h"
#include "process/mapping.h"

struct runtime_module;

enum frame_role {
	ROLE_FOREIGN,	/* in another file, such as libc or an extension */
	ROLE_GENERATED, /* in no file */
	ROLE_COROUTINE, /* in the module's coroutine_library */
	/* The rest are in the interpreter's own file. */
	ROLE_NAMED,
	ROLE_UNNAMED,
	ROLE_HANDLER, /* it only carries out an instruction */
	ROLE_LOOP,
	ROLE_START, /* it runs the main program */
};

static inline bool role_is_own(enum frame_role role)
{
	return role >= ROLE_NAMED;
}

struct native_stack {
	size_t len;
	enum stack_end end;
	uint8_t roles[MAX_USER_FRAMES]; /* leaf first */
};

/* @mapping holds @addr, or is NULL. */
enum frame_role role_of(const struct runtime_module *module, const struct mapping *mapping,
			uint64_t addr);

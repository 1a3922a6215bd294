#include "heap/inject/filters.h"

#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/vec.h"

#define MAX_STEPS 1000000

enum need {
	NEED_ALWAYS,	/* a failure would leave the thread or the process in a bad state */
	NEED_SOMETIMES, /* a failure for some arguments only makes the injection fail */
	NEED_HARMLESS,	/* libc does without it */
};

#define CALL(name, need)                \
	{                               \
		SYS_##name, #name, need \
	}

/* Ours, the loader's, and those of an allocator that the loader calls. */
/* clang-format off */
static const struct {
	long number;
	const char *name;
	enum need need;
} calls[] = {
	CALL(rt_sigreturn, NEED_ALWAYS), CALL(restart_syscall, NEED_ALWAYS),
	CALL(close, NEED_ALWAYS), CALL(futex, NEED_SOMETIMES),
	CALL(memfd_create, NEED_SOMETIMES), CALL(openat, NEED_SOMETIMES),
	CALL(read, NEED_SOMETIMES), CALL(mmap, NEED_SOMETIMES), CALL(mprotect, NEED_SOMETIMES),
	CALL(fstat, NEED_HARMLESS), CALL(newfstatat, NEED_HARMLESS), CALL(pread64, NEED_HARMLESS),
	CALL(munmap, NEED_HARMLESS), CALL(brk, NEED_HARMLESS), CALL(madvise, NEED_HARMLESS),
	CALL(getrandom, NEED_HARMLESS), CALL(sched_yield, NEED_HARMLESS),
};
/* clang-format on */

struct value {
	uint32_t bits;
	bool is_known;
};

struct path {
	size_t pc;
	struct value a, x, memory[BPF_MEMWORDS];
};

static struct value known(uint32_t bits)
{
	return (struct value){ bits, true };
}

static struct value load(const struct path *path, struct sock_filter insn, long number)
{
	if (BPF_MODE(insn.code) == BPF_IMM)
		return known(insn.k);
	if (BPF_MODE(insn.code) == BPF_MEM)
		return path->memory[insn.k % BPF_MEMWORDS];
	if (BPF_MODE(insn.code) == BPF_ABS && insn.k == offsetof(struct seccomp_data, nr))
		return known((uint32_t)number);
	if (BPF_MODE(insn.code) == BPF_ABS && insn.k == offsetof(struct seccomp_data, arch))
		return known(seccomp_arch_native());
	return (struct value){};
}

/* Filters seldom do any other arithmetic, and an unknown result is always safe. */
static struct value compute(uint16_t code, struct value a, struct value operand)
{
	if (BPF_OP(code) == BPF_AND && a.is_known && operand.is_known)
		return known(a.bits & operand.bits);
	return (struct value){};
}

static bool holds(uint16_t code, uint32_t a, uint32_t operand)
{
	if (BPF_OP(code) == BPF_JEQ)
		return a == operand;
	if (BPF_OP(code) == BPF_JSET)
		return a & operand;
	return BPF_OP(code) == BPF_JGT ? a > operand : a >= operand;
}

static unsigned int outcome_of(struct value result)
{
	uint32_t action = result.is_known ? result.bits & SECCOMP_RET_ACTION_FULL : 0;

	if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
		return FILTER_MAY_ALLOW;
	/* An errno of 0 makes the call seem to have worked. */
	return action == SECCOMP_RET_ERRNO && (result.bits & SECCOMP_RET_DATA) ? FILTER_MAY_FAIL :
										 FILTER_MAY_HARM;
}

unsigned int inject_filters_outcomes(const struct sock_filter *filter, size_t len,
				     long syscall_number)
{
	VEC(struct path) paths = {};
	unsigned int outcomes = 0;

	vec_push(&paths, (struct path){ .a = known(0), .x = known(0) });
	for (size_t steps = 0; paths.len && !(outcomes & FILTER_MAY_HARM); steps++) {
		struct path *path = &paths.items[paths.len - 1];

		if (path->pc >= len || steps == MAX_STEPS) {
			outcomes |= FILTER_MAY_HARM;
			break;
		}

		struct sock_filter insn = filter[path->pc++];
		struct value operand = BPF_SRC(insn.code) == BPF_X ? path->x : known(insn.k);
		unsigned int class = BPF_CLASS(insn.code);

		if (class == BPF_RET) {
			outcomes |=
				outcome_of(BPF_RVAL(insn.code) == BPF_A ? path->a : known(insn.k));
			paths.len--;
		} else if (class == BPF_LD || class == BPF_LDX) {
			*(class == BPF_LD ? &path->a : &path->x) = load(path, insn, syscall_number);
		} else if (class == BPF_ST || class == BPF_STX) {
			path->memory[insn.k % BPF_MEMWORDS] = class == BPF_ST ? path->a : path->x;
		} else if (class == BPF_ALU) {
			path->a = compute(insn.code, path->a, operand);
		} else if (class == BPF_MISC) {
			path->a = path->x = BPF_MISCOP(insn.code) == BPF_TAX ? path->a : path->x;
		} else if (BPF_OP(insn.code) == BPF_JA) {
			path->pc += insn.k;
		} else if (path->a.is_known && operand.is_known) {
			path->pc +=
				holds(insn.code, path->a.bits, operand.bits) ? insn.jt : insn.jf;
		} else {
			struct path other = *path;

			path->pc += insn.jt;
			other.pc += insn.jf;
			vec_push(&paths, other);
		}
	}
	vec_fini(&paths);
	return outcomes;
}

static bool meets(enum need need, unsigned int outcomes)
{
	if (need == NEED_ALWAYS)
		return outcomes == FILTER_MAY_ALLOW;
	return !(outcomes & FILTER_MAY_HARM) &&
	       (need == NEED_HARMLESS || (outcomes & FILTER_MAY_ALLOW));
}

int inject_filters_check(pid_t tid, bool *may_restart, struct error *err)
{
	AUTO(free) struct sock_filter *filter = xcalloc(BPF_MAXINSNS, sizeof(*filter));
	const char *forbidden = NULL;

	*may_restart = true;
	for (uintptr_t nth = 0;; nth++) {
		long len = syscall(SYS_ptrace, PTRACE_SECCOMP_GET_FILTER, tid, nth, filter);

		if (len < 0 && errno == ENOENT && nth)
			break;
		if (len < 0) {
			*may_restart = false;
			return error_msg(
				err, -EPERM,
				"it has a seccomp filter that we may not read; run smolder "
				"with CAP_SYS_ADMIN, and under no filter of its own");
		}
		for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
			if (meets(calls[i].need,
				  inject_filters_outcomes(filter, (size_t)len, calls[i].number)))
				continue;
			forbidden = forbidden ?: calls[i].name;
			*may_restart &= calls[i].number != SYS_restart_syscall;
		}
	}
	if (!forbidden)
		return 0;
	return error_msg(
		err, -EPERM,
		"its seccomp filter forbids %s, which the injection needs; restart it with "
		"LD_PRELOAD, or use --heap-mode uprobe",
		forbidden);
}

#include "heap/inject/filters.h"

#include <seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "tests/unit/check.h"

struct compiled {
	struct sock_filter code[BPF_MAXINSNS];
	size_t len;
};

/* As a container runtime makes one: a default, and rules by libseccomp. */
static void compile(uint32_t otherwise, struct compiled *out)
{
	scmp_filter_ctx rules = seccomp_init(otherwise);
	AUTO(fd) int fd = memfd_create("filter", 0);

	seccomp_rule_add(rules, SCMP_ACT_ALLOW, SYS_read, 0);
	seccomp_rule_add(rules, SCMP_ACT_LOG, SYS_close, 0);
	seccomp_rule_add(rules, SCMP_ACT_ALLOW, SYS_mmap, 1,
			 SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
	seccomp_rule_add(rules, SCMP_ACT_ERRNO(0), SYS_munmap, 0);
	seccomp_rule_add(rules, SCMP_ACT_TRAP, SYS_brk, 0);
	seccomp_export_bpf(rules, fd);
	seccomp_release(rules);
	out->len = (size_t)pread(fd, out->code, sizeof(out->code), 0) / sizeof(out->code[0]);
}

TEST(inject_filters_follows_every_path_that_arguments_could_take)
{
	static struct compiled soft, hard;

	compile(SCMP_ACT_ERRNO(EPERM), &soft);
	compile(SCMP_ACT_KILL_PROCESS, &hard);
	CHECK_EQ(inject_filters_outcomes(hard.code, hard.len, SYS_read), FILTER_MAY_ALLOW);
	CHECK_EQ(inject_filters_outcomes(hard.code, hard.len, SYS_close), FILTER_MAY_ALLOW);
	CHECK(inject_filters_outcomes(hard.code, hard.len, SYS_mmap) & FILTER_MAY_HARM);
	CHECK_EQ(inject_filters_outcomes(soft.code, soft.len, SYS_mmap),
		 FILTER_MAY_ALLOW | FILTER_MAY_FAIL);
	CHECK_EQ(inject_filters_outcomes(soft.code, soft.len, SYS_openat), FILTER_MAY_FAIL);
	CHECK_EQ(inject_filters_outcomes(soft.code, soft.len, SYS_munmap), FILTER_MAY_HARM);
	CHECK_EQ(inject_filters_outcomes(soft.code, soft.len, SYS_brk), FILTER_MAY_HARM);
}

TEST(inject_filters_takes_what_it_cannot_work_out_for_harm)
{
	const struct sock_filter returns_argument[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16),
							BPF_STMT(BPF_RET | BPF_A, 0) };
	static struct sock_filter maze[BPF_MAXINSNS] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16) };

	for (size_t i = 1; i < BPF_MAXINSNS; i++)
		maze[i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 1, 0, 0);
	maze[BPF_MAXINSNS - 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ALLOW);
	CHECK_EQ(inject_filters_outcomes(returns_argument, 2, SYS_read), FILTER_MAY_HARM);
	CHECK_EQ(inject_filters_outcomes(returns_argument, 1, SYS_read), FILTER_MAY_HARM);
	CHECK(inject_filters_outcomes(maze, BPF_MAXINSNS, SYS_read) & FILTER_MAY_HARM);
}

/*
 * Usage: stack-check COUNT COMMAND...
 * Runs the command, again if need be, and stops it COUNT times. At each stop, smolder's stepper and
 * libdw's unwinder walk the same registers and the same copy of the stack. Fails if they differ.
 */
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/map.h"
#include "capture/unwind.h"
#include "indexer/indexer.h"
#include "process/procfs.h"

#define COPY_SIZE (256 << 10)
#define GAP_US 500

enum verdict {
	EQUAL,
	TRUNCATED,   /* ours is marked, and is the inner part of libdw's */
	LIBDW_SHORT, /* ours is whole, and libdw's is the inner part of it */
	DIFFERENT,
	NR_VERDICTS,
};

struct stop {
	pid_t pid;
	struct cursor cursor;
	struct stack_copy stack;
	struct procfs_snapshot maps;
	uint64_t theirs[MAX_USER_FRAMES];
	size_t nr_theirs;
};

static struct map index_by_inode;

__attribute__((noreturn)) static void fail(const char *why)
{
	fprintf(stderr, "stack-check: %s\n", why);
	exit(2);
}

static const struct index *index_of(const struct mapping *mapping)
{
	struct index *index = map_get(&index_by_inode, mapping->info.ino);
	AUTO(fd)
	int fd = index || !mapping->info.ino ? -1 : open(mapping->path, O_RDONLY | O_CLOEXEC);
	struct error err;

	if (fd >= 0 && indexer_build(fd, &index, &err) == 0)
		map_put(&index_by_inode, mapping->info.ino, index);
	return index;
}

static enum unwind_code find_rows(void *ctx, uint64_t addr, struct unwind_rows *rows)
{
	const struct stop *stop = ctx;

	vec_for_each(it, &stop->maps.mappings) {
		if (!mapping_contains(*it, addr))
			continue;

		const struct index *index = index_of(*it);

		rows->file_off = mapping_file_off(*it, addr);
		if (index)
			rows->table =
				index_rows(index, rows->file_off >> GRANULE_SHIFT, &rows->size);
		return UNWIND_CODE_FOUND;
	}
	return UNWIND_CODE_NONE;
}

static pid_t next_thread(Dwfl *dwfl, void *ctx, void **thread_ctx)
{
	bool is_first = !*thread_ctx;

	*thread_ctx = ctx;
	return is_first ? ((struct stop *)ctx)->pid : 0;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr addr, Dwarf_Word *word, void *ctx)
{
	const struct stack_copy *stack = &((struct stop *)ctx)->stack;

	if (stack->len < sizeof(*word) || addr - stack->addr > stack->len - sizeof(*word))
		return false;
	memcpy(word, stack->data + (addr - stack->addr), sizeof(*word));
	return true;
}

static bool set_registers(Dwfl_Thread *thread, void *ctx)
{
	const struct cursor *cursor = &((struct stop *)ctx)->cursor;
	Dwarf_Word regs[ARCH_NR_REGS + 1] = { [ARCH_REG_RA] = cursor->pc };

	memcpy(regs, cursor->regs, sizeof(cursor->regs));
	return dwfl_thread_state_registers(thread, 0, ARRAY_SIZE(regs), regs);
}

static int take_frame(Dwfl_Frame *frame, void *ctx)
{
	struct stop *stop = ctx;
	Dwarf_Addr pc;
	bool interrupted;

	if (stop->nr_theirs == MAX_USER_FRAMES || !dwfl_frame_pc(frame, &pc, &interrupted))
		return DWARF_CB_ABORT;
	stop->theirs[stop->nr_theirs++] = pc - !interrupted;
	return DWARF_CB_OK;
}

static int no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			 const char *file, const char *link, GElf_Word crc, char **found)
{
	return -1;
}

static void walk_with_libdw(struct stop *stop)
{
	static const Dwfl_Callbacks files = { dwfl_linux_proc_find_elf, no_debug_file };
	static const Dwfl_Thread_Callbacks thread = { .next_thread = next_thread,
						      .memory_read = read_word,
						      .set_initial_registers = set_registers };
	Dwfl *dwfl = dwfl_begin(&files);

	if (!dwfl || dwfl_linux_proc_report(dwfl, stop->pid) || dwfl_report_end(dwfl, NULL, NULL) ||
	    !dwfl_attach_state(dwfl, NULL, stop->pid, &thread, stop))
		fail(dwfl_errmsg(-1));
	dwfl_getthread_frames(dwfl, stop->pid, take_frame, stop);
	dwfl_end(dwfl);
}

static enum verdict compare(struct stop *stop)
{
	uint64_t ours[MAX_USER_FRAMES];
	struct unwind_walk walk = { stop->cursor, stop->stack, find_rows, stop, ours };
	bool whole = unwind_run(&walk) == STACK_WHOLE;

	walk_with_libdw(stop);
	if (!stop->nr_theirs ||
	    memcmp(ours, stop->theirs, MIN(walk.nr_frames, stop->nr_theirs) * sizeof(*ours)) != 0)
		return DIFFERENT;
	if (walk.nr_frames > stop->nr_theirs)
		return whole ? LIBDW_SHORT : DIFFERENT;
	if (!whole)
		return TRUNCATED;
	return walk.nr_frames == stop->nr_theirs ? EQUAL : DIFFERENT;
}

static enum verdict check_stopped(pid_t pid)
{
	static uint8_t copy[COPY_SIZE];
	struct user_regs_struct r;
	struct stop stop = { .pid = pid };

	if (ptrace(PTRACE_GETREGS, pid, 0, &r) < 0 || !procfs_snapshot_take(&stop.maps, pid))
		fail("cannot read the command's state");
	stop.cursor = (struct cursor){ r.rip,
				       { r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp,
					 r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15 },
				       (1u << ARCH_NR_REGS) - 1 };

	struct iovec to = { copy, COPY_SIZE },
		     from = { (void *)(r.rsp - ARCH_RED_ZONE), COPY_SIZE };
	ssize_t len = process_vm_readv(pid, &to, 1, &from, 1, 0);

	stop.stack = (struct stack_copy){ r.rsp - ARCH_RED_ZONE, copy, (size_t)MAX(len, 0) };

	enum verdict verdict = compare(&stop);

	if (verdict == DIFFERENT) {
		vec_for_each(it, &stop.maps.mappings) {
			if (mapping_contains(*it, r.rip))
				fprintf(stderr, "differs from %s+%#lx\n", (*it)->path,
					mapping_file_off(*it, r.rip));
		}
	}
	procfs_snapshot_fini(&stop.maps);
	return verdict;
}

/* Returns how many stops it made: @limit, or fewer if the command ends first. */
static long run(char **argv, long limit, long counts[NR_VERDICTS])
{
	pid_t pid = fork();
	long stops = 0;
	int status;

	if (pid == 0) {
		dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execvp(argv[0], argv);
		_exit(127);
	}
	if (pid < 0 || waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
		fail("cannot start the command");
	for (; stops < limit; stops++) {
		ptrace(PTRACE_CONT, pid, 0, 0);
		usleep(GAP_US);
		kill(pid, SIGSTOP);
		if (waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
			return stops;
		counts[check_stopped(pid)]++;
	}
	kill(pid, SIGKILL);
	waitpid(pid, &status, 0);
	return stops;
}

int main(int argc, char **argv)
{
	long counts[NR_VERDICTS] = { 0 };

	if (argc < 3)
		fail("usage: stack-check COUNT COMMAND...");
	for (long left = strtol(argv[1], NULL, 10); left > 0;)
		left -= run(argv + 2, left, counts);
	printf("%s: %ld equal, %ld truncated, %ld longer than libdw's, %ld different\n", argv[2],
	       counts[EQUAL], counts[TRUNCATED], counts[LIBDW_SHORT], counts[DIFFERENT]);
	return counts[DIFFERENT] > 0;
}

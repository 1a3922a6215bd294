/*
 * Usage: walker-check COUNT COMMAND...
 *
 * Checks an interpreter's walker against the interpreter. It sends the command SIGUSR1 at random
 * moments, COUNT times. As each signal is about to be delivered, it runs the walker's own source on
 * the stopped process, and prints "stop" and then "call LINE NAME FILE" for each call, leaf first,
 * with tabs. The command's handler must then print the runtime's own view of the same stack to
 * stdout. The command stops itself with SIGSTOP when it is ready. If it dies, this prints "died"
 * and starts it again, because a runtime's dump of its stack can crash on a frame that is half
 * made.
 *
 * Some stops are walked as if for the first time, after a rehearsal in which one read fails. What
 * could not be read then must not be remembered as missing.
 *
 * $MAX_GAP_US is the longest that the command runs between two signals. With $LATER_STEPS, each
 * stop also prints "later" and has the handler run again, that many instructions further on.
 */
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/hash.h"
#include "indexer/indexer.h"
#include "process/procfs.h"
#include "runtimes/interpreted.h"
#include "runtimes/remote.h"

#define STOPS_PER_REHEARSAL 3

static uint64_t max_gap_us = 400, later_steps;
static uint64_t nr_reads, failing_read;

struct target {
	pid_t pid;
	struct runtime_table table;
	struct remote_cache cache;
	struct symbols symbols;
	uint64_t seed;
};

__attribute__((noreturn)) static void fail(const char *why)
{
	fprintf(stderr, "walker-check: %s\n", why);
	exit(2);
}

/* Makes the walker's config, if @mapping is of an interpreter. */
static void try_mapping(struct target *target, const struct mapping *mapping, const char *exe_path)
{
	AUTO(fd) int elf_fd = open(mapping->path, O_RDONLY | O_CLOEXEC);
	AUTO(fd) int index_fd = memfd_create("index", MFD_CLOEXEC);
	struct index *index;
	struct error err;

	if (indexer_write(elf_fd, -1, runtime_describe, index_fd, &err) < 0 ||
	    index_open(index_fd, &index, &err) < 0)
		fail(err.text);

	const struct runtime *runtime = runtime_of_index(index);

	if (runtime) {
		const struct index_runtime *file = index_runtime(index);
		struct runtime_target where = { mapping_address(mapping, file->code_off),
						exe_path };

		if (runtime->module->configure(file, &where, target->table.config, &err) < 0)
			fail(err.text);
		target->table.walker = runtime->module->walker;
	}
	index_free(index);
}

static void attach(struct target *target)
{
	struct procfs_snapshot maps = {};

	if (!procfs_snapshot_take(&maps, target->pid))
		fail("cannot read the command's mappings");
	target->table.key.pid = (uint32_t)target->pid;
	vec_for_each(it, &maps.mappings)
		if (!target->table.walker && runtime_of_path((*it)->path))
			try_mapping(target, *it, maps.exe_path);
	procfs_snapshot_fini(&maps);
	if (!target->table.walker)
		fail("the command has no interpreter with a walker");
}

static uint64_t thread_pointer_of(pid_t pid)
{
#ifdef __x86_64__
	return (uint64_t)ptrace(PTRACE_PEEKUSER, pid, offsetof(struct user_regs_struct, fs_base),
				0);
#else
	uint64_t pointer = 0;

	ptrace(PTRACE_GETREGSET, pid, NT_ARM_TLS, &(struct iovec){ &pointer, sizeof(pointer) });
	return pointer;
#endif
}

static uint64_t stack_pointer_of(pid_t pid)
{
	struct user_regs_struct regs = {};

	ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &(struct iovec){ &regs, sizeof(regs) });
#ifdef __x86_64__
	return regs.rsp;
#else
	return regs.sp;
#endif
}

/* The linker puts this in the place of the real one. */
size_t failing_read_some(pid_t pid, uint64_t addr, void *out,
			 size_t size) __asm__("__wrap_target_memory_read_some");
size_t real_read_some(pid_t pid, uint64_t addr, void *out,
		      size_t size) __asm__("__real_target_memory_read_some");

size_t failing_read_some(pid_t pid, uint64_t addr, void *out, size_t size)
{
	return ++nr_reads == failing_read ? 0 : real_read_some(pid, addr, out, size);
}

static struct remote_walk walk_with(struct target *target, struct remote_cache *cache)
{
	struct remote_walk walk = { .table = target->table,
				    .thread_pointer = thread_pointer_of(target->pid),
				    .sp = stack_pointer_of(target->pid),
				    .seed = target->seed,
				    .cache = cache };

	remote_walk_run(&walk);
	target->seed += remote_walk_give_symbols(&walk, &target->symbols);
	return walk;
}

static void rehearse(struct target *target, struct remote_cache *cache)
{
	uint64_t first_read = nr_reads;
	struct remote_walk walk = walk_with(target, NULL);

	remote_walk_fini(&walk);
	failing_read = nr_reads + 1 + hash_u64(nr_reads) % (nr_reads - first_read ?: 1);
	walk = walk_with(target, cache);
	remote_walk_fini(&walk);
	failing_read = 0;
}

static void print_stack(struct target *target, bool is_rehearsed)
{
	struct remote_cache fresh = {};

	if (is_rehearsed)
		rehearse(target, &fresh);

	struct remote_walk walk = walk_with(target, is_rehearsed ? &fresh : &target->cache);
	struct interpreted *stack =
		walk.stack ? interpreted_new(walk.stack, &target->symbols) : NULL;

	puts("stop");
	for (size_t i = 0; stack && i < stack->nr_calls; i++) {
		const struct symbol *symbol = stack->calls[i].symbol;

		printf("call\t%u\t%s\t%s\n",
		       symbol ? stack->runtime->module->line_at(symbol, stack->calls[i].position) :
				0,
		       symbol ? symbol->name : "?", symbol ? symbol->file : "?");
	}
	fflush(stdout);
	interpreted_free(stack);
	remote_walk_fini(&walk);
}

/* Passes on all signals but @wanted. False if the command died. */
static bool wait_for(pid_t pid, int wanted)
{
	int status;

	while (waitpid(pid, &status, 0) == pid && WIFSTOPPED(status)) {
		if (WSTOPSIG(status) == wanted)
			return true;
		ptrace(PTRACE_CONT, pid, 0, WSTOPSIG(status));
	}
	return false;
}

/* SIGUSR1 is blocked for as long as its handler runs. */
static bool is_in_handler(pid_t pid)
{
	siginfo_t event = {};

	waitid(P_PID, (id_t)pid, &event, WEXITED | WNOHANG | WNOWAIT);
	return !event.si_pid && procfs_status_field(pid, "SigBlk") > 0;
}

/* One instruction, or with a @signal, into its handler. False if the command died. */
static bool step(pid_t pid, int signal)
{
	return ptrace(PTRACE_SINGLESTEP, pid, 0, signal) == 0 && wait_for(pid, SIGTRAP);
}

/* Runs the handler, and then stops the command a little further on. False if it died. */
static bool run_to_later(pid_t pid)
{
	/* A signal that is sent during the handler arrives just where the first one did. */
	bool is_alive = step(pid, SIGUSR1) && tgkill(pid, pid, SIGUSR1) == 0 &&
			ptrace(PTRACE_CONT, pid, 0, 0) == 0 && wait_for(pid, SIGUSR1);

	for (uint64_t i = 0; is_alive && i < later_steps; i++)
		is_alive = step(pid, 0);
	puts("later");
	fflush(stdout);
	return is_alive;
}

/* Lets the command handle @signal, if any, and run on for a while. False if it died. */
static bool run_to_next_stop(pid_t pid, int signal)
{
	static uint64_t nr_gaps;

	if (signal && !step(pid, signal))
		return false;
	ptrace(PTRACE_CONT, pid, 0, 0);
	do
		usleep(hash_u64(++nr_gaps) % max_gap_us);
	while (is_in_handler(pid));
	tgkill(pid, pid, SIGUSR1);
	return wait_for(pid, SIGUSR1);
}

/* Returns how many stops it made: @limit, or fewer if the command dies first. */
static long run(char **argv, long limit)
{
	struct target target = { .pid = fork() };
	long stops = 0;

	if (target.pid == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execvp(argv[0], argv);
		_exit(127);
	}
	if (target.pid < 0 || waitpid(target.pid, NULL, 0) < 0 ||
	    ptrace(PTRACE_SETOPTIONS, target.pid, 0, PTRACE_O_EXITKILL) < 0 ||
	    ptrace(PTRACE_CONT, target.pid, 0, 0) < 0 || !wait_for(target.pid, SIGSTOP))
		fail("the command did not start and stop itself");
	attach(&target);

	bool is_alive = run_to_next_stop(target.pid, 0);

	for (; is_alive && stops < limit; stops++) {
		print_stack(&target, stops % STOPS_PER_REHEARSAL == 0);
		is_alive = (!later_steps || run_to_later(target.pid)) &&
			   run_to_next_stop(target.pid, SIGUSR1);
	}
	if (is_alive) {
		kill(target.pid, SIGKILL);
		waitpid(target.pid, NULL, 0);
	} else {
		puts("\ndied");
		fflush(stdout);
	}
	symbols_fini(&target.symbols);
	return stops;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		fail("usage: walker-check COUNT COMMAND...");
	if (getenv("MAX_GAP_US"))
		max_gap_us = strtoull(getenv("MAX_GAP_US"), NULL, 10) ?: 1;
	if (getenv("LATER_STEPS"))
		later_steps = strtoull(getenv("LATER_STEPS"), NULL, 10);
	for (long left = strtol(argv[1], NULL, 10); left > 0;)
		left -= run(argv + 2, left) ?: left;
	return 0;
}

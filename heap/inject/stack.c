#include "heap/inject/stack.h"

#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "capture/unwind.h"
#include "heap/inject/arch.h"
#include "process/read/maps_file.h"

#define ROOM_BYTES ((uint64_t)64 << 10)
#define MAX_COPY_BYTES ((uint64_t)8 << 20)
#define ASSUMED_LIMIT_BYTES ((uint64_t)1 << 20)
#define LOCK_CONTENDED 2

/* Functions of libc that hold its locks while they wait or call back, less any prefix. */
static const struct {
	const char *prefix, *objection;
} unsafe_functions[] = {
	{ "malloc", "was in the allocator" },  { "calloc", "was in the allocator" },
	{ "realloc", "was in the allocator" }, { "free", "was in the allocator" },
	{ "dl", "was in the loader" },	       { "fork", "was in fork" },
	{ "register_atfork", "was in fork" },  { "exit", "was exiting" },
	{ "quick_exit", "was exiting" },       { "abort", "was exiting" },
};

struct inspection {
	const struct inject_process *process;
	const char *objection;
	bool left_libc;
};

static const char *skip(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

static const char *objection_to_libc(const char *name)
{
	name = skip(name, "__GI_");
	name = skip(name + strspn(name, "_"), "libc_");
	for (size_t i = 0; i < ARRAY_SIZE(unsafe_functions); i++)
		if (skip(name, unsafe_functions[i].prefix) != name)
			return unsafe_functions[i].objection;
	return NULL;
}

static const char *objection_to_frame(struct inspection *inspection, const struct mapping *mapping,
				      const struct unwind_rows *rows)
{
	enum inject_code code = inject_code_of(mapping);
	struct index_frame frames[16];
	const struct index *index = mapping_index(mapping);
	size_t count = index ? index_frames(index, rows->file_off, frames, ARRAY_SIZE(frames)) : 0;
	const char *name = count ? frames[count - 1].name : "";
	enum unwind_kind kind = unwind_find_rule(rows).kind;

	if (code == INJECT_CODE_LOADER)
		return "was in the loader";
	if (code == INJECT_CODE_ALLOCATOR)
		return "was in the allocator";
	if (skip(name, "runtime.") != name)
		return "belongs to Go's runtime";
	if (kind == UNWIND_SIGNAL)
		return "was in a signal handler";
	if (kind == UNWIND_NO_TABLE)
		return "was in code that has no unwind tables";
	inspection->left_libc |= code != INJECT_CODE_LIBC;
	return code == INJECT_CODE_LIBC ? objection_to_libc(name) : NULL;
}

static enum unwind_code inspect_frame(void *ctx, uint64_t addr, struct unwind_rows *rows)
{
	struct inspection *inspection = ctx;
	const struct mapping *mapping = inject_process_mapping(inspection->process, addr);

	if (!mapping)
		return UNWIND_CODE_NONE;
	rows->file_off = mapping_file_off(mapping, addr);
	if (mapping_index(mapping))
		rows->table = index_rows(mapping_index(mapping),
					 (uint32_t)(rows->file_off >> GRANULE_SHIFT), &rows->size);
	inspection->objection = objection_to_frame(inspection, mapping, rows);
	return inspection->objection ? UNWIND_CODE_NONE : UNWIND_CODE_FOUND;
}

/* The end of the thread's own stack, or 0 if it is on another or has little of it left. */
static uint64_t find_stack_end(const struct inject_thread *thread)
{
	AUTO(free) char *maps = inject_process_thread_file(thread->process, thread->tid, "maps");
	uint64_t sp = thread->sp, self = thread->pointer;
	struct rlimit limit;
	struct vma vma;

	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
		if (!maps_parse_line(line, &vma) || sp < vma.start || sp >= vma.end)
			continue;

		uint64_t start = vma.start, end = vma.end;

		/* glibc puts a thread's own data above its stack. */
		if (strcmp(vma.path, "[stack]") != 0)
			return sp - start >= ROOM_BYTES && self > sp && self < end ? self : 0;
		/* Another user's limits are closed to us without CAP_SYS_RESOURCE. */
		if (prlimit(thread->tid, RLIMIT_STACK, NULL, &limit) < 0)
			limit.rlim_cur = MAX(end - start, ASSUMED_LIMIT_BYTES);
		return end - sp + ROOM_BYTES <= limit.rlim_cur ? end : 0;
	}
	return 0;
}

/* Much of libc has no symbols, so a thread that is in it must be waiting, and not for a lock. */
static const char *objection_to_leaf(const struct inject_thread *thread)
{
	const struct inject_syscall *call = &thread->call;
	const struct mapping *mapping = inject_process_mapping(thread->process, thread->pc);

	if (!mapping ||
	    (mapping->kind != MAPPING_VDSO && inject_code_of(mapping) != INJECT_CODE_LIBC))
		return NULL;
	if (!thread->was_waiting)
		return "was busy in the C library";
	if (call->number == SYS_futex && ((int)call->args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
	    (uint32_t)call->args[2] == LOCK_CONTENDED)
		return "was waiting for a lock";
	return NULL;
}

const char *inject_stack_objection(const struct inject_thread *thread)
{
	const char *objection = objection_to_leaf(thread) ?: inject_arch_objection(thread);

	if (objection)
		return objection;
	if (inject_thread_is_in_rseq(thread))
		return "was in code that cannot be interrupted";

	uint64_t end = find_stack_end(thread), start = thread->sp - ARCH_RED_ZONE;

	if (!end)
		return "was short of stack, or on a goroutine's, a coroutine's or a handler's";

	size_t len = MIN(end - start, MAX_COPY_BYTES);
	AUTO(free) uint8_t *copy = xmalloc(len);
	uint64_t frames[MAX_USER_FRAMES];
	struct inspection inspection = { thread->process };
	struct unwind_walk walk = {
		.cursor = inject_arch_cursor(thread),
		.stack = { start, copy, len },
		.find = inspect_frame,
		.ctx = &inspection,
		.frames = frames,
	};

	if (!inject_process_read(thread->process, start, copy, len) ||
	    unwind_run(&walk) != STACK_WHOLE)
		return inspection.objection ? inspection.objection :
					      "had a stack that we could not follow to its root";
	return inspection.left_libc ? NULL : "was starting, ending or the C library's own";
}

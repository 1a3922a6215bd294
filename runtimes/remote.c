/* The walkers of bpf/, with stand-ins for what they ask of the kernel. */
#include "runtimes/remote.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "process/read/target_memory.h"

#define MAX_PIECES_BYTES (256 << 10) /* past this, calls have no name */

struct scratch {
	struct trace_head head;
	struct symbol_piece blocks[1];
	struct runtime_walk runtime;
	struct remote_walk *walk;
	struct remote_cache *cache;
};

static _Thread_local struct scratch *current;

static long bpf_probe_read_user(void *to, __u64 size, void *from)
{
	if (target_memory_read((pid_t)current->head.process.pid, (uint64_t)from, to, size))
		return 0;
	memset(to, 0, size);
	return -1;
}

/* Reads a page at a time, since the one after the string may not be there. */
static long bpf_probe_read_user_str(void *to, __u64 size, void *from)
{
	char *text = to;

	for (__u64 done = 0, more; done < size; done += more) {
		more = MIN(size - done, COPY_PAGE_SIZE - ((uintptr_t)from + done) % COPY_PAGE_SIZE);
		if (bpf_probe_read_user(text + done, more, (void *)((uintptr_t)from + done)) < 0)
			return -1;
		if (memchr(text + done, 0, more))
			break;
	}
	text[size - 1] = 0;
	return (long)strlen(text) + 1;
}

static long keep_piece(const void *piece, size_t size)
{
	if (current->walk->pieces.len > MAX_PIECES_BYTES)
		return -1;
	vec_append(&current->walk->pieces, piece, align_up(size, 8));
	return 0;
}

static void bpf_loop(__u32 count, long (*step)(__u32, struct scratch **), struct scratch **s,
		     int flags)
{
	for (__u32 i = 0; i < count && !step(i, s);)
		i++;
}

#define __noinline static /* NOLINT(bugprone-reserved-identifier) */
#define barrier_var(x) (void)(x)
#define READ_ONCE(x) (x)
#define FIXED_ARRAY_MAP(name, value_type, entries) struct name
#define array_at(map, index) ((void *)current->cache->cells[(index) % REMOTE_CACHE_CELLS])
#define bpf_ringbuf_output(ring, piece, size, flags) keep_piece(piece, size)
#define ring_used() 0
#define ring_size 0
#define counter_add(counter, amount) (current->walk->counters[counter] += (amount))
#define thread_pointer(task) (current->walk->thread_pointer)
#define runtime_register(s, reg) 0
#define symbol_seed (current->walk->seed)

#include "bpf/walk/walkers.bpf.h"

void remote_walk_run(struct remote_walk *walk)
{
	if (walk->table.walker == WALKER_NONE)
		return;

	struct scratch *s = current = xcalloc(1, sizeof(*s));
	AUTO(free) struct remote_cache *own = walk->cache ? NULL : xcalloc(1, sizeof(*own));

	s->walk = walk;
	s->cache = walk->cache ?: own;
	s->head.process = walk->table.key;
	s->head.cgroup = walk->cgroup;
	memcpy(s->runtime.config, walk->table.config, sizeof(s->runtime.config));
	s->runtime.stack.walker = (__u16)walk->table.walker;
	s->runtime.stack.sp = walk->sp;
	runtime_discard(s);
	run_walker(&s);
	if (s->runtime.stack.nr_entries)
		walk->stack = xmemdup(&s->runtime.stack, runtime_stack_size(&s->runtime.stack));
	free(current);
	current = NULL;
}

bool remote_walk_give_symbols(const struct remote_walk *walk, struct symbols *symbols)
{
	bool is_new_generation = false;

	for (size_t at = 0; at < walk->pieces.len;) {
		const struct symbol_piece *piece = (const void *)(walk->pieces.items + at);
		size_t size = offsetof(struct symbol_piece, data) + piece->len;

		is_new_generation |= symbols_add(symbols, piece, size);
		at += align_up(size, 8);
	}
	return is_new_generation;
}

void remote_walk_fini(struct remote_walk *walk)
{
	free(walk->stack);
	vec_fini(&walk->pieces);
	*walk = (struct remote_walk){};
}

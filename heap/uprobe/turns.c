#include "heap/uprobe/turns.h"

#include <unistd.h>

#include "base/clock.h"
#include "process/procfs.h"

#define TURN_NS (60 * NS_PER_SEC)
#define LEAST_GROWTH_BYTES (UINT64_C(128) * 1024)

void turns_fini(struct turns *turns)
{
	map_fini(&turns->sizes);
}

static void read_size(void *sizes, pid_t pid)
{
	long kib = procfs_status_field(pid, "RssAnon");

	if (kib > 0 && pid != getpid())
		vec_push((struct turns_sizes *)sizes,
			 (struct turns_size){ pid, (uint64_t)kib * 1024 });
}

void turns_read_sizes(struct turns_sizes *sizes)
{
	procfs_for_each_pid(read_size, sizes);
}

bool turns_has_place(const struct turns *turns, pid_t pid)
{
	for (size_t i = 0; i < TURNS_PLACES; i++)
		if (turns->places[i].pid == pid)
			return true;
	return false;
}

static int fastest_first(const void *a, const void *b)
{
	return COMPARE(((const struct turns_size *)b)->bytes,
		       ((const struct turns_size *)a)->bytes);
}

void turns_update(struct turns *turns, const struct turns_sizes *sizes, uint64_t now_ns)
{
	struct turns_sizes waiting = {};
	struct map current = {};
	size_t next = 0;

	vec_for_each(size, sizes) {
		uint64_t before = map_get_num(&turns->sizes, (uint64_t)size->pid);

		map_put_num(&current, (uint64_t)size->pid, size->bytes + 1);
		if (before && size->bytes >= before - 1 + LEAST_GROWTH_BYTES &&
		    !turns_has_place(turns, size->pid))
			vec_push(&waiting, (struct turns_size){ size->pid, size->bytes - before });
	}
	vec_sort(&waiting, fastest_first);
	for (size_t i = 0; i < TURNS_PLACES; i++)
		if (!map_get_num(&current, (uint64_t)turns->places[i].pid))
			turns->places[i] = (typeof(turns->places[i])){};
	/* Free places go first. With nobody waiting, a turn goes on. */
	for (int take_over = 0; take_over < 2; take_over++)
		for (size_t i = 0; i < TURNS_PLACES && next < waiting.len; i++)
			if (take_over ? turns->places[i].until_ns <= now_ns : !turns->places[i].pid)
				turns->places[i] =
					(typeof(turns->places[i])){ waiting.items[next++].pid,
								    now_ns + TURN_NS };
	map_fini(&turns->sizes);
	turns->sizes = current;
	vec_fini(&waiting);
}

#include "heap/advice.h"

#include "base/alloc.h"
#include "base/log.h"
#include "heap/library/library.h"

#define MAX_EXPLAINED 4096
#define CAPTURE "smolder --oneshot --profile memory"

enum topic {
	TOPIC_UNSEEN,
	TOPIC_THROTTLING,
	TOPIC_OLD_KERNEL,
};

static const char *path_of(const struct target *target)
{
	return target->process->space->exe_path ?: "a program";
}

static bool is_news(const struct target *target, enum topic topic)
{
	struct map *explained = &target->context->explained;
	uint64_t key = hash_bytes(path_of(target), strlen(path_of(target)), topic);

	if (map_get_num(explained, key) || explained->len >= MAX_EXPLAINED)
		return false;
	map_put_num(explained, key, true);
	return true;
}

static bool is_of_command(const struct target *target)
{
	return target->context->options.has_command && (target->reasons & HEAP_IN_TREE);
}

static char *way_to_library(const struct target *target)
{
	if (is_of_command(target) && !target->context->options.use_library)
		return xstrdup("run the command with --heap-mode auto");
	if (is_of_command(target) || target->program.uses_musl)
		return xstrdup("start it with LD_PRELOAD=" LIBRARY_FILE);
	return xasprintf("run: " CAPTURE " --heap-mode inject --pid %d", target->process->pid);
}

static char *way_past_budget(const struct target *target)
{
	if (!target->program.has_own_allocator && !target->program.has_library)
		return way_to_library(target);
	if (is_of_command(target))
		return xstrdup("add --heap-overhead off, which slows it");
	return xasprintf("run this, which slows it: " CAPTURE " --heap-overhead off --pid %d",
			 target->process->pid);
}

bool advice_on_unseen(const struct target *target)
{
	const struct heap_options *options = &target->context->options;

	if (!target->process->space->exe_path || !is_news(target, TOPIC_UNSEEN))
		return false;
	if (!capture_programs(options->capture))
		return true; /* the user has been told once for all */
	if (options->use_uprobes && !target->program.awaits_library)
		log_warn("%s (pid %d) has no malloc that we can see, so only its page faults are "
			 "profiled; a static program needs its symbol table",
			 path_of(target), target->process->pid);
	else
		log_warn("%s (pid %d) does not allocate through " LIBRARY_FILE
			 ", so only its page faults are profiled; start it with LD_PRELOAD, or use "
			 "--heap-mode uprobe",
			 path_of(target), target->process->pid);
	return true;
}

void advice_on_throttling(const struct target *target)
{
	AUTO(free) char *way = way_past_budget(target);

	if (is_news(target, TOPIC_THROTTLING))
		log_warn("%s (pid %d) allocates too fast for uprobes, so its page faults take the "
			 "place of their figures; for its heap, %s",
			 path_of(target), target->process->pid, way);
}

void advice_on_old_kernel(const struct target *target)
{
	AUTO(free) char *way = way_past_budget(target);

	if (is_news(target, TOPIC_OLD_KERNEL))
		log_warn(
			"%s (pid %d) can be probed only lightly on a kernel this old, so its in-use "
			"figures are left out; for those, %s",
			path_of(target), target->process->pid, way);
}

char *advice_for_growth(const struct target *target)
{
	const struct target_program *program = &target->program;
	bool is_limited = program->throttled_ns ||
			  (target->probing && !probing_sees_frees(&target->context->probing));
	bool lacks_pools = program->runs_python && !program->has_library;

	if (!is_limited && !lacks_pools)
		return NULL;

	AUTO(free) char *way = is_limited ? way_past_budget(target) : way_to_library(target);

	return xasprintf("for %s, %s", is_limited ? "its heap" : "Python's small objects", way);
}

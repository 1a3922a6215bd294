#include "agent/asides/deaths.h"

#include <signal.h>

#include "agent/asides/aside.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "profile/lives.h"
#include "profile/own_frame.h"

#define MAX_STACKS 256 /* in a window; further deaths only add to counts */
#define MAX_NAME_BYTES 500
/* A heap that is less than this part of a process's memory does not say why it was killed. */
#define LEAST_EXPLAINED_PARTS 4

static void set_label(struct labels *labels, const char *key, const char *value, size_t most)
{
	AUTO(free) char *repaired = utf8_repair(value, strnlen(value, most));

	labels_set(labels, key, repaired);
}

static void add_frames(const struct profile *names, uint32_t id, struct strings *stack)
{
	const struct profile_location *location = profile_location(names, id);

	for (size_t i = 0; i < MAX(location->nr_lines, 1); i++) {
		const char *whole = profile_frame_name(names, location, i);
		const struct profile_line *line = location->nr_lines ? &location->lines[i] : NULL;
		AUTO(free) char *name = utf8_repair(whole, strnlen(whole, MAX_NAME_BYTES));

		if (line && line->line)
			vec_push(stack,
				 xasprintf("%s (%s:%u)", name,
					   text_basename(profile_string(
						   names, profile_function(names, line->function)
								  ->filename)),
					   line->line));
		else
			strings_add(stack, name);
	}
}

/* A program's own handler may report a fault and raise it again. The fault is below that. */
static const char *crashed_function(const struct asides *asides, const struct aside *aside,
				    struct own_frames *own)
{
	size_t first = 0;

	for (size_t i = 0; i + 1 < aside->stack.len; i++)
		if (text_ends_with(asides_frame_name(asides, aside, i), "_restore_rt") ||
		    text_ends_with(asides_frame_name(asides, aside, i), "_rt_sigreturn"))
			first = i + 1;
	return own_frames_name(own, &(struct profile_sample){ aside->stack.items + first,
							      aside->stack.len - first });
}

/* Returns the string id of the largest holder's name, with its bytes. */
static struct map_slot weigh_heap(const struct profile *heap, pid_t pid, uint64_t *total)
{
	int type = profile_find_type(heap, "inuse_space");
	AUTO(own_frames) struct own_frames own = {};
	AUTO(map) struct map holders = {};
	struct map_slot largest = {};

	own_frames_init(&own, heap);
	for (size_t i = 0; type >= 0 && i < profile_nr_samples(heap); i++) {
		struct profile_sample sample = profile_sample(heap, i);

		if (sample.values[type] <= 0 || lives_pid_of(heap, &sample) != pid)
			continue;

		uint32_t function = own_frames_find(&own, &sample);
		struct map_slot holder = { function ? profile_function(heap, function)->name : 0 };

		holder.num = map_get_num(&holders, holder.key) + (uint64_t)sample.values[type];
		map_put_num(&holders, holder.key, holder.num);
		largest = holder.num > largest.num ? holder : largest;
		*total += (uint64_t)sample.values[type];
	}
	return largest;
}

static void blame_holder(struct incident *incident, const struct profile *heap, pid_t pid)
{
	struct map_slot holder = weigh_heap(heap, pid, &incident->heap_bytes);

	if (strcmp(incident->cause, INCIDENT_CAUSE_OOM) != 0 || !holder.num ||
	    incident->heap_bytes < incident->resident_bytes / LEAST_EXPLAINED_PARTS)
		return;
	free(incident->function);
	incident->function = xstrdup(profile_string(heap, (uint32_t)holder.key));
	incident->function_bytes = holder.num;
}

static struct incident describe(const struct asides *asides, const struct aside *aside,
				struct own_frames *own, const struct profile *heap)
{
	const struct tally *tally = aside->tally;
	const struct trace_head *head = &tally->trace->head;
	uint64_t mono_to_unix_ns = clock_unix_ns() - clock_mono_ns();
	AUTO(free) char *pid = xasprintf("%u", head->process.pid);
	struct incident incident = {
		.time_ns = tally->first_ns + mono_to_unix_ns,
		.count = (tally->first.count + tally->repeats.count) / COUNT_ONE,
		.last_ns = MAX(tally->first_ns, tally->last_ns) + mono_to_unix_ns,
		.cause = head->signal == SIGKILL ?
				 xstrdup(INCIDENT_CAUSE_OOM) :
				 xasprintf("SIG%s", sigabbrev_np((int)head->signal) ?: ""),
		.function = xstrdup(head->flags & TRACE_BYSTANDER ?
					    INCIDENT_BYSTANDER :
					    crashed_function(asides, aside, own)),
		.resident_bytes = tally->first.bytes * (uint64_t)getpagesize(),
		.is_repeat = aside->is_bare,
	};

	vec_for_each(label, &aside->labels)
		set_label(&incident.labels, label->key, label->value, LABELS_MAX_VALUE_BYTES);
	labels_set(&incident.labels, PROFILE_LABEL_PID, pid);
	set_label(&incident.labels, PROFILE_LABEL_COMM, head->comm, NAME_SIZE);
	set_label(&incident.labels, PROFILE_LABEL_THREAD, head->thread_name, NAME_SIZE);
	vec_for_each(id, &aside->stack)
		add_frames(asides->names, *id, &incident.stack);
	if (heap && !incident.is_repeat)
		blame_holder(&incident, heap, (pid_t)head->process.pid);
	return incident;
}

struct death {
	const struct tally *tally;
	uint64_t rank; /* how many of its program's came before it; the most, if it has no stack */
};

static int by_rank_and_time(const void *left, const void *right)
{
	const struct death *a = left, *b = right;

	return COMPARE(a->rank, b->rank) ?: COMPARE(a->tally->first_ns, b->tally->first_ns);
}

/* Each program's first death comes before any one's second, so a crash loop hides no other. */
static void find_deaths(const struct window *window, struct asides *asides)
{
	VEC(struct death) deaths = {};
	AUTO(map) struct map counts = {};

	vec_for_each(tally, &window->in_order)
		if ((*tally)->trace->head.kind == SAMPLE_DEATH)
			vec_push(&deaths, (struct death){ *tally });
	vec_sort(&deaths, by_rank_and_time);
	vec_for_each(death, &deaths) {
		const struct trace_head *head = &death->tally->trace->head;
		uint64_t program = hash_bytes(head->comm, NAME_SIZE, head->cgroup);
		uint64_t count = map_get_num(&counts, program);

		death->rank = head->flags & TRACE_REPEATED_DEATH ? UINT64_MAX : count;
		map_put_num(&counts, program, count + 1);
	}
	vec_sort(&deaths, by_rank_and_time);
	vec_for_each(death, &deaths) {
		bool is_bare = death->rank == UINT64_MAX || asides->all.len >= MAX_STACKS;

		vec_push(&asides->all, (struct aside){ death->tally, .is_bare = is_bare });
	}
	vec_fini(&deaths);
}

void deaths_describe(const struct window *window, const struct convert_options *options,
		     const struct profile *heap, struct incidents *out)
{
	AUTO(asides) struct asides asides = {};
	AUTO(own_frames) struct own_frames own = {};
	AUTO(map) struct map tellers = {}; /* by process */

	if (!window->has_deaths)
		return;
	find_deaths(window, &asides);
	asides_name(&asides, options);
	own_frames_init(&own, asides.names);
	/* Two threads may have told of one death, and the one that was allocating knows more. */
	vec_for_each(aside, &asides.all) {
		const struct trace *trace = aside->tally->trace;
		const struct trace *other = map_get(&tellers, (uintptr_t)trace->process);

		if (!(trace->head.flags & TRACE_REPEATED_DEATH) &&
		    (!other || (other->head.flags & TRACE_BYSTANDER)))
			map_put(&tellers, (uintptr_t)trace->process, aside->tally->trace);
	}
	vec_for_each(aside, &asides.all) {
		const struct trace *trace = aside->tally->trace;

		if (aside->is_wanted && ((trace->head.flags & TRACE_REPEATED_DEATH) ||
					 map_get(&tellers, (uintptr_t)trace->process) == trace))
			vec_push(out, describe(&asides, aside, &own, heap));
	}
}

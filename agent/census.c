#include "agent/census.h"

#include "agent/convert.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/memory.h"
#include "capture/in_use.h"
#include "profile/lives.h"

#define LINGER_NS (300 * NS_PER_SEC)
#define TEARDOWN_NS NS_PER_SEC
#define MAX_MEMBERS 16384 /* of one kind */

struct member {
	struct process *process;
	struct labels labels;
	uint64_t seen_ns;    /* the end of the last window that had a row of it */
	uint64_t count;	     /* in that window, in units of COUNT_ONE */
	uint64_t sampled_ns; /* the latest time at which one of its stacks was first seen */
	bool has_go_heap;
};

struct roll_call {
	const struct window *window;
	enum profile_kind kind;
	struct profile *lives;
};

static void member_free(struct member *member)
{
	process_unref(member->process);
	labels_fini(&member->labels);
	free(member);
}

/* False if there is no room to list the row's process. */
static bool note_row(struct map *members, const struct window *window, const struct window_row *row,
		     struct discovery *discovery)
{
	const struct trace *trace = row->trace;
	struct member *member = map_get(members, (uintptr_t)trace->process);

	if (!member || member->seen_ns != window->end_ns) {
		const struct labels *found =
			discovery ? discovery_labels(discovery, trace->process, &trace->head) :
				    NULL;
		char comm[NAME_SIZE + 1] = "";

		if (discovery && !found)
			return true;
		if (!member &&
		    (members->len >= MAX_MEMBERS || !memory_has_room(MEMORY_FOR_COUNTS, 0)))
			return false;
		if (!member) {
			member = xcalloc(1, sizeof(*member));
			member->process = process_ref(trace->process);
			map_put(members, (uintptr_t)trace->process, member);
		}
		memcpy(comm, trace->head.comm, NAME_SIZE);
		labels_fini(&member->labels);
		labels_set_all(&member->labels, found);
		labels_set(&member->labels, PROFILE_LABEL_COMM, comm);
		member->seen_ns = window->end_ns;
	}
	member->sampled_ns = MAX(member->sampled_ns, trace->head.time_ns);
	member->count += row->taken.count;
	member->has_go_heap |= trace->head.flags & TRACE_GO_HEAP;
	return !trace->is_shared;
}

/*
 * An exit is noticed only at a window's end, and only once the parent has waited for it. So a
 * process counts as ended with its main thread, unless other threads were sampled long after that.
 */
static uint64_t time_alive(const struct member *member, const struct window *window)
{
	const struct process *process = member->process;
	uint64_t start_ns = MAX(MAX(process->born_ns, process->key.start_ns), window->start_ns);
	uint64_t end_ns = MIN(process->ended_ns, window->end_ns);

	if (process->leader_exit_ns && member->sampled_ns < process->leader_exit_ns + TEARDOWN_NS)
		end_ns = MIN(end_ns, MAX(process->leader_exit_ns, member->sampled_ns));
	return end_ns - MIN(start_ns, end_ns);
}

static void add_life(const struct roll_call *call, const struct member *member)
{
	const int64_t values[NR_LIFE_TYPES] = {
		[LIFE_NS] = (int64_t)time_alive(member, call->window),
		[LIFE_SAMPLES] = (int64_t)(member->count >> COUNT_SHIFT),
	};
	VEC(struct profile_label) labels = {};

	vec_push(&labels, profile_label_num(call->lives, PROFILE_LABEL_PID, member->process->pid));
	vec_for_each(label, &member->labels)
		vec_push(&labels, profile_label_str(call->lives, label->key, label->value));
	profile_add_sample(call->lives,
			   &(struct profile_sample){ NULL, 0, labels.items, labels.len, values });
	vec_fini(&labels);
}

static bool call_member(struct map_slot *slot, void *ctx)
{
	const struct roll_call *call = ctx;
	struct member *member = slot->ptr;
	bool stays = member->process->ended_ns > call->window->end_ns &&
		     call->window->end_ns - member->seen_ns < LINGER_NS;
	/* A heap with no rows is empty only if we are still watching it. */
	bool is_unknown = call->kind == PROFILE_MEMORY && member->seen_ns != call->window->end_ns &&
			  (!stays || (!member->has_go_heap &&
				      in_use_since_ns(member->process) == IN_USE_UNKNOWN));

	if (call->lives && !is_unknown)
		add_life(call, member);
	member->count = 0;
	if (stays && !is_unknown)
		return true;
	member_free(member);
	return false;
}

bool census_has_heaps(const struct census *census)
{
	return census->members[PROFILE_MEMORY].len;
}

void census_take(struct census *census, const struct window *window, struct discovery *discovery,
		 struct profile *const profiles[NR_PROFILE_KINDS])
{
	unsigned int incomplete = 0;

	vec_for_each(row, &window->rows) {
		enum profile_kind kind = convert_profile_kinds[row->trace->head.kind];

		if ((row->taken.count || row->in_use.count) &&
		    !(row->trace->head.flags & TRACE_EXCLUDED) &&
		    !note_row(&census->members[kind], window, row, discovery))
			incomplete |= PROFILE_KIND_BIT(kind);
	}
	for (enum profile_kind kind = 0; kind < NR_PROFILE_KINDS; kind++) {
		struct roll_call call = { window, kind };

		/* Lives that leave processes out would overstate the rate of the rest. */
		if (profiles[kind] && !(incomplete & PROFILE_KIND_BIT(kind)))
			call.lives = profiles[kind]->lives = lives_new();
		map_filter(&census->members[kind], call_member, &call);
	}
}

void census_fini(struct census *census)
{
	for (size_t kind = 0; kind < NR_PROFILE_KINDS; kind++) {
		map_for_each(slot, &census->members[kind])
			member_free(slot->ptr);
		map_fini(&census->members[kind]);
	}
}

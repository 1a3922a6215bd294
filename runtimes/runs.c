#include "runtimes/runs.h"

#include <stdlib.h>

struct placement {
	struct runtime_stack *stack;
	const struct native_stack *native;
	struct frame_set *hidden;
	uint16_t loops[MAX_USER_FRAMES]; /* leaf first */
	size_t nr_loops;
	size_t nr_runs; /* that a loop should be running */
	/* How many more loops there are than runs. The difference is at the leaf. */
	long surplus;
};

static void hide(struct frame_set *set, size_t nth)
{
	set->bits[nth / 64] |= UINT64_C(1) << nth % 64;
}

/* Where the first frame from @from on is that has @role, or the stack's length. */
static size_t find_role(const struct native_stack *native, size_t from, enum frame_role role)
{
	while (from < native->len && native->roles[from] != role)
		from++;
	return from;
}

static size_t find_own(const struct native_stack *native, size_t from)
{
	while (from < native->len && !role_is_own(native->roles[from]))
		from++;
	return from;
}

/* Other generated code, such as a compiled regular expression, is called by some other file. */
static bool is_compiled_call(const struct native_stack *native, size_t nth)
{
	size_t caller = nth;

	while (caller < native->len && native->roles[caller] == ROLE_GENERATED)
		caller++;
	return caller > nth && caller < native->len && role_is_own(native->roles[caller]);
}

/*
 * Leaves out each frame of the loop that has only 1 to @within own frames between it and the last.
 */
static void list_loops(struct placement *p, size_t within)
{
	const struct native_stack *native = p->native;

	p->nr_loops = 0;
	for (size_t i = 0; (i = find_role(native, i, ROLE_LOOP)) < native->len; i++) {
		size_t last = p->nr_loops ? p->loops[p->nr_loops - 1] : 0;

		if (!p->nr_loops || !within || i - last > within + 1 ||
		    find_role(native, last, ROLE_FOREIGN) < i)
			p->loops[p->nr_loops++] = (uint16_t)i;
	}
}

/*
 * No new run begins within one frame of the last, but one may within two. So it goes by the count.
 */
static void find_loops(struct placement *p, unsigned int resumes_within)
{
	list_loops(p, MIN(resumes_within, 1));
	if (p->nr_loops <= p->nr_runs || (p->stack->flags & RUNTIME_CUT))
		return;
	list_loops(p, resumes_within);
	if (p->nr_loops < p->nr_runs)
		list_loops(p, MIN(resumes_within, 1));
}

static size_t count_runs(const struct runtime_stack *stack, const struct native_stack *native)
{
	size_t count = 0;

	for (size_t i = 0; i < stack->nr_entries; i++)
		count += stack->entries[i].kind == RUNTIME_ANCHOR;
	if (count && (stack->flags & RUNTIME_OPEN_ROOT) &&
	    find_role(native, 0, ROLE_START) == native->len)
		count--;
	return count;
}

/* A fiber's stack has no root that the unwind tables know. It starts in the interpreter's code. */
static bool ends_at_fiber(const struct placement *p)
{
	const struct native_stack *native = p->native;

	return native->end == STACK_STUCK && !(p->stack->flags & RUNTIME_CUT) && native->len > 1 &&
	       (native->roles[native->len - 1] == ROLE_NAMED ||
		native->roles[native->len - 1] == ROLE_UNNAMED) &&
	       find_own(native, 0) < native->len - 1 && p->nr_loops >= p->nr_runs;
}

/* For calls that no loop runs: the last of the interpreter's frames that called them. */
static size_t find_root(const struct placement *p)
{
	const struct native_stack *native = p->native;
	size_t at = find_own(native, p->nr_loops ? p->loops[p->nr_loops - 1] : 0);

	while (at + 1 < native->len && role_is_own(native->roles[at + 1]))
		at++;
	return at;
}

/* The native frame of the @nth run, or the stack's length if the walk did not reach it. */
static size_t find_host(const struct placement *p, size_t nth)
{
	size_t loop = (size_t)MAX((long)nth + p->surplus, 0);

	if (nth < p->nr_runs && loop < p->nr_loops)
		return p->loops[loop];
	return p->native->end == STACK_WHOLE ? find_root(p) : p->native->len;
}

/*
 * Whether the frames inside a run's loop are all callees of its innermost call, @call. They are not
 * where one C function of the language has called another.
 */
static bool calls_all_inside(const struct runtime_stack *stack, const struct runtime_entry *call)
{
	if (call->kind != RUNTIME_CALL || call->position >= 0)
		return true;
	return call->position == POSITION_IN_C &&
	       !(call + 1 < stack->entries + stack->nr_entries && call[1].kind == RUNTIME_CALL &&
		 call[1].position < 0);
}

static void hide_between(struct placement *p, size_t from, size_t to, bool with_foreign)
{
	for (size_t i = from; i < to; i++)
		if (with_foreign || role_is_own(p->native->roles[i]))
			hide(p->hidden, i);
}

/* Compiled code does not keep the position of the call that it is running up to date. */
static void forget_stale_line(struct placement *p)
{
	struct runtime_entry *leaf = p->stack->entries;
	size_t generated = find_role(p->native, 0, ROLE_GENERATED);

	if (p->stack->nr_entries > 1 && leaf->kind == RUNTIME_CALL &&
	    leaf->position == POSITION_OF_MARKER)
		leaf++;
	if (generated < (p->nr_loops ? p->loops[0] : p->native->len) &&
	    leaf->kind == RUNTIME_CALL && leaf->position > 0)
		leaf->position = 0;
}

static void place_runs(struct placement *p)
{
	struct runtime_stack *stack = p->stack;
	const struct runtime_entry *innermost = stack->entries;
	size_t nth = 0, done = 0;

	for (struct runtime_entry *it = stack->entries; it < stack->entries + stack->nr_entries;
	     it++) {
		if (it->kind != RUNTIME_ANCHOR)
			continue;

		size_t host = find_host(p, nth);
		bool is_ordered = calls_all_inside(stack, innermost) && (nth || p->surplus >= 0) &&
				  (nth < p->nr_runs || host == p->native->len);

		/*
		 * Whichever call the innermost of the interpreter's frames is of, it is the last.
		 */
		if (!nth && !is_ordered)
			hide_between(p, find_own(p->native, 0) + 1, host, true);
		if (nth || p->surplus > 0)
			hide_between(p, nth ? done : p->loops[0], host, nth && !is_ordered);
		if (host < p->native->len)
			*it = (struct runtime_entry){ 0, (__s32)host, RUNTIME_IN_FRAME };
		innermost = it + 1;
		done = host;
		nth++;
	}
}

static bool has_foreign_between_loops(const struct placement *p)
{
	return p->nr_loops &&
	       find_role(p->native, p->loops[0], ROLE_FOREIGN) < p->loops[p->nr_loops - 1];
}

void runs_place(struct runtime_stack *stack, struct native_stack *native,
		unsigned int resumes_within, struct frame_set *hidden)
{
	struct placement p = { stack, native, hidden, .nr_runs = count_runs(stack, native) };

	find_loops(&p, resumes_within);
	if (ends_at_fiber(&p))
		native->end = STACK_WHOLE;
	/*
	 * A run's first call is made just before its loop is entered, and ends just before the loop
	 * is left. Only counting from the root can tell.
	 */
	if (!(stack->flags & RUNTIME_CUT))
		p.surplus = (long)p.nr_loops - (long)p.nr_runs;
	if (native->end != STACK_WHOLE)
		p.surplus = MAX(p.surplus, 0);
	if (labs(p.surplus) > 1 && has_foreign_between_loops(&p))
		stack->flags |= RUNTIME_UNSURE;
	forget_stale_line(&p);
	place_runs(&p);
	for (size_t i = 0; i < native->len; i++)
		if (native->roles[i] == ROLE_UNNAMED || native->roles[i] == ROLE_HANDLER ||
		    native->roles[i] == ROLE_LOOP || is_compiled_call(native, i))
			hide(hidden, i);
}

void runs_hide_handlers(struct runtime_stack *stack, const struct native_stack *native,
			struct frame_set *hidden)
{
	for (size_t i = 0; i < stack->nr_entries; i++) {
		size_t at = (size_t)stack->entries[i].position;

		if (stack->entries[i].kind != RUNTIME_IN_FRAME || at >= native->len)
			continue;
		while (at-- &&
		       (native->roles[at] == ROLE_HANDLER || native->roles[at] == ROLE_GENERATED))
			hide(hidden, at);
	}
	/* Compiled code saves its position only for a call. No table has a line for this one. */
	if (frame_set_has(hidden, 0) && native->roles[0] == ROLE_GENERATED &&
	    stack->entries[0].kind == RUNTIME_CALL)
		stack->entries[0].position = INT32_MAX;
}

/* The native frame of the last anchor, or the stack's length if that is not known. */
static size_t find_last_host(const struct runtime_stack *stack, const struct native_stack *native)
{
	const struct runtime_entry *last = &stack->entries[stack->nr_entries - 1];
	size_t host = find_role(native, 0, ROLE_LOOP);

	if (!(stack->flags & RUNTIME_BY_CODE))
		return last->kind > RUNTIME_ANCHOR ? (size_t)last->position : native->len;
	for (size_t left = count_runs(stack, native); left > 1; left--)
		host = find_role(native, host + 1, ROLE_LOOP);
	return host;
}

void runs_end_at_coroutine(struct runtime_stack *stack, struct native_stack *native,
			   struct frame_set *hidden)
{
	if (!stack->nr_entries || (stack->flags & RUNTIME_CUT))
		return;

	size_t host = find_last_host(stack, native);
	size_t first = find_role(native, host, ROLE_COROUTINE);

	if (first >= native->len)
		return;
	/* Python 3.10's walker doubts its anchors if it has one to spare, as each greenlet does. */
	if (find_role(native, host + 1, ROLE_LOOP) > first)
		stack->flags &= ~RUNTIME_UNSURE;
	for (; native->len > first + 1; native->len--)
		hide(hidden, native->len - 1);
	native->end = STACK_WHOLE;
}

uint32_t runs_line_at(const struct symbol *symbol, int32_t position)
{
	return (uint32_t)MAX(position, 0);
}

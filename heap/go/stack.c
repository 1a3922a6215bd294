#include "heap/go/stack.h"

#include <string.h>

#include "base/text.h"

#define MAX_INLINED 65
/* No release cuts its stacks shorter than this, unless it is told to. */
#define LEAST_DEPTH_LIMIT 32

/* The calls at one address, innermost first. None, for code that we cannot name. */
struct calls {
	struct index_frame frames[MAX_INLINED];
	size_t count;
};

static void look_up(const struct mapping *code, uint64_t pc, struct calls *calls)
{
	const struct index *index = mapping_index(code);

	calls->count = index && mapping_contains(code, pc - 1) ?
			       index_frames(index, mapping_file_off(code, pc - 1), calls->frames,
					    MAX_INLINED) :
			       0;
}

static const char *name_at(const struct mapping *code, uint64_t pc)
{
	struct calls calls;

	look_up(code, pc, &calls);
	return calls.count ? calls.frames[0].name : "";
}

/*
 * As in Go's own profiles, a stack starts at the first caller outside the runtime, if it has one.
 */
static size_t first_shown(const struct mapping *code, const uint64_t *pcs, size_t nr_pcs)
{
	for (size_t i = 0; i < nr_pcs; i++) {
		const char *name = name_at(code, pcs[i]);

		if (!text_starts_with(name, "runtime.") &&
		    !text_starts_with(name, "internal/runtime/"))
			return i;
	}
	return 0;
}

/* Whether @next only stands for a function into which @calls, of which @left remain, is inlined. */
static bool is_implied(const struct calls *calls, size_t left, const struct calls *next)
{
	if (!next->count || next->count >= left)
		return false;

	const struct index_frame *outer = calls->frames + (calls->count - next->count);

	for (size_t i = 0; i < next->count; i++)
		if (outer[i].line != next->frames[i].line ||
		    strcmp(outer[i].name, next->frames[i].name) != 0)
			return false;
	return true;
}

void go_stack_convert(const struct mapping *code, const uint64_t *pcs, size_t nr_pcs,
		      struct trace_head *head, uint64_t *frames)
{
	struct calls both[2], *kept = &both[0], *next = &both[1];
	size_t left = 0, at = first_shown(code, pcs, nr_pcs);

	head->nr_user = 0;
	for (; at < nr_pcs && head->nr_user < MAX_USER_FRAMES; at++) {
		look_up(code, pcs[at], next);

		bool implied = is_implied(kept, left, next);

		left = next->count;
		if (implied)
			continue;
		frames[head->nr_user++] = pcs[at] - 1;
		kept = next;
		next = kept == both ? both + 1 : both;
	}
	if (nr_pcs && at == nr_pcs && strcmp(name_at(code, pcs[at - 1]), "runtime.goexit") == 0)
		head->end = STACK_WHOLE;
	else
		head->end = nr_pcs >= LEAST_DEPTH_LIMIT ? STACK_TOO_DEEP : STACK_STUCK;
}

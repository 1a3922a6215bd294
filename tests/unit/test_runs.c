#include "runtimes/interpreted.h"
#include "tests/unit/check.h"

/*
 * Weaves two lists, each leaf first, and gives the result in the same way.
 *
 * Calls are digits; `c` is a function in C, `!` a marker, and `|` ends a run. Native frames are
 * `f` foreign, `g` generated, `n` named, `u` unnamed, `h` a handler, `L` the loop and `S` the
 * start. In the result, `?` is a gap, and `~` ends a stack that is not whole.
 */
static const char *weave(const char *calls, __u16 flags, const char *frames, enum stack_end end)
{
	static const char roles[] = "fgknuhLS";
	static struct runtime_stack stack;
	static char out[MAX_WOVEN_FRAMES];
	struct native_stack native = { strlen(frames), end };
	struct woven_frame woven[MAX_WOVEN_FRAMES];
	struct frame_set hidden = {};
	char names[MAX_RUNTIME_ENTRIES], *name = names;

	stack = (struct runtime_stack){ .walker = WALKER_PERL, .flags = flags };
	for (const char *c = calls; *c; c++) {
		stack.entries[stack.nr_entries++] =
			(struct runtime_entry){ .position = *c == 'c' ? POSITION_IN_C :
							    *c == '!' ? POSITION_OF_MARKER :
									1,
						.kind = *c == '|' ? RUNTIME_ANCHOR : RUNTIME_CALL };
		if (*c != '|')
			*name++ = *c;
	}
	for (size_t i = 0; i < native.len; i++)
		native.roles[i] = (uint8_t)(strchr(roles, frames[i]) - roles);
	runs_place(&stack, &native, 2, &hidden);

	struct interpreted *interpreted = interpreted_new(&stack, &(struct symbols){});

	interpreted->hidden = hidden;

	size_t len = interpreted_weave(interpreted, 0, native.len, &native.end, woven);

	for (size_t i = 0; i < len; i++)
		out[i] = woven[i].kind == WOVEN_NATIVE ? frames[woven[i].nth] :
			 woven[i].kind == WOVEN_CALL   ? names[woven[i].nth] :
							 '?';
	strcpy(out + len, native.end == STACK_WHOLE ? "" : "~");
	interpreted_free(interpreted);
	return out;
}

TEST(runs_stand_for_the_interpreters_frames_and_keep_the_others_in_order)
{
	CHECK_STR(weave("12|c3|", 0, "fnuhLnuffnLunf", STACK_WHOLE), "fn12ffc3nf");
	CHECK_STR(weave("1|", 0, "nggLn", STACK_WHOLE), "n1n");
	CHECK_STR(weave("c1|", 0, "gfnLn", STACK_WHOLE), "gfnc1n");
}

TEST(runs_allow_for_a_loop_that_has_not_begun_or_not_ended)
{
	CHECK_STR(weave("1|2|3|", 0, "nnfnLnfnLf", STACK_WHOLE), "n12f3f");
	CHECK_STR(weave("2|3|", 0, "LnfnLnfnLf", STACK_WHOLE), "f2f3f");
	CHECK_STR(weave("1|2|3|4|", 0, "LnfnLf", STACK_WHOLE), "1234~");
}

TEST(runs_do_not_show_one_c_function_calling_anothers_frames)
{
	CHECK_STR(weave("cc1|", 0, "fnnfnLf", STACK_WHOLE), "fncc1f");
	CHECK_STR(weave("!1|", 0, "nnnLf", STACK_WHOLE), "n!1f");
}

TEST(runs_may_be_resumed_in_a_second_loop)
{
	CHECK_STR(weave("1|2|", 0, "LnLnfnLf", STACK_WHOLE), "1f2f");
	CHECK_STR(weave("1|2|", 0, "LnnLnfnLf", STACK_WHOLE), "1f2f");
	CHECK_STR(weave("1|2|3|", 0, "LnnLnfnLf", STACK_WHOLE), "12f3f");
}

TEST(runs_at_the_root_need_no_loop)
{
	CHECK_STR(weave("1|2|", RUNTIME_OPEN_ROOT, "nLnnf", STACK_WHOLE), "n12f");
	CHECK_STR(weave("1|2|", RUNTIME_OPEN_ROOT, "nLnfnLSf", STACK_WHOLE), "n1f2Sf");
}

TEST(runs_are_whole_at_a_fibers_first_frame_and_nowhere_else)
{
	CHECK_STR(weave("1|", 0, "nLnn", STACK_STUCK), "n1nn");
	CHECK_STR(weave("1|2|", 0, "nLnf", STACK_STUCK), "n1f?2~");
	CHECK_STR(weave("1|2|", 0, "nLn", STACK_STUCK), "n1?2~");
	CHECK_STR(weave("1|", 0, "nn", STACK_STUCK), "nn?1~");
	CHECK_STR(weave("1|", RUNTIME_CUT, "nLnnnLn", STACK_STUCK), "n1~");
}

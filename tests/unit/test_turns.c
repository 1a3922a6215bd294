#include "heap/uprobe/turns.h"

#include "base/clock.h"
#include "tests/unit/check.h"

#define PROCESSES 7

/* Process n grows by n MiB between looks; process 1 stays level. */
static void look(struct turns *turns, uint64_t nth, uint64_t seconds, pid_t gone)
{
	struct turns_sizes sizes = {};

	for (pid_t pid = 1; pid <= PROCESSES; pid++)
		if (pid != gone)
			vec_push(&sizes,
				 (struct turns_size){ pid, (pid > 1 ? nth * pid : 900) << 20 });
	turns_update(turns, &sizes, seconds * NS_PER_SEC);
	vec_fini(&sizes);
}

static const char *holders(const struct turns *turns)
{
	static char text[PROCESSES + 1];
	size_t len = 0;

	for (pid_t pid = 1; pid <= PROCESSES; pid++)
		if (turns_has_place(turns, pid))
			text[len++] = (char)('0' + pid);
	text[len] = '\0';
	return text;
}

TEST(turns_go_to_the_fastest_growers_and_then_to_those_that_waited)
{
	struct turns turns = {};

	look(&turns, 1, 1, 0);
	CHECK_STR(holders(&turns), "");
	look(&turns, 2, 2, 0);
	CHECK_STR(holders(&turns), "4567");
	look(&turns, 3, 30, 0);
	CHECK_STR(holders(&turns), "4567");
	look(&turns, 4, 62, 0);
	CHECK_STR(holders(&turns), "2345");
	look(&turns, 5, 63, 3);
	CHECK_STR(holders(&turns), "2467");
	turns_fini(&turns);
}

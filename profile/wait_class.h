/*
 * What a wait was on. The kernel's frames tell a socket from a pipe or a timer. Locks, condition
 * variables and joins all end in a futex, and a reply is often awaited with poll(), so for those
 * two the program's own frames decide. A futex that nothing explains counts as a lock, so that it
 * is never taken for idle.
 */
#pragma once

#include "profile/profile.h"

enum wait_class {
	WAIT_ON_OTHER,
	WAIT_ON_LOCK,
	WAIT_ON_SOCKET,
	WAIT_ON_PIPE,
	WAIT_ON_TIMER,
	WAIT_ON_DISK,
	WAIT_ON_CHILD,
	WAIT_ON_POLL, /* for work to arrive */
	WAIT_ON_CPU,
	NR_WAIT_CLASSES,
};

/* The values of PROFILE_LABEL_WAIT_ON. */
extern const char *const wait_class_names[NR_WAIT_CLASSES];

/* Remembers what each location says. All zeroes is a new one, and it serves one profile. */
struct wait_classifier {
	struct bytes clues; /* by location id */
};

/* @locations are @profile's, leaf first. @reason is the value of PROFILE_LABEL_WAIT. */
enum wait_class wait_class_of_stack(struct wait_classifier *classifier,
				    const struct profile *profile, const uint32_t *locations,
				    size_t count, const char *reason);
/* By the sample's label, or by its stack if an older smolder took it. */
enum wait_class wait_class_of(struct wait_classifier *classifier, const struct profile *profile,
			      const struct profile_sample *sample);
/*
 * Whether a sample of an off-CPU profile is of a thread with nothing to do: it polls for work, or
 * waits for a timer or a child for 0.6 s or more at a time.
 */
bool wait_is_idle(enum wait_class class, const struct profile_sample *sample);

static inline void cleanup_wait_classifier(struct wait_classifier *classifier)
{
	vec_fini(&classifier->clues);
}

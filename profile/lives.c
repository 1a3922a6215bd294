#include "profile/lives.h"

#include "base/clock.h"
#include "profile/copier.h"

#define LONGEST_GUESS_NS (60 * NS_PER_SEC)

struct profile *lives_new(void)
{
	struct profile *lives = profile_new(PROFILE_OTHER);

	profile_add_type(lives, &(struct profile_type_name){ "alive", "nanoseconds" });
	profile_add_type(lives, &(struct profile_type_name){ "samples", "count" });
	return lives;
}

int64_t lives_pid_of(const struct profile *profile, const struct profile_sample *sample)
{
	for (size_t i = 0; i < sample->nr_labels; i++)
		if (strcmp(profile_string(profile, sample->labels[i].key), PROFILE_LABEL_PID) == 0)
			return sample->labels[i].num;
	return 0;
}

void lives_guess(struct profile *profile)
{
	static const char *const of_samples[] = { PROFILE_LABEL_THREAD, PROFILE_LABEL_WAIT,
						  PROFILE_LABEL_SPAN, PROFILE_LABEL_TRACE, NULL };

	if (profile->lives || !profile->types.len ||
	    (profile->duration_ns > LONGEST_GUESS_NS && profile_nr_samples(profile)))
		return;

	AUTO(profile) struct profile *lives = lives_new();
	AUTO(copier) struct copier c = {};
	AUTO(map) struct map label_sets = {}; /* by pid, plus one */

	copier_init(&c, profile, lives, &(struct copier_edits){ of_samples }, 0);
	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		uint64_t pid = (uint64_t)lives_pid_of(profile, &sample);
		int64_t values[NR_LIFE_TYPES] = { [LIFE_SAMPLES] = sample.values[0] };

		if (!pid)
			return;
		if (!map_get_num(&label_sets, pid)) {
			map_put_num(&label_sets, pid, copier_copy_labels(&c, &sample) + 1);
			values[LIFE_NS] = (int64_t)profile->duration_ns;
		}
		profile_add_row(lives, NULL, 0, (uint32_t)map_get_num(&label_sets, pid) - 1,
				values);
	}
	profile->lives = TAKE(lives);
}

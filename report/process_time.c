#include "report/process_time.h"

#include "base/alloc.h"
#include "profile/lives.h"
#include "profile/merger.h"

/* Of the mean rate of samples. Whether such a process is sampled at all is a matter of chance. */
#define IDLE_SHARE 0.05

/* A label such as thread_name is on samples alone. Returns whether any sample matches. */
static bool find_matching_pids(const struct selection *selection, const struct labels *common,
			       const struct profile *profile, struct map *pids)
{
	AUTO(free)
	bool *is_judged = xcalloc(interner_count(&profile->label_sets) + 1, sizeof(bool));

	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		if (!is_judged[sample.label_set] &&
		    selection_matches(selection, common, profile, &sample))
			map_put_num(pids, (uint64_t)lives_pid_of(profile, &sample), true);
		is_judged[sample.label_set] = true;
	}
	return pids->len;
}

void process_time_add(struct process_time *time, const struct selection *selection,
		      const struct labels *common, const struct profile *profile)
{
	const struct profile *lives = profile->lives;
	AUTO(map) struct map pids = {};
	bool has_match = find_matching_pids(selection, common, profile, &pids), has_life = false;

	for (size_t i = 0; lives && i < profile_nr_samples(lives); i++) {
		struct profile_sample life = profile_sample(lives, i);
		uint64_t pid = (uint64_t)lives_pid_of(lives, &life);
		uint64_t key = merger_owner_hash(lives, &life, false, 0);

		if (!selection_matches(selection, common, lives, &life) &&
		    !(pid && map_get_num(&pids, pid) &&
		      !selection_can_judge(selection, common, lives, &life)))
			continue;
		if (!map_get_num(&time->numbers, key)) {
			vec_push(&time->lives, (struct process_life){});
			map_put_num(&time->numbers, key, time->lives.len);
		}

		struct process_life *sum = &time->lives.items[map_get_num(&time->numbers, key) - 1];

		sum->alive_ns += (double)life.values[LIFE_NS];
		sum->samples += (double)life.values[LIFE_SAMPLES];
		has_life = true;
	}
	time->is_unknown |= has_match && !has_life;
}

uint64_t process_time_ns(const struct process_time *time)
{
	struct process_life all = {};
	double busy_ns = 0;

	vec_for_each(it, &time->lives) {
		all.alive_ns += it->alive_ns;
		all.samples += it->samples;
	}
	vec_for_each(it, &time->lives)
		if (it->samples * all.alive_ns >= IDLE_SHARE * all.samples * it->alive_ns)
			busy_ns += it->alive_ns;
	return time->is_unknown || busy_ns < 0 || busy_ns >= 0x1p63 ? 0 : (uint64_t)busy_ns;
}

void process_time_fini(struct process_time *time)
{
	map_fini(&time->numbers);
	vec_fini(&time->lives);
}

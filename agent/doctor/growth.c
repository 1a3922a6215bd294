/*
 * Whether the heap profile of a process that grows explains its growth, going by a short capture.
 */
#include "agent/doctor/doctor.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "process/procfs.h"
#include "profile/ranking.h"

#define NOTABLE_GROWTH_BYTES MIB
#define TRIAL_SAMPLE_BYTES (32 * KIB)
#define TRIAL_FAULT_PERIOD 7

uint64_t doctor_anon_bytes(const struct config *config)
{
	uint64_t bytes = 0;

	vec_for_each(pid, &config->pids)
		bytes += (uint64_t)MAX(procfs_status_field(*pid, "RssAnon"), 0) * KIB;
	return bytes;
}

static void name_first_toucher(struct findings *findings, const struct profile *faults)
{
	AUTO(ranking) struct ranking ranking = {};
	char name[160];

	ranking_init(&ranking, faults, 0, (struct frame_view){ FRAMES_AUTO });
	if (ranking.total)
		findings_add(findings, VERDICT_WARNING, "growth",
			     "%d%% of the new pages were first touched in %s; for the stacks, run: "
			     "smolder --oneshot --profile memory --pid PID",
			     (int)(100 * ranking.rows.items[0].self / ranking.total),
			     text_escape(name, sizeof(name), ranking.rows.items[0].frame.name));
}

int doctor_check_growth(struct findings *findings, const struct config *config,
			uint64_t earlier_bytes, struct error *err)
{
	struct config trial = *config;
	AUTO(targets) struct targets targets = {};
	AUTO(recorder) struct recorder *recorder = NULL;
	AUTO(profile_set) struct profile_set set = {};

	if (config->heap_mode == CONFIG_HEAP_OFF ||
	    doctor_anon_bytes(config) < earlier_bytes + NOTABLE_GROWTH_BYTES)
		return 0;
	trial.kinds = PROFILE_KIND_BIT(PROFILE_MEMORY);
	trial.heap_sample_bytes = TRIAL_SAMPLE_BYTES;
	trial.fault_period = TRIAL_FAULT_PERIOD;
	trial.lines_wait_ns = 0;
	if (trial.heap_mode == CONFIG_HEAP_INJECT)
		trial.heap_mode = CONFIG_HEAP_AUTO;
	if (targets_init(&targets, &trial, err) < 0 ||
	    recorder_new(&trial, &targets, 0, &recorder, err) < 0)
		return error_code(err);
	if (recorder_settle(recorder).number)
		return 0;
	if (recorder_start(recorder, err) < 0)
		return error_code(err);
	doctor_record(recorder, false, &set);

	const struct heap_unexplained *all = &recorder_stats(recorder)->heap.unexplained;

	for (size_t i = 0; i < MIN(all->count, HEAP_MAX_NAMED); i++) {
		AUTO(free) char *text = heap_growth_text(&all->largest[i]);

		findings_add(findings, VERDICT_WARNING, "growth", "%s", text);
	}
	if (!all->count)
		findings_add(findings, VERDICT_OK, "growth",
			     "a short heap profile left none of note unexplained");
	else if (set.of[PROFILE_FAULTS])
		name_first_toucher(findings, set.of[PROFILE_FAULTS]);
	return 0;
}

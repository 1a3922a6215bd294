#include "store/coarsen.h"

#include "base/log.h"
#include "profile/lives.h"
#include "profile/merger.h"
#include "profile/thin.h"
#include "profile/transform.h"

#define MAX_MERGES 2 /* for each new window */
#define MAX_RUN 6
/* Past the first two windows. Merging takes some thirty times as much memory. */
#define MAX_RUN_BYTES ((size_t)512 << 10)
/* A window may be this fraction of the time that is kept, and still leave in good time. */
#define AGE_LIMIT_PARTS 8
#define GAP_PARTS 20
/* Past this many, the lives of processes that differ only in their pid are added up. */
#define MAX_LIVES 2000

struct run {
	size_t first, count;
	double coarseness; /* its length over its age */
};

static uint64_t end_of(struct store_entry entry)
{
	return entry.time_ns + entry.duration_ns;
}

/* The longest run from @first that is no longer than half its age, and has no gap to speak of. */
static struct run run_from(const struct store *store, size_t first, uint64_t now_ns)
{
	uint64_t start_ns = store_entry(store, first).time_ns, end_ns = start_ns, bytes = 0;
	struct run run = { first };

	for (size_t i = first; i < store_count(store) && run.count < MAX_RUN; i++, run.count++) {
		struct store_entry entry = store_entry(store, i);
		uint64_t span_ns = end_of(entry) - start_ns;

		bytes += entry.size;
		if (!store_may_merge(store, i) || entry.time_ns < end_ns ||
		    end_of(entry) >= now_ns || entry.time_ns - end_ns > span_ns / GAP_PARTS ||
		    span_ns > (now_ns - end_of(entry)) / 2 ||
		    span_ns > store_get_limits(store).age_ns / AGE_LIMIT_PARTS ||
		    (run.count >= 2 && bytes > MAX_RUN_BYTES) || !stored_window_has_room(bytes))
			break;
		end_ns = end_of(entry);
		run.coarseness = (double)span_ns / (double)(now_ns - end_ns);
	}
	return run;
}

/* So detail falls away evenly with age. */
static struct run choose_run(const struct store *store)
{
	uint64_t now_ns = end_of(store_entry(store, store_count(store) - 1));
	struct run best = {};

	for (size_t i = 0; i < store_count(store); i++) {
		struct run run = run_from(store, i, now_ns);

		if (run.count >= 2 &&
		    (!best.count || run.coarseness / (double)(run.count - 1) <
					    best.coarseness / (double)(best.count - 1)))
			best = run;
	}
	return best;
}

struct mergers {
	struct merger *of[NR_PROFILE_KINDS], *lives[NR_PROFILE_KINDS];
	bool lacks_lives[NR_PROFILE_KINDS];
};

static void cleanup_mergers(struct mergers *mergers)
{
	for (size_t kind = 0; kind < NR_PROFILE_KINDS; kind++) {
		merger_free(mergers->of[kind]);
		merger_free(mergers->lives[kind]);
	}
}

static int add_lives(struct mergers *mergers, struct profile *profile, const struct labels *labels,
		     struct error *err)
{
	struct merger **merger = &mergers->lives[profile->kind];

	lives_guess(profile);
	mergers->lacks_lives[profile->kind] |= !profile->lives;
	if (!profile->lives)
		return 0;
	*merger = *merger ?: merger_new();
	return merger_add(*merger, &(struct merger_input){ profile->lives, { .added = labels } },
			  err);
}

static struct profile *finish_lives(struct merger *merger)
{
	AUTO(profile) struct profile *all = merger_finish(merger);

	if (profile_nr_samples(all) <= MAX_LIVES)
		return TAKE(all);
	return profile_drop_labels(all, (const char *const[]){ PROFILE_LABEL_PID, NULL });
}

static int add_window(struct store *store, uint64_t id, struct mergers *mergers, struct error *err)
{
	AUTO(stored_window) struct stored_window window = {};

	if (store_load(store, id, &window, err) < 0)
		return error_code(err);
	vec_for_each(profile, &window.profiles) {
		enum profile_kind kind = (*profile)->kind;
		/* The settings may have changed in between, so their labels go on the samples. */
		const struct merger_input input = { *profile,
						    { .added = &window.labels },
						    .is_window = true };

		if (kind == PROFILE_OTHER)
			return error_msg(err, -ENOTSUP,
					 "it has a kind of profile that we do not know");
		mergers->of[kind] = mergers->of[kind] ?: merger_new();
		if (merger_add(mergers->of[kind], &input, err) < 0 ||
		    add_lives(mergers, *profile, &window.labels, err) < 0)
			return error_code(err);
	}
	return 0;
}

static struct profile *finish(struct merger *merger)
{
	static const char *const endless[] = { PROFILE_LABEL_PID,	  PROFILE_LABEL_THREAD,
					       PROFILE_LABEL_SPAN,	  PROFILE_LABEL_TRACE,
					       PROFILE_LABEL_WAKER_STACK, NULL };
	AUTO(profile) struct profile *whole = merger_finish(merger);

	if (profile_nr_samples(whole) <= COARSEN_MAX_SAMPLES)
		return TAKE(whole);
	return profile_thin(whole, COARSEN_MAX_SAMPLES, endless);
}

static int merge_run(struct store *store, struct run run, struct error *err)
{
	AUTO(mergers) struct mergers mergers = {};
	AUTO(stored_window) struct stored_window merged = { store_entry(store, run.first).time_ns };

	merged.duration_ns = end_of(store_entry(store, run.first + run.count - 1)) - merged.time_ns;
	for (size_t i = run.first; i < run.first + run.count; i++) {
		if (add_window(store, store_entry(store, i).id, &mergers, err) < 0) {
			if (err->code != -ENOMEM)
				store_never_merge(store, i);
			return error_code(err);
		}
	}
	for (size_t kind = 0; kind < NR_PROFILE_KINDS; kind++) {
		if (!mergers.of[kind])
			continue;

		struct profile *profile = finish(mergers.of[kind]);

		if (!mergers.lacks_lives[kind])
			profile->lives = finish_lives(mergers.lives[kind]);
		profile->time_ns = merged.time_ns;
		profile->duration_ns = merged.duration_ns;
		vec_push(&merged.profiles, profile);
	}
	return store_replace(store, run.first, run.count, &merged, err);
}

void coarsen_store(struct store *store)
{
	struct error err;

	for (int i = 0; i < MAX_MERGES; i++) {
		struct store_stats stats = store_get_stats(store);

		if (stats.degraded || stats.bytes <= store_get_limits(store).bytes / 4 * 3)
			return;

		struct run run = choose_run(store);
		int code = run.count ? merge_run(store, run, &err) : -EWOULDBLOCK;

		if (code < 0 && code != -EWOULDBLOCK)
			log_warn("older windows were not merged: %s", err.text);
		if (code < 0)
			return;
	}
}

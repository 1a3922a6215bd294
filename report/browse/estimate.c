#include "report/browse/estimate.h"

#include <math.h>

#include "base/alloc.h"
#include "base/units.h"
#include "report/load.h"
#include "report/waits.h"

/* Of window files, for a page. Reading them and drawing their stacks takes about a second. */
#define BUDGET_BYTES (4 * MIB)
/* However large they are, fewer windows than this would say little. */
#define LEAST_WINDOWS 8
#define HALVINGS 60

struct candidate {
	struct store_entry entry;
	double weight;
	bool is_in_range;
	bool is_last; /* to have one of the services, and so that service's latest snapshot */
};

struct candidates {
	struct candidate *items;
	size_t len, cap;
};

static void cleanup_candidates(struct candidates *candidates)
{
	vec_fini(candidates);
}

/* An address has whole seconds, so a window that only touches the range is not meant. */
static bool is_mostly_in(struct store_entry entry, struct time_range range)
{
	uint64_t start_ns = MAX(entry.time_ns, range.since_ns);
	uint64_t end_ns = MIN(entry.time_ns + entry.duration_ns, range.until_ns);

	return start_ns < end_ns &&
	       end_ns - start_ns >= MIN(entry.duration_ns, range.until_ns - range.since_ns) / 2;
}

static void list_candidates(const struct visit *visit, enum side side, struct candidates *out)
{
	const struct visit_address *address = &visit->address;
	/* The digests leave idle waits out. */
	bool goes_by_time = address->with_idle && address->measure == DIGEST_WAITS;

	vec_for_each(window, &visit->trends.windows)
		vec_push(out,
			 (struct candidate){ window->entry,
					     goes_by_time ? (double)window->entry.duration_ns : 0,
					     is_mostly_in(window->entry, address->ranges[side]) });
	vec_for_each(trend, &visit->trends.all) {
		struct candidate *last = NULL;

		for (size_t i = 0; out->len && visit_shows(visit, trend) && i < trend->points.len;
		     i++) {
			struct candidate *it = &out->items[trend->points.items[i].window];

			it->weight += goes_by_time ? 0 : trend->points.items[i].total;
			last = it->is_in_range ? it : last;
		}
		if (last)
			last->is_last = true;
	}
}

/* The chance of a window is its weight times the result, up to 1. */
static double find_density(const struct candidates *candidates, double budget)
{
	double low = -HALVINGS, high = 0;

	for (int i = 0; i < HALVINGS; i++) {
		double middle = (low + high) / 2, density = exp2(middle), bytes = 0, count = 0;

		vec_for_each(it, candidates) {
			double chance = it->is_in_range ? fmin(it->weight * density, 1) : 0;

			bytes += chance * (double)it->entry.size;
			count += chance;
		}
		*(bytes > budget && count > LEAST_WINDOWS ? &high : &low) = middle;
	}
	return exp2(high);
}

/* Evenly through time, which has less noise than a toss for each window. */
static void pick_flows(const struct candidates *candidates, double budget, struct load_picks *picks)
{
	double density = find_density(candidates, budget), credit = 0.5, whole = 0, estimated = 0;

	vec_for_each(it, candidates) {
		double chance = it->is_in_range ? fmin(it->weight * density, 1) : 0;

		credit += chance;
		whole += chance ? it->weight : 0;
		if (credit < 1)
			continue;
		credit--;
		estimated += it->weight / chance;
		vec_push(picks, (struct load_pick){ it->entry.id, 1 / chance });
	}
	vec_for_each(pick, picks)
		pick->scale *= whole / estimated;
}

int estimate_load(const struct visit *visit, enum side side, struct dataset *out,
		  struct estimate *estimate, struct error *err)
{
	const struct visit_address *address = &visit->address;
	AUTO(candidates) struct candidates candidates = {};
	AUTO(selection) struct selection selection = { .until_ns = UINT64_MAX };
	AUTO(load_picks) struct load_picks picks = {};
	bool is_snapshot = address->measure == DIGEST_IN_USE;
	uint64_t covered_ns = 0;
	size_t nr_needed = 0;

	list_candidates(visit, side, &candidates);
	vec_for_each(it, &candidates) {
		bool is_needed = it->is_in_range && (is_snapshot ? it->is_last : it->weight > 0);

		covered_ns += it->is_in_range ? it->entry.duration_ns : 0;
		nr_needed += is_needed;
		if (is_needed && (is_snapshot || address->is_exact))
			vec_push(&picks, (struct load_pick){ it->entry.id, 1 });
	}
	if (!nr_needed)
		return error_msg(err, -ENOENT,
				 "there are no samples of %s in that range; choose "
				 "another range, service or type",
				 digest_measures[address->measure].type);
	if (!picks.len)
		pick_flows(&candidates,
			   (double)BUDGET_BYTES / (address->tab == TAB_COMPARE ? 2 : 1), &picks);
	estimate->nr_read += picks.len;
	estimate->nr_windows += nr_needed;
	strings_add(&selection.paths, visit->state_dir);
	if (address->service)
		selection_require(&selection, PROFILE_LABEL_SERVICE, address->service);
	if (load_dataset(&selection,
			 &(struct load_options){ digest_measures[address->measure].type,
						 .picks = &picks },
			 out, err) < 0)
		return error_code(err);
	out->covered_ns = covered_ns;
	/* The windows were chosen for one type, and may give the others wrongly. */
	vec_for_each(profile, &out->profiles)
		profile_keep_types(*profile, is_snapshot ? 2 : 0,
				   MIN((*profile)->types.len - (is_snapshot ? 2 : 0), 2));
	if (!address->with_idle)
		waits_drop_idle(out);
	return 0;
}

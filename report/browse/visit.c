#include "report/browse/visit.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/url.h"
#include "report/flame/text.h"

#define USUAL_RANGE_NS (3600 * NS_PER_SEC)

const struct visit_tab_info visit_tabs[NR_TABS] = {
	[TAB_GRAPH] = { "/", "Flame graph" },
	[TAB_COMPARE] = { "/compare", "Compare" },
	[TAB_CHANGES] = { "/changes", "Changes" },
	[TAB_INCIDENTS] = { "/incidents", "Incidents" },
};

static const char *const range_keys[NR_SIDES][2] = {
	[BEFORE] = { "base_since", "base_until" },
	[AFTER] = { "since", "until" },
};

static char *parameter(const struct browse_request *request, const char *name)
{
	const char *value = request->parameter(request->ctx, name);

	return value && *value ? (char *)value : NULL;
}

static int read_range(const struct browse_request *request, enum side side, uint64_t now_ns,
		      struct time_range *range, struct error *err)
{
	const struct query query = { .since = parameter(request, range_keys[side][0]),
				     .until = parameter(request, range_keys[side][1]) };
	AUTO(selection) struct selection selection = {};

	if (selection_init(&selection, &query, 0, now_ns, err) < 0)
		return error_code(err);
	if (selection_has_range(&selection))
		*range = (struct time_range){ selection.since_ns, selection.until_ns };
	return 0;
}

/* Cuts the range down to the time that has windows, if any of it has. */
static void fit(struct time_range *range, const struct trends *trends)
{
	struct store_entry last = trends->windows.items[trends->windows.len - 1].entry;
	struct time_range fitted = { MAX(range->since_ns, trends->windows.items->entry.time_ns),
				     MIN(range->until_ns, last.time_ns + last.duration_ns) };

	if (fitted.since_ns < fitted.until_ns)
		*range = fitted;
}

static int load(struct visit *visit, struct time_range range, struct error *err)
{
	AUTO(selection) struct selection selection = { {}, range.since_ns, range.until_ns };

	trends_fini(&visit->trends);
	strings_add(&selection.paths, visit->state_dir);
	return trends_load(&selection, visit->address.tab == TAB_CHANGES, &visit->trends, err);
}

/* Without a baseline, a comparison is of the second half of the range with the first. */
static int load_ranges(struct visit *visit, uint64_t now_ns, struct error *err)
{
	struct time_range *after = &visit->address.ranges[AFTER];
	struct time_range *before = &visit->address.ranges[BEFORE];
	bool is_usual = !after->until_ns;

	if (is_usual)
		*after = (struct time_range){
			visit->address.tab < TAB_CHANGES ? now_ns - USUAL_RANGE_NS : 0, UINT64_MAX
		};

	struct time_range both = *after;

	if (before->until_ns)
		both = (struct time_range){ MIN(before->since_ns, after->since_ns),
					    MAX(before->until_ns, after->until_ns) };

	int code = load(visit, both, err);

	/* The store may be a copy, or its daemon long stopped. */
	if (code == -ENOENT && is_usual) {
		after->since_ns = 0;
		code = load(visit, *after, err);
	}
	if (code < 0)
		return code;
	fit(after, &visit->trends);
	fit(before, &visit->trends);
	if (visit->address.tab == TAB_COMPARE && !before->until_ns) {
		*before = (struct time_range){ after->since_ns,
					       after->since_ns / 2 + after->until_ns / 2 };
		after->since_ns = before->until_ns;
	}
	return 0;
}

int visit_init(struct visit *visit, enum visit_tab tab, const struct browse_request *request,
	       struct error *err)
{
	struct visit_address *address = &visit->address;
	const char *type = parameter(request, "type");
	enum digest_measure measure = digest_find_measure(type ?: "cpu");
	uint64_t now_ns = clock_unix_ns();

	*visit = (struct visit){ request->state_dir,
				 { tab, parameter(request, "service"),
				   .is_exact = parameter(request, "exact"),
				   .with_idle = parameter(request, "idle") } };
	if (measure == NR_DIGEST_MEASURES)
		return error_msg(err, -EINVAL, "there is no type '%.80s'; choose one from the list",
				 type);
	address->measure = measure;
	if (read_range(request, AFTER, now_ns, &address->ranges[AFTER], err) < 0 ||
	    (tab == TAB_COMPARE &&
	     read_range(request, BEFORE, now_ns, &address->ranges[BEFORE], err) < 0))
		return -EINVAL;
	if (tab == TAB_INCIDENTS)
		return 0;
	if (load_ranges(visit, now_ns, err) < 0)
		return error_code(err);

	unsigned int measures = visit->trends.windows.items[visit->trends.windows.len - 1].measures;

	if (!type && measures && __builtin_ctz(measures) < NR_DIGEST_MEASURES)
		address->measure = (enum digest_measure)__builtin_ctz(measures);
	return 0;
}

void visit_fini(struct visit *visit)
{
	trends_fini(&visit->trends);
	free(TAKE(visit->notice));
}

bool visit_shows(const struct visit *visit, const struct trend *trend)
{
	return trend->measure == visit->address.measure &&
	       (!visit->address.service || strcmp(trend->service, visit->address.service) == 0);
}

void visit_put_address(const struct visit_address *address, struct bytes *out)
{
	AUTO(free) char *service = address->service ? url_percent_encode(address->service) : NULL;

	flame_printf(out, "%s?type=%s%s%s", visit_tabs[address->tab].path,
		     digest_measures[address->measure].type, service ? "&amp;service=" : "",
		     service ?: "");
	for (enum side side = address->tab == TAB_COMPARE ? BEFORE : AFTER; side < NR_SIDES;
	     side++) {
		struct time_range range = address->ranges[side];

		if (range.until_ns && range.since_ns)
			flame_printf(out, "&amp;%s=%" PRIu64, range_keys[side][0],
				     (range.since_ns + NS_PER_SEC / 2) / NS_PER_SEC);
		if (range.until_ns && range.until_ns != UINT64_MAX)
			flame_printf(out, "&amp;%s=%" PRIu64, range_keys[side][1],
				     (range.until_ns + NS_PER_SEC / 2) / NS_PER_SEC);
	}
	flame_printf(out, "%s%s", address->is_exact ? "&amp;exact=1" : "",
		     address->with_idle ? "&amp;idle=1" : "");
}

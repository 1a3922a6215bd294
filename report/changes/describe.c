#include "report/changes/describe.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "report/units.h"

static const struct {
	const char *key;
	const char *of_time, *of_memory;
	bool blames_function;
} causes[NR_CHANGE_CAUSES] = {
	[CHANGE_STARTED] = { "started", "started, or woke up", "began from nothing" },
	[CHANGE_STOPPED] = { "stopped", "stopped, or went idle", "fell to nothing" },
	[CHANGE_MORE_TRAFFIC] = { "more_traffic", "more traffic: everything rose alike" },
	[CHANGE_LESS_TRAFFIC] = { "less_traffic", "less traffic: everything fell alike" },
	[CHANGE_FUNCTION_ROSE] = { "function_rose", "slower code", "more from one function", true },
	[CHANGE_FUNCTION_FELL] = { "function_fell", "faster code", "less from one function", true },
	[CHANGE_ROSE] = { "rose", "more traffic or slower code", "more from its main function",
			  true },
	[CHANGE_FELL] = { "fell", "less traffic or faster code", "less from its main function",
			  true },
	[CHANGE_GROWING] = { "growing", "growing steadily", NULL, true },
};

static struct readable level_of(const struct change *change, enum side side)
{
	const struct digest_measure_info *info = &digest_measures[change->measure];

	return change->measure == DIGEST_IN_USE ?
		       units_value(change->level[side], info->unit) :
		       units_rate(change->level[side], info->type, info->unit);
}

char *change_describe_shift(const struct change *change)
{
	double before = change->level[BEFORE], after = change->level[AFTER];
	char percent[32] = "";

	if (before > 0 && after > 0)
		snprintf(percent, sizeof(percent), " (%+.0f%%)", 100 * (after / before - 1));
	return xasprintf("%s %s -> %s%s", digest_measures[change->measure].type,
			 level_of(change, BEFORE).text, level_of(change, AFTER).text, percent);
}

char *change_describe_cause(const struct change *change)
{
	bool is_time = strcmp(digest_measures[change->measure].unit, "nanoseconds") == 0;
	const char *words =
		(is_time ? NULL : causes[change->cause].of_memory) ?: causes[change->cause].of_time;

	if (!*change->function)
		return xstrdup(words);
	if (!causes[change->cause].blames_function)
		return xasprintf("%s, led by %.200s", words, change->function);
	return xasprintf("%s: %.200s, %.0f%% -> %.0f%% of the total", words, change->function,
			 100 * change->share[BEFORE], 100 * change->share[AFTER]);
}

char *change_describe_versions(const struct change *change)
{
	const char *before = change->version[BEFORE], *after = change->version[AFTER];

	if ((!*before && !*after) || change->cause == CHANGE_STARTED ||
	    change->cause == CHANGE_STOPPED)
		return xstrdup(*before ? before : after);
	if (strcmp(before, after) == 0)
		return xasprintf("%s (no change)", before);
	return xasprintf("%s -> %s", *before ? before : "(none)", *after ? after : "(none)");
}

static json_t *side_to_json(const struct change *change, enum side side)
{
	json_t *object = json_object();

	sheet_set_number(object, "start",
			 (double)(side == BEFORE ? change->since_ns : change->time_ns) /
				 NS_PER_SEC);
	sheet_set_number(object, "end",
			 (double)(side == BEFORE ? change->time_ns : change->until_ns) /
				 NS_PER_SEC);
	sheet_set_number(object, "value", change->level[side]);
	sheet_set_number(object, "function_share", change->share[side]);
	if (*change->version[side])
		json_object_set_new(object, PROFILE_LABEL_VERSION,
				    json_string(change->version[side]));
	return object;
}

json_t *change_to_json(const struct change *change)
{
	json_t *object =
		json_pack("{ss ss ss ss ss so so}", PROFILE_LABEL_SERVICE, change->service, "type",
			  digest_measures[change->measure].type, "unit",
			  digest_measures[change->measure].unit, "cause", causes[change->cause].key,
			  "function", change->function, "before", side_to_json(change, BEFORE),
			  "after", side_to_json(change, AFTER));

	sheet_set_number(object, "time", (double)change->time_ns / NS_PER_SEC);
	return object;
}

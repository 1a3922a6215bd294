#include "agent/commands/changes.h"

#include <inttypes.h>

#include "agent/commands/default_store.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "report/changes/describe.h"
#include "report/units.h"

static int choose_measures(const char *type, unsigned int *measures, struct error *err)
{
	*measures = CHANGES_USUAL_MEASURES;
	if (!type)
		return 0;
	if (digest_find_measure(type) == NR_DIGEST_MEASURES)
		return error_msg(err, -EINVAL,
				 "--type: changes in '%.80s' are not followed; choose from cpu, "
				 "alloc_space, inuse_space, memory, offcpu, faults",
				 type);
	*measures = 1U << digest_find_measure(type) |
		    (strcmp(type, "memory") == 0 ? 1U << DIGEST_IN_USE : 0);
	return 0;
}

static void print_change(const struct change *change)
{
	AUTO(free) char *shift = change_describe_shift(change);
	AUTO(free) char *cause = change_describe_cause(change);
	AUTO(free) char *versions = change_describe_versions(change);
	char shown[1024];

	printf("\n%s  %s: %s\n", units_time(change->time_ns).text,
	       text_escape(shown, sizeof(shown), change->service), shift);
	printf("    %s\n", text_escape(shown, sizeof(shown), cause));
	if (*versions)
		printf("    " PROFILE_LABEL_VERSION " %s\n",
		       text_escape(shown, sizeof(shown), versions));
}

static size_t count_services(const struct trends *trends)
{
	AUTO(interner) struct interner names = {};

	vec_for_each(trend, &trends->all)
		interner_add_str(&names, trend->service);
	return interner_count(&names);
}

static void print_changes(const struct query *query, const struct trends *trends,
			  const struct changes *changes)
{
	AUTO(sheet) struct sheet sheet = { json_object(), .is_for_people = !query->json };
	struct store_entry last = trends->windows.items[trends->windows.len - 1].entry;
	uint64_t start_ns = trends->windows.items->entry.time_ns;
	uint64_t end_ns = last.time_ns + last.duration_ns;
	size_t first = query->limit ? changes->len - MIN(changes->len, query->limit) : 0;
	size_t nr_services = count_services(trends);

	sheet_set_number(sheet.root, "start", (double)start_ns / NS_PER_SEC);
	sheet_set_number(sheet.root, "end", (double)end_ns / NS_PER_SEC);
	sheet_set_number(sheet.root, "windows", (double)trends->windows.len);
	json_object_set_new(sheet.root, "changes", json_array());
	sheet_say(&sheet, "%zu change%s in %zu service%s, over %zu windows from %s to %s",
		  changes->len, changes->len == 1 ? "" : "s", nr_services,
		  nr_services == 1 ? "" : "s", trends->windows.len, units_time(start_ns).text,
		  units_time(end_ns).text);
	if (first)
		sheet_say(&sheet, "These are the last %zu; --limit 0 shows all.",
			  changes->len - first);
	for (size_t i = first; i < changes->len; i++)
		json_array_append_new(json_object_get(sheet.root, "changes"),
				      change_to_json(&changes->items[i]));
	sheet_print(&sheet, stdout);
	for (size_t i = first; i < changes->len && !query->json; i++)
		print_change(&changes->items[i]);
}

int changes_run(const struct query *query, struct error *err)
{
	AUTO(selection) struct selection selection = {};
	AUTO(trends) struct trends trends = {};
	AUTO(changes) struct changes changes = {};
	unsigned int measures;

	if (choose_measures(query->type, &measures, err) < 0 ||
	    selection_init(&selection, query, 0, clock_unix_ns(), err) < 0 ||
	    (!selection.paths.len && default_store_add(query, &selection.paths, err) < 0) ||
	    trends_load(&selection, true, &trends, err) < 0)
		return error_code(err);
	if (!trends.all.len && selection.tests.len)
		return error_msg(
			err, -ENOENT,
			"no sample has those labels; without them, smolder report --by %.80s "
			"lists its values",
			selection.tests.items->key);
	changes_find(&trends, measures, &changes);
	print_changes(query, &trends, &changes);
	return 0;
}

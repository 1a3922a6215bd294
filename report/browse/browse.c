#include "report/browse/browse.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "report/browse/controls.h"
#include "report/browse/estimate.h"
#include "report/changes/describe.h"
#include "report/diff/diff.h"
#include "report/flame/flame.h"
#include "report/flame/text.h"
#include "report/incidents.h"
#include "report/load.h"
#include "report/units.h"

#define MAX_CHARS 400
#define INCIDENT_PREFIX "/incidents/"

static const char *title_of(const struct visit *visit)
{
	return visit->address.service ?: "All services";
}

static void note_estimate(struct visit *visit, struct estimate estimate)
{
	if (estimate.nr_read < estimate.nr_windows)
		visit->notice =
			xasprintf("The total is exact. Its parts are estimated from %zu of the "
				  "%zu windows, and small ones may be far off.",
				  estimate.nr_read, estimate.nr_windows);
}

static int draw_graph(struct visit *visit, struct bytes *page, struct error *err)
{
	AUTO(dataset) struct dataset dataset = {};
	struct estimate estimate = {};
	struct measure measure;

	if (estimate_load(visit, AFTER, &dataset, &estimate, err) < 0 ||
	    dataset_find(&dataset, digest_measures[visit->address.measure].type, &measure, err) < 0)
		return error_code(err);
	note_estimate(visit, estimate);
	flame_page(&dataset, measure, title_of(visit), page);
	return 0;
}

struct sides {
	struct dataset of[NR_SIDES];
};

static void cleanup_sides(struct sides *sides)
{
	dataset_fini(&sides->of[BEFORE]);
	dataset_fini(&sides->of[AFTER]);
}

static int draw_comparison(struct visit *visit, struct bytes *page, struct error *err)
{
	const struct digest_measure_info *info = &digest_measures[visit->address.measure];
	const struct query query = { .type = (char *)info->type,
				     .normalize = visit->address.measure != DIGEST_IN_USE };
	AUTO(sides) struct sides sides = {};
	AUTO(diff) struct diff diff = {};
	AUTO(free)
	char *title =
		xasprintf("%s%s", title_of(visit),
			  query.normalize ? ", with Before scaled to the length of After" : "");
	struct estimate estimate = {};

	for (enum side side = BEFORE; side < NR_SIDES; side++)
		if (estimate_load(visit, side, &sides.of[side], &estimate, err) < 0)
			return error_wrap(err, "%s", side == BEFORE ? "Before" : "After");

	const struct profile *before = *sides.of[BEFORE].profiles.items;
	const struct profile *after = *sides.of[AFTER].profiles.items;

	if (before->time_ns == after->time_ns && before->duration_ns == after->duration_ns)
		return load_refuse_shared(before->time_ns, before->duration_ns, err);
	if (diff_init(&diff, sides.of, &query, FRAMES_AUTO, err) < 0)
		return error_code(err);
	note_estimate(visit, estimate);
	diff_restack_whole(&diff);
	flame_page_of_diff(&diff.stacks,
			   &(struct flame_caption){ title, info->type, info->unit, true }, page);
	return 0;
}

static void put_cell(const char *text, struct bytes *out)
{
	flame_printf(out, "<td>");
	flame_put_xml(out, text, MAX_CHARS);
	flame_printf(out, "</td>");
}

static void put_change(const struct change *change, struct bytes *out)
{
	AUTO(free) char *shift = change_describe_shift(change);
	AUTO(free) char *cause = change_describe_cause(change);
	AUTO(free) char *versions = change_describe_versions(change);
	struct visit_address to = { TAB_COMPARE,
				    change->service,
				    change->measure,
				    { { change->since_ns, change->time_ns },
				      { change->time_ns, change->until_ns } } };

	/* One side has no samples to compare. */
	if (change->cause == CHANGE_STARTED || change->cause == CHANGE_STOPPED) {
		to.tab = TAB_GRAPH;
		to.ranges[AFTER].since_ns = change->since_ns;
	}
	flame_printf(out, "<tr><td>");
	controls_put_link(&to, units_time(change->time_ns).text, out);
	flame_printf(out, "</td>");
	put_cell(change->service, out);
	put_cell(shift, out);
	put_cell(cause, out);
	put_cell(versions, out);
	flame_printf(out, "</tr>");
}

static void put_list(const char *headings, const struct bytes *rows, const char *when_empty,
		     struct bytes *page)
{
	AUTO(bytes) struct bytes body = {};

	flame_printf(&body, "<div class=\"prose\">");
	if (rows->len)
		flame_printf(&body, "<table><thead><tr>%s</tr></thead><tbody>%.*s</tbody></table>",
			     headings, (int)rows->len, (const char *)rows->items);
	else
		flame_put_xml(&body, when_empty, MAX_CHARS);
	flame_printf(&body, "</div>");
	flame_page_without_graph("smolder", page);
	flame_page_prepend(page, &body);
}

static int list_changes(struct visit *visit, struct bytes *page, struct error *err)
{
	AUTO(changes) struct changes changes = {};
	AUTO(bytes) struct bytes rows = {};
	const char *service = visit->address.service;

	changes_find(&visit->trends, CHANGES_USUAL_MEASURES | 1U << visit->address.measure,
		     &changes);
	for (size_t i = changes.len; i-- > 0;)
		if (!service || strcmp(service, changes.items[i].service) == 0)
			put_change(&changes.items[i], &rows);
	put_list("<th>Time</th><th>Service</th><th>Shift</th><th>Explanation</th><th>Version</th>",
		 &rows, "Nothing shifted in this range.", page);
	return 0;
}

static int list_incidents(struct visit *visit, struct bytes *page, struct error *err)
{
	AUTO(incidents) struct incidents incidents = {};
	AUTO(bytes) struct bytes rows = {};

	if (incidents_list(visit->state_dir, &incidents, err) < 0)
		return error_code(err);
	for (size_t i = incidents.len; i-- > 0;) {
		const struct incident *it = &incidents.items[i];
		AUTO(free) char *function = incident_describe_function(it);

		flame_printf(&rows,
			     "<tr><td><a href=\"" INCIDENT_PREFIX "%" PRIu64 "\">%s</a></td>",
			     it->id, units_time(it->time_ns).text);
		put_cell(incident_service(it), &rows);
		put_cell(incident_cause_text(it), &rows);
		put_cell(function, &rows);
		put_cell(units_value((double)it->count, "count").text, &rows);
		flame_printf(&rows, "</tr>");
	}
	put_list("<th>Time</th><th>Service</th><th>Cause</th><th>Function</th><th>Times</th>",
		 &rows, "No profiled process has crashed or been killed for memory.", page);
	return 0;
}

static int show_incident(const struct visit *visit, const char *path, struct bytes *page,
			 struct error *err)
{
	AUTO(incidents) struct incidents incidents = {};

	if (incidents_list(visit->state_dir, &incidents, err) < 0)
		return error_code(err);
	vec_for_each(it, &incidents) {
		AUTO(free) char *own = xasprintf(INCIDENT_PREFIX "%" PRIu64, it->id);

		if (strcmp(own, path) == 0) {
			incident_page(visit->state_dir, it, page);
			return 0;
		}
	}
	return error_msg(err, -ENOENT, "there is no such incident; older ones are removed");
}

static int draw(struct visit *visit, const struct browse_request *request, struct bytes *page,
		struct error *err)
{
	static int (*const drawers[NR_TABS])(struct visit *, struct bytes *, struct error *) = {
		[TAB_GRAPH] = draw_graph,
		[TAB_COMPARE] = draw_comparison,
		[TAB_CHANGES] = list_changes,
		[TAB_INCIDENTS] = list_incidents,
	};

	for (enum visit_tab tab = 0; tab < NR_TABS; tab++)
		if (strcmp(request->path, visit_tabs[tab].path) == 0)
			return visit_init(visit, tab, request, err) ?:
								      drawers[tab](visit, page, err);
	*visit = (struct visit){ request->state_dir, { TAB_INCIDENTS } };
	if (text_starts_with(request->path, INCIDENT_PREFIX))
		return show_incident(visit, request->path, page, err);
	return error_msg(err, -ENOENT, "there is no such page; choose one above");
}

int browse_answer(const struct browse_request *request, struct bytes *page)
{
	AUTO(visit) struct visit visit = {};
	AUTO(bytes) struct bytes controls = {};
	struct error err;
	int code = draw(&visit, request, page, &err);

	if (code < 0)
		put_list("", &(struct bytes){}, err.text, page);
	controls_put(&visit, &controls);
	flame_page_prepend(page, &controls);
	return !code ? 200 : code == -EINVAL ? 400 : code == -ENOENT ? 404 : 500;
}

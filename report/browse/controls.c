#include "report/browse/controls.h"

#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/url.h"
#include "report/flame/flame.h"
#include "report/flame/text.h"
#include "report/marks.h"
#include "report/units.h"

#define MAX_BARS 144
#define MAX_CHARS 300

struct bar {
	double total, covered; /* in seconds; a snapshot counts for each second of its window */
};

struct service {
	const char *name;
	double total;
};

void controls_put_link(const struct visit_address *address, const char *text, struct bytes *out)
{
	flame_printf(out, "<a href=\"");
	visit_put_address(address, out);
	flame_printf(out, "\">");
	flame_put_xml(out, text, MAX_CHARS);
	flame_printf(out, "</a>");
}

/* From the start of the earlier range to the end of the later. */
static struct time_range span_of(const struct visit_address *address)
{
	struct time_range before = address->ranges[BEFORE], after = address->ranges[AFTER];

	return before.until_ns ? (struct time_range){ MIN(before.since_ns, after.since_ns),
						      MAX(before.until_ns, after.until_ns) } :
				 after;
}

static void put_tabs(const struct visit *visit, struct bytes *out)
{
	flame_printf(out, "<div class=\"tabs\"><b>smolder</b>");
	for (enum visit_tab tab = 0; tab < NR_TABS; tab++) {
		struct visit_address to = { tab, visit->address.service, visit->address.measure };

		if (tab != TAB_INCIDENTS)
			to.ranges[AFTER] = span_of(&visit->address);
		flame_printf(out, "<span%s>",
			     tab == visit->address.tab ? " class=\"current\"" : "");
		controls_put_link(&to, visit_tabs[tab].title, out);
		flame_printf(out, "</span>");
	}
	flame_printf(out, "</div>");
}

static int heaviest_first(const void *a, const void *b)
{
	const struct service *x = a, *y = b;

	return COMPARE(y->total, x->total) ?: strcmp(x->name, y->name);
}

/* Values are written as they go in an address. */
static void put_option(const char *value, const char *text, bool is_chosen, struct bytes *out)
{
	AUTO(free) char *encoded = url_percent_encode(value);

	flame_printf(out, "<option value=\"%s\"%s>", encoded, is_chosen ? " selected" : "");
	flame_put_xml(out, text, MAX_CHARS);
	flame_printf(out, "</option>");
}

static void put_services(const struct visit *visit, struct bytes *out)
{
	const char *chosen = visit->address.service;
	VEC(struct service) services = {};
	bool is_snapshot = visit->address.measure == DIGEST_IN_USE, is_listed = !chosen;
	double whole = 0;

	vec_for_each(trend, &visit->trends.all) {
		struct service service = { trend->service };

		vec_for_each(point, &trend->points)
			service.total = point->total + (is_snapshot ? 0 : service.total);
		if (trend->measure == visit->address.measure && *service.name) {
			vec_push(&services, service);
			whole += service.total;
		}
	}
	vec_sort(&services, heaviest_first);
	flame_printf(out, "<label>Service <select name=\"service\">");
	put_option("", "all", !chosen, out);
	vec_for_each(it, &services) {
		AUTO(free)
		char *text = xasprintf("%.100s (%.0f%%)", it->name, 100 * it->total / (whole ?: 1));
		bool is_chosen = chosen && strcmp(chosen, it->name) == 0;

		put_option(it->name, text, is_chosen, out);
		is_listed |= is_chosen;
	}
	if (!is_listed)
		put_option(chosen, chosen, true, out);
	flame_printf(out, "</select></label>");
	vec_fini(&services);
}

static void put_types(const struct visit *visit, struct bytes *out)
{
	unsigned int measures = 1U << visit->address.measure;

	vec_for_each(window, &visit->trends.windows)
		measures |= window->measures;
	flame_printf(out, "<label>Profile <select name=\"type\">");
	for (enum digest_measure it = 0; it < NR_DIGEST_MEASURES; it++)
		if (measures & 1U << it)
			put_option(digest_measures[it].type, digest_measures[it].type,
				   it == visit->address.measure, out);
	flame_printf(out, "</select></label>");
}

static void put_time(const char *label, const char *name, uint64_t time_ns, struct bytes *out)
{
	flame_printf(out,
		     "<label>%s <input name=\"%s\" value=\"%s\" placeholder=\"10m, or 03:15\" "
		     "spellcheck=\"false\"></label>",
		     label, name,
		     time_ns && time_ns != UINT64_MAX ? units_time(time_ns + NS_PER_SEC / 2).text :
							"");
}

static void put_shortcuts(const struct visit *visit, struct bytes *out)
{
	static const char *const lengths[] = { "5m", "1h", "6h", "24h" };
	struct visit_address to = { visit->address.tab, visit->address.service,
				    visit->address.measure };
	struct time_range span = span_of(&visit->address);
	uint64_t length_ns = span.until_ns - span.since_ns;

	flame_printf(out, "<span>Last");
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		flame_printf(out, " <a href=\"");
		visit_put_address(&to, out);
		flame_printf(out, "&amp;since=%s\">%s</a>", lengths[i], lengths[i]);
	}
	flame_printf(out, "</span>");
	if (visit->trends.windows.len && length_ns < span.since_ns / 2) {
		to.ranges[AFTER] =
			(struct time_range){ span.since_ns - length_ns, span.until_ns + length_ns };
		controls_put_link(&to, "Zoom out", out);
	}
}

static void put_form(const struct visit *visit, struct bytes *out)
{
	const struct time_range *ranges = visit->address.ranges;
	bool compares = visit->address.tab == TAB_COMPARE;

	flame_printf(out, "<form>");
	put_services(visit, out);
	put_types(visit, out);
	if (compares) {
		put_time("Before", "base_since", ranges[BEFORE].since_ns, out);
		put_time("to", "base_until", ranges[BEFORE].until_ns, out);
	}
	put_time(compares ? "After" : "From", "since", ranges[AFTER].since_ns, out);
	put_time("to", "until", ranges[AFTER].until_ns, out);
	flame_printf(out, "<button>Show</button>");
	put_shortcuts(visit, out);
	flame_printf(out, "</form>");
}

/* Divides @value, which is for each second of @entry, among the bars. */
static void spread(struct bar *bars, size_t count, struct time_range span, struct store_entry entry,
		   double value, bool is_cover)
{
	double width = (double)(span.until_ns - span.since_ns) / (double)count;
	double start = (double)(int64_t)(entry.time_ns - span.since_ns);
	double end = start + (double)entry.duration_ns;

	for (size_t i = (size_t)fmax(start / width, 0); i < count && (double)i * width < end; i++) {
		double overlap =
			fmin(end, (double)(i + 1) * width) - fmax(start, (double)i * width);

		*(is_cover ? &bars[i].covered : &bars[i].total) += value * overlap / NS_PER_SEC;
	}
}

static void fill_bars(const struct visit *visit, struct time_range span, struct bar *bars,
		      size_t count)
{
	vec_for_each(window, &visit->trends.windows)
		spread(bars, count, span, window->entry, 1, true);
	vec_for_each(trend, &visit->trends.all) {
		for (size_t i = 0; visit_shows(visit, trend) && i < trend->points.len; i++) {
			const struct trend_point *point = &trend->points.items[i];
			struct store_entry entry = visit->trends.windows.items[point->window].entry;

			spread(bars, count, span, entry,
			       trend->measure == DIGEST_IN_USE ?
				       point->total :
				       point->total * NS_PER_SEC /
					       (double)MAX(entry.duration_ns, 1),
			       false);
		}
	}
}

static void find_marks(const struct visit *visit, struct time_range span, struct time_marks *marks)
{
	AUTO(selection) struct selection selection = { {}, span.since_ns, span.until_ns };

	vec_for_each(trend, &visit->trends.all) {
		AUTO(map) struct map seen = {};

		for (size_t i = 0; visit_shows(visit, trend) && i < trend->points.len; i++) {
			const struct trend_point *point = &trend->points.items[i];

			if (point->version && seen.len && !map_get_num(&seen, point->version))
				marks_add_version(
					marks,
					visit->trends.windows.items[point->window].entry.time_ns,
					trend->service,
					trends_word(&visit->trends, point->version));
			if (point->version)
				map_put_num(&seen, point->version, true);
		}
	}
	strings_add(&selection.paths, visit->state_dir);
	if (visit->address.service)
		selection_require(&selection, PROFILE_LABEL_SERVICE, visit->address.service);
	marks_add_incidents(marks, &selection);
}

static void put_marks(const struct time_marks *marks, struct time_range bar, struct bytes *out)
{
	vec_for_each(mark, marks) {
		if (mark->time_ns < bar.since_ns || mark->time_ns >= bar.until_ns)
			continue;
		flame_printf(out, "<b class=\"mark%s\" title=\"%s: ",
			     mark->is_incident ? " incident" : "", units_time(mark->time_ns).text);
		flame_put_xml(out, mark->text, MAX_CHARS);
		flame_printf(out, "\"></b>");
	}
}

static struct readable describe(const struct visit *visit, double value)
{
	const struct digest_measure_info *info = &digest_measures[visit->address.measure];

	return visit->address.measure == DIGEST_IN_USE ? units_value(value, info->unit) :
							 units_rate(value, info->type, info->unit);
}

static const char *class_of(const struct visit_address *address, uint64_t time_ns)
{
	for (enum side side = NR_SIDES; side-- > BEFORE;)
		if (time_ns >= address->ranges[side].since_ns &&
		    time_ns < address->ranges[side].until_ns)
			return side == AFTER ? " chosen" : " baseline";
	return "";
}

static void put_timeline(const struct visit *visit, struct bytes *out)
{
	struct time_range span = span_of(&visit->address);
	size_t count = MIN(visit->trends.windows.len, MAX_BARS);
	uint64_t width_ns = (span.until_ns - span.since_ns) / count;
	AUTO(time_marks) struct time_marks marks = {};
	struct bar bars[MAX_BARS] = {};
	double peak = 0;

	fill_bars(visit, span, bars, count);
	find_marks(visit, span, &marks);
	for (size_t i = 0; i < count; i++) {
		bars[i].total /= bars[i].covered ?: 1;
		peak = fmax(peak, bars[i].total);
	}
	flame_printf(out, "<div class=\"history\">");
	for (size_t i = 0; i < count; i++) {
		struct time_range bar = { span.since_ns + i * width_ns,
					  span.since_ns + (i + 1) * width_ns };

		flame_printf(out,
			     "<div class=\"bar%s\" data-since=\"%" PRIu64 "\" data-until=\"%" PRIu64
			     "\" title=\"%s: %s\" style=\"--height:%.1f%%\"><i></i>",
			     class_of(&visit->address, bar.since_ns + width_ns / 2),
			     (bar.since_ns + NS_PER_SEC / 2) / NS_PER_SEC,
			     (bar.until_ns + NS_PER_SEC / 2) / NS_PER_SEC,
			     units_time(bar.since_ns).text,
			     bars[i].covered ? describe(visit, bars[i].total).text : "no data",
			     100 * bars[i].total / (peak ?: 1));
		put_marks(&marks, bar, out);
		flame_printf(out, "</div>");
	}
	flame_printf(
		out,
		"</div><div class=\"axis\"><span>%s</span><span>Peak %s. %s</span><span>%s %s</span></div>",
		units_time(span.since_ns).text, describe(visit, peak).text,
		visit->address.tab == TAB_COMPARE ?
			"Drag to choose After, and with Shift to choose Before." :
			"Drag to zoom in.",
		units_time(span.until_ns).text, units_zone(span.until_ns).text);
}

static void put_notice(const struct visit *visit, struct bytes *out)
{
	struct visit_address exact = visit->address, idle = visit->address;
	bool shows_stacks = visit->address.tab <= TAB_COMPARE;

	exact.is_exact = true;
	idle.with_idle = !idle.with_idle;
	flame_printf(out, "<p>");
	if (visit->notice) {
		flame_printf(out, "%s ", visit->notice);
		controls_put_link(&exact, "Read them all", out);
	}
	if (shows_stacks && visit->address.measure == DIGEST_WAITS)
		controls_put_link(&idle, idle.with_idle ? "Show idle waiting" : "Hide idle waiting",
				  out);
	flame_printf(out, "</p>");
}

void controls_put(const struct visit *visit, struct bytes *out)
{
	bool has_data =
		visit->trends.windows.len && span_of(&visit->address).until_ns != UINT64_MAX;

	flame_printf(out, "<div id=\"store\" data-address=\"");
	if (has_data)
		visit_put_address(&visit->address, out);
	flame_printf(out, "\">");
	put_tabs(visit, out);
	if (visit->address.tab != TAB_INCIDENTS)
		put_form(visit, out);
	if (has_data) {
		put_timeline(visit, out);
		put_notice(visit, out);
	}
	flame_printf(out, "</div>");
	flame_page_put_serve_script(out);
}

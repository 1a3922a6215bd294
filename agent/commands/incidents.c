#include "agent/commands/incidents.h"

#include <inttypes.h>

#include "agent/commands/default_store.h"
#include "agent/commands/offline_output.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "report/incidents.h"
#include "report/selection.h"

static void keep_chosen(struct incidents *incidents, const struct selection *selection)
{
	size_t kept = 0;

	vec_for_each(it, incidents) {
		if (selection_overlaps(selection, it->time_ns,
				       it->last_ns - MIN(it->last_ns, it->time_ns)) &&
		    selection_matches_labels(selection, &it->labels))
			incidents->items[kept++] = *it;
		else
			incident_fini(it);
	}
	incidents->len = kept;
}

static int show_one(const struct query *query, const char *state_dir,
		    const struct incident *incident, struct error *err)
{
	AUTO(sheet) struct sheet sheet = { json_object(), .is_for_people = !query->json };
	AUTO(bytes) struct bytes page = {};
	AUTO(free) char *path = incident_path(state_dir, incident->id);

	if (query->output) {
		incident_page(state_dir, incident, &page);
		return offline_write(query->output, &page, err);
	}
	view_incident(&sheet, incident);
	sheet_say(&sheet,
		  "For its last minutes, add -o x.html, or run: smolder report %s --match pid=%s",
		  path, labels_get(&incident->labels, PROFILE_LABEL_PID) ?: "");
	sheet_print(&sheet, stdout);
	return 0;
}

int incidents_run(const struct query *query, struct error *err)
{
	AUTO(sheet)
	struct sheet sheet = { json_object(), .limit = query->limit,
			       .is_for_people = !query->json };
	AUTO(selection) struct selection selection = {};
	AUTO(incidents) struct incidents incidents = {};
	const char *wanted = query->arguments.len ? *query->arguments.items : NULL;

	if (selection_init(&selection, query, 1, clock_unix_ns(), err) < 0 ||
	    default_store_add(query, &selection.paths, err) < 0)
		return error_code(err);
	if (incidents_list(*selection.paths.items, &incidents, err) < 0)
		return error_remedy(err, "the store is a directory for root and the group smolder");
	vec_for_each(it, &incidents) {
		AUTO(free) char *id = xasprintf("%" PRIu64, it->id);

		if (wanted && strcmp(id, wanted) == 0)
			return show_one(query, *selection.paths.items, it, err);
	}
	if (wanted)
		return error_msg(err, -ENOENT,
				 "there is no incident '%.80s'; smolder incidents lists them",
				 wanted);
	keep_chosen(&incidents, &selection);
	sheet_say(&sheet, "%zu incident%s%s", incidents.len, incidents.len == 1 ? "" : "s",
		  incidents.len ?
			  "; smolder incidents ID shows one, and -o x.html writes its page" :
			  "");
	if (incidents.len || query->json)
		view_incidents(&sheet, &incidents);
	sheet_print(&sheet, stdout);
	return 0;
}

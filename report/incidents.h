/* Incidents as people read them: a table, one in full, and a page for a ticket. */
#pragma once

#include "report/sheet.h"
#include "store/incident.h"

/* "grow_cache (96% of 1.2 GiB in use)", or the function alone. The caller frees it. */
MUST_CHECK char *incident_describe_function(const struct incident *incident);
/* Adds the table of @incidents, newest first. */
void view_incidents(struct sheet *sheet, const struct incidents *incidents);
/* Adds the cause, the labels and the dying thread's stack. */
void view_incident(struct sheet *sheet, const struct incident *incident);
/* Appends a page with those, and with the process's last minutes as a flame graph. */
void incident_page(const char *state_dir, const struct incident *incident, struct bytes *out);

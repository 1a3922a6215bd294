/* Reports of time off the CPU: which function waited, on what, and who ended the wait. */
#pragma once

#include "report/sheet.h"

/* Takes idle waits out of the dataset's off-CPU profile, and says so in one of its notes. */
void waits_drop_idle(struct dataset *dataset);
/* Ranks by the application's frame that waited, and the class of the wait. */
void view_waits(struct sheet *sheet, struct measure measure);
/* The same, with the function and the process that ended each. @with_idle keeps idle waits. */
MUST_CHECK int view_wakers(struct sheet *sheet, struct measure measure, bool with_idle,
			   struct error *err);

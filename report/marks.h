/* The events that a timeline shows beside its bars: new versions and incidents. */
#pragma once

#include "report/dataset.h"
#include "report/selection.h"

/* Adds those of the stores and the samples that @selection chose. @dataset has slots. */
void marks_add(struct dataset *dataset, const struct selection *selection);
/* Adds the incidents alone. */
void marks_add_incidents(struct time_marks *marks, const struct selection *selection);
/* Adds one for the moment at which @service was first seen with @version. */
void marks_add_version(struct time_marks *marks, uint64_t time_ns, const char *service,
		       const char *version);

/* Costs by line of source. @source_dirs is as for struct sources. */
#pragma once

#include "report/sheet.h"

/* Adds the heaviest lines. It fails if the profile has no line numbers. */
MUST_CHECK int lines_rank(struct sheet *sheet, struct measure measure, bool by_total,
			  const char *source_dirs, struct error *err);
/* Adds the lines of the frame @id in their order, if it has any. */
void lines_of_function(struct sheet *sheet, struct measure measure, struct frame_map *map,
		       uint32_t id, const char *source_dirs);

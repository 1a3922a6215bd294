/* What the page shows, as the JSON that report/page/types.d.ts describes. */
#pragma once

#include "report/flame/flame.h"

void flame_data(const struct dataset *dataset, struct measure first, const char *title,
		struct bytes *out);
void flame_data_of_diff(const struct stacks *stacks, const struct flame_caption *caption,
			struct bytes *out);

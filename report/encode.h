/* A dataset as a file of any format. */
#pragma once

#include "profile/format.h"
#include "report/dataset.h"

/* Appends to @out. Only a page holds more of @dataset than the profile of @measure. */
MUST_CHECK int encode_dataset(const struct dataset *dataset, struct measure measure,
			      enum profile_format format, const char *title, struct bytes *out,
			      struct error *err);

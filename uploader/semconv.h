/* Our labels and frames in the words of OpenTelemetry's semantic conventions. */
#pragma once

#include "profile/profile.h"

/* The resource attribute for the label @key; @key itself if the conventions have none. */
const char *semconv_attribute(const char *key, bool in_pod);
/* The value of profile.frame.type, or NULL if it is unknown. @runtime is that label, or NULL. */
const char *semconv_frame_type(const struct profile *profile,
			       const struct profile_location *location, const char *runtime);

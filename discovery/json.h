/* Reading values out of JSON whose shape we do not trust. */
#pragma once

#include <jansson.h>

#include "base/alloc.h"

/* The member at @path, as in "metadata.name"; NULL if any step is missing. */
json_t *json_at(const json_t *object, const char *path);
/* NULL unless @value is a string with something in it. */
const char *json_text(const json_t *value);

static inline const char *json_text_at(const json_t *object, const char *path)
{
	return json_text(json_at(object, path));
}

/* For keys that have dots in them. */
static inline const char *json_text_of(const json_t *object, const char *key)
{
	return json_text(json_object_get(object, key));
}

/* A copy of at most 512 bytes of @text, or NULL for NULL. */
MUST_CHECK char *json_keep(const char *text);

static inline void cleanup_json(json_t **value)
{
	json_decref(*value);
}

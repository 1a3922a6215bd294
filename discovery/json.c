#include "discovery/json.h"

#include <string.h>

#define MAX_KEPT_BYTES 512

json_t *json_at(const json_t *object, const char *path)
{
	for (;;) {
		size_t len = strcspn(path, ".");
		json_t *value = json_object_getn(object, path, len);

		if (!path[len])
			return value;
		object = value;
		path += len + 1;
	}
}

const char *json_text(const json_t *value)
{
	return json_string_length(value) ? json_string_value(value) : NULL;
}

char *json_keep(const char *text)
{
	return text ? xstrndup(text, MAX_KEPT_BYTES) : NULL;
}

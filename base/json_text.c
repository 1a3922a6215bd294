#include "base/json_text.h"

#include <jansson.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

static int append(const char *piece, size_t len, void *ctx)
{
	struct bytes *out = ctx;

	vec_append(out, piece, len);
	return 0;
}

void json_text_put(struct bytes *out, const char *text, size_t len)
{
	AUTO(free) char *repaired = utf8_valid(text, len) ? NULL : utf8_repair(text, len);
	json_t *string = repaired ? json_string_nocheck(repaired) : json_stringn_nocheck(text, len);

	if (!string || json_dump_callback(string, append, out, JSON_ENCODE_ANY) < 0)
		alloc_fail();
	json_decref(string);
}

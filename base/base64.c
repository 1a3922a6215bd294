#include "base/base64.h"

#include <resolv.h>

void base64_encode(const void *data, size_t len, struct bytes *out)
{
	size_t encoded_len = (len + 2) / 3 * 4;

	vec_reserve(out, encoded_len + 1);
	b64_ntop(data, len, (char *)out->items + out->len, encoded_len + 1);
	out->len += encoded_len;
}

bool base64_decode_text(const char *text, char *out, size_t size)
{
	int len = b64_pton(text, (unsigned char *)out, size - 1);

	out[MAX(len, 0)] = '\0';
	return len >= 0;
}

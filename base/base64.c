#include "base/base64.h"

void base64_encode(const void *data, size_t len, struct bytes *out)
{
	static const uint8_t digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	const uint8_t *in = data;

	for (size_t at = 0; at < len; at += 3) {
		size_t count = MIN(len - at, 3);
		uint32_t group = 0;

		for (size_t i = 0; i < count; i++)
			group |= (uint32_t)in[at + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			vec_push(out, i <= count ? digits[(group >> (18 - 6 * i)) & 63] : '=');
	}
}

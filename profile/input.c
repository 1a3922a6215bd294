#include "profile/input.h"

#include <ctype.h>
#include <iconv.h>

#include "base/alloc.h"
#include "base/text.h"
#include "profile/gzip.h"
#include "profile/pprof.h"
#include "profile/text_input.h"

#define SNIFF_BYTES 512
#define SNIFF_LINES 1000

static bool starts_with(const struct bytes *data, const char *magic)
{
	return data->len >= strlen(magic) && memcmp(data->items, magic, strlen(magic)) == 0;
}

static void replace(struct bytes *data, struct bytes *with)
{
	vec_fini(data);
	*data = *with;
	*with = (struct bytes){};
}

/* As PowerShell saves what is redirected. */
static int decode_utf16(struct bytes *data, struct error *err)
{
	AUTO(bytes) struct bytes text = {};
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	size_t left = data->len, room = data->len / 2 * 3;

	if ((intptr_t)converter == -1)
		return error_msg(err, -EINVAL, "it is UTF-16; save it as UTF-8");
	vec_reserve(&text, room);

	char *from = (char *)data->items, *to = (char *)text.items;

	iconv(converter, &from, &left, &to, &room);
	iconv_close(converter);
	if (left)
		return error_msg(err, -EBADMSG,
				 "the UTF-16 text is damaged or cut off at offset %zu",
				 data->len - left);
	text.len = (size_t)(to - (char *)text.items);
	replace(data, &text);
	return 0;
}

/* A name may hold an escape sequence or two, but protobuf is full of small numbers. */
static bool is_binary(const struct bytes *data)
{
	size_t len = MIN(data->len, SNIFF_BYTES), controls = 0;

	for (size_t i = 0; i < len; i++)
		controls +=
			data->items[i] < ' ' && !isspace(data->items[i]) && data->items[i] != 033;
	return controls > len / 16 || memchr(data->items, '\0', data->len);
}

static text_parser *choose_parser(const struct bytes *data)
{
	const char *at = (const char *)data->items;
	bool is_first = true;

	for (int count = 0; *at && count < SNIFF_LINES; count++) {
		size_t len = strcspn(at, "\r\n");
		AUTO(free) char *copy = xstrndup(at, MIN(len, (size_t)4096));
		char *line = text_trim(copy);

		at += len + strspn(at + len, "\r\n");
		if (!*line || *line == '#')
			continue;
		if (bpftrace_starts_entry(line))
			return bpftrace_parse;
		if (is_first && perf_script_starts_sample(line))
			return perf_script_parse;
		is_first = false;
	}
	return folded_parse;
}

static int decode_text(struct bytes *data, struct profile_list *out, struct error *err)
{
	if (starts_with(data, "\xef\xbb\xbf"))
		memset(data->items, ' ', 3);
	vec_push(data, '\0');

	struct text_input input = { .rest = (char *)data->items, .profiles = out };
	size_t before = out->len;
	int code = choose_parser(data)(&input, err);

	text_input_fini(&input);
	if (code < 0)
		return error_wrap(err, "line %zu", input.line_number);
	if (out->len == before)
		return error_msg(err, -ENODATA,
				 "it holds no stacks; give pprof, folded stacks, or "
				 "the output of bpftrace or perf script");
	return 0;
}

int input_decode(struct bytes *data, struct profile_list *out, struct error *err)
{
	AUTO(bytes) struct bytes plain = {};
	struct profile *profile = NULL;

	if (gzip_detect(data->items, data->len)) {
		if (gzip_decompress(data->items, data->len, INPUT_MAX_BYTES, &plain, err) < 0)
			return error_code(err);
		replace(data, &plain);
	}
	if (!data->len)
		return error_msg(err, -ENODATA, "it is empty; check the command that wrote it");
	if (starts_with(data, "PERFILE2"))
		return error_msg(err, -EINVAL,
				 "it is perf's own data; write: perf script | smolder report -");
	if ((starts_with(data, "\xff\xfe") || starts_with(data, "\xfe\xff")) &&
	    decode_utf16(data, err) < 0)
		return error_code(err);
	if (!is_binary(data))
		return decode_text(data, out, err);
	if (pprof_decode(data->items, data->len, &profile, err) < 0)
		return error_code(err);
	vec_push(out, profile);
	return 0;
}

void profile_list_fini(struct profile_list *list)
{
	vec_for_each(profile, list)
		profile_free(*profile);
	vec_fini(list);
}

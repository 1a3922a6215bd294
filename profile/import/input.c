#include "profile/import/input.h"

#include <ctype.h>
#include <iconv.h>

#include "base/alloc.h"
#include "base/text.h"
#include "profile/import/foreign.h"
#include "profile/import/text_input.h"
#include "profile/pprof/gzip.h"
#include "profile/pprof/pprof.h"

#define SNIFF_BYTES 512
#define SNIFF_LINES 1000

static void replace(struct bytes *data, struct bytes *with)
{
	vec_fini(data);
	*data = *with;
	*with = (struct bytes){};
}

/* UTF-32LE's mark starts with UTF-16LE's. PowerShell saves what is redirected as the latter. */
static const struct encoding {
	const char *name, *mark;
	size_t mark_len;
} encodings[] = {
	{ "UTF-8", "\xef\xbb\xbf", 3 },	   { "UTF-32LE", "\xff\xfe\0\0", 4 },
	{ "UTF-32BE", "\0\0\xfe\xff", 4 }, { "UTF-16LE", "\xff\xfe", 2 },
	{ "UTF-16BE", "\xfe\xff", 2 },
};

static const struct encoding *marked_encoding(const struct bytes *data)
{
	for (const struct encoding *it = encodings; it < encodings + ARRAY_SIZE(encodings); it++)
		if (data->len >= it->mark_len && memcmp(data->items, it->mark, it->mark_len) == 0)
			return it;
	return NULL;
}

static int convert_to_utf8(struct bytes *data, const struct encoding *encoding, struct error *err)
{
	AUTO(bytes) struct bytes text = {};
	iconv_t converter = iconv_open("UTF-8", encoding->name);
	size_t left = data->len - encoding->mark_len, room = data->len / 2 * 3;

	if ((intptr_t)converter == -1)
		return error_msg(err, -EINVAL, "it is %s; save it as UTF-8", encoding->name);
	vec_reserve(&text, room);

	char *from = (char *)data->items + encoding->mark_len, *to = (char *)text.items;

	iconv(converter, &from, &left, &to, &room);
	iconv_close(converter);
	if (left)
		return error_msg(err, -EBADMSG,
				 "the %s text is damaged or cut off at offset %zu; save it again",
				 encoding->name, data->len - left);
	text.len = (size_t)(to - (char *)text.items);
	replace(data, &text);
	return 0;
}

/* A name may hold an escape sequence or two, but protobuf is full of small numbers. */
static bool starts_like_text(const struct bytes *data)
{
	size_t len = MIN(data->len, SNIFF_BYTES), controls = 0;

	for (size_t i = 0; i < len; i++)
		controls +=
			data->items[i] < ' ' && !isspace(data->items[i]) && data->items[i] != 033;
	return controls <= len / 16;
}

static text_parser *choose_parser(const struct bytes *data)
{
	const char *at = (const char *)data->items;
	bool is_first = true;

	for (int count = 0; *at && count < SNIFF_LINES; count++) {
		size_t len = strcspn(at, "\r\n");
		AUTO(free) char *copy = xstrndup(at, MIN(len, (size_t)4096));
		bool is_indented = isblank((unsigned char)*at);
		char *line = text_trim(copy);
		bool is_comment = *line == '#';

		at += len + strspn(at + len, "\r\n");
		if (!*line)
			continue;
		if (bpftrace_starts_entry(line))
			return bpftrace_parse;
		if (heaptrack_starts_site(line))
			return heaptrack_parse;
		if (is_indented && dtrace_is_frame(line))
			return dtrace_parse;
		if (is_first && perf_script_starts_sample(line))
			return perf_script_parse;
		is_first &= is_comment;
	}
	return folded_parse;
}

static int decode_text(struct bytes *data, struct profile_list *out, struct error *err)
{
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
				 "the output of bpftrace, perf script, dtrace or heaptrack_print");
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

	const struct encoding *encoding = marked_encoding(data);

	if (encoding && convert_to_utf8(data, encoding, err) < 0)
		return error_code(err);
	if (!data->len)
		return error_msg(err, -ENODATA, "it is empty; check the command that wrote it");
	if (foreign_refuse(data->items, data->len, err) < 0)
		return error_code(err);

	const uint8_t *nul = memchr(data->items, '\0', data->len);

	if (!nul && starts_like_text(data))
		return decode_text(data, out, err);

	int code = pprof_decode(data->items, data->len, &profile, err);

	if (code == -EBADMSG && nul && starts_like_text(data))
		return error_msg(
			err, code,
			"it is neither whole pprof nor text, as it has a NUL byte at offset %td; "
			"if a crash or log rotation left that, remove it: tr -d '\\0'",
			nul - data->items);
	if (code < 0)
		return code;
	vec_push(out, profile);
	return 0;
}

void profile_list_fini(struct profile_list *list)
{
	vec_for_each(profile, list)
		profile_free(*profile);
	vec_fini(list);
}

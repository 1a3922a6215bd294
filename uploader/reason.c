#include "uploader/reason.h"

#include <ctype.h>
#include <time.h>

#include "base/text.h"

#define ELLIPSIS "..."
#define MAX_SERVICE_BYTES 100

/* The body may be binary, as OTLP's is, or of many lines. */
static void copy_printable(const struct http_reply *reply, char *out)
{
	size_t len = 0;

	for (size_t at = 0; at < reply->text_len;) {
		size_t size = utf8_char_len(reply->text + at, reply->text_len - at);

		if (size > 1 || isgraph((unsigned char)reply->text[at])) {
			memcpy(out + len, reply->text + at, size);
			len += size;
		} else if (len && out[len - 1] != ' ') {
			out[len++] = ' ';
		}
		at += MAX(size, 1);
	}
	out[len - (len && out[len - 1] == ' ')] = '\0';
}

/* Puts ELLIPSIS in place of the text from @from up to @to, if that makes it shorter. */
static void elide(char *from, const char *to)
{
	if (to - from <= (ptrdiff_t)strlen(ELLIPSIS))
		return;
	memmove(mempcpy(from, ELLIPSIS, strlen(ELLIPSIS)), to, strlen(to) + 1);
}

/* Pyroscope writes "profile with labels '{a="b", ...}' has ...", and a pod's labels are long. */
static void elide_labels(char *text)
{
	char *first = strstr(text, "'{"), *end = NULL;

	for (char *at = first; at && (at = strstr(at + 1, "}'"));)
		end = at;
	if (!end)
		return;
	first += strlen("'{");

	char *service = strstr(first, "service_name=");
	size_t len = service && service < end ? strcspn(service, ",}") : 0;

	if (len && len <= MAX_SERVICE_BYTES) {
		memmove(first, service, len);
		first += len;
	}
	elide(first, end);
}

void reason_read(struct reason *reason, const struct http_reply *reply)
{
	copy_printable(reply, reason->text);
	elide_labels(reason->text);
}

static char *start_of_character(char *at)
{
	while (((uint8_t)*at & 0xc0) == 0x80)
		at--;
	return at;
}

void reason_shorten(struct reason *reason, size_t most)
{
	size_t len = strlen(reason->text);

	if (len > most)
		elide(start_of_character(reason->text + most / 2),
		      start_of_character(reason->text + len - most / 2));
}

bool reason_says(const struct reason *reason, const char *const *phrases)
{
	for (; *phrases; phrases++)
		if (strstr(reason->text, *phrases))
			return true;
	return false;
}

int64_t reason_time_after(const struct reason *reason, const char *words)
{
	const char *at = strstr(reason->text, words);
	struct tm time = {};

	at = at ? strptime(at + strlen(words), "%Y-%m-%d %H:%M:%S", &time) : NULL;
	if (!at)
		return 0;
	/* Without a zone, it is UTC. */
	strptime(at + strspn(at, ".0123456789"), " %z", &time);

	int64_t offset_s = time.tm_gmtoff;

	return timegm(&time) - offset_s;
}

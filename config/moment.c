#include "config/moment.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "config/quantity.h"

#define DIGITS "0123456789"
#define LAST_SECOND INT64_C(9000000000) /* its nanoseconds still fit */

static bool parse_ago(char *text, uint64_t now_ns, uint64_t *unix_ns)
{
	uint64_t ago_ns = 0;

	if (text_ends_with(text, "ago"))
		text[strlen(text) - strlen("ago")] = '\0';
	text = text_trim(text + (text_starts_with(text, "now") ? strlen("now") : 0));
	if (*text && !quantity_parse(QUANTITY_DURATION, text + (*text == '-'), &ago_ns))
		return false;
	*unix_ns = now_ns - MIN(now_ns, ago_ns);
	return true;
}

static const char *parse_clock(const char *text, struct tm *tm)
{
	tm->tm_sec = 0;

	const char *rest = strptime(text, "%H:%M", tm);

	return rest && *rest == ':' ? strptime(rest, ":%S", tm) : rest;
}

static bool parse_calendar(const char *text, uint64_t now_ns, uint64_t *unix_ns)
{
	time_t now = (time_t)(now_ns / NS_PER_SEC);
	struct tm tm = {};
	const char *rest = strptime(text, "%Y-%m-%d", &tm);
	bool has_date = rest;
	double fraction = 0;

	if (!has_date)
		localtime_r(&now, &tm);
	if (!rest || *rest)
		rest = parse_clock(rest ? rest + (*rest == 'T' || *rest == 't') : text, &tm);
	if (rest && *rest == '.' && strspn(rest + 1, DIGITS)) {
		AUTO(free) char *digits = xstrndup(rest, 1 + strspn(rest + 1, DIGITS));

		fraction = strtod(digits, NULL);
		rest += strlen(digits);
	}

	bool has_zone = rest && *rest;

	if (has_zone)
		rest = strptime(strcasecmp(rest, " UTC") == 0 ? "Z" : rest, " %z", &tm);
	if (!rest || *rest)
		return false;

	struct tm given = tm;

	tm.tm_isdst = -1;

	time_t seconds = has_zone ? timegm(&tm) - given.tm_gmtoff : mktime(&tm);

	if (tm.tm_mday != given.tm_mday || seconds < 0 || seconds > LAST_SECOND)
		return false;
	if (!has_date && seconds > now) {
		tm.tm_mday--;
		tm.tm_isdst = -1;
		seconds = has_zone ? seconds - 86400 : mktime(&tm);
	}
	*unix_ns = (uint64_t)seconds * NS_PER_SEC + (uint64_t)(fraction * NS_PER_SEC);
	return true;
}

static bool parse_unix(const char *text, uint64_t *unix_ns)
{
	char *end;
	double seconds = strtod(text + (*text == '@'), &end);

	if (*end || !(seconds >= 1e8 && seconds <= (double)LAST_SECOND))
		return false;
	*unix_ns = (uint64_t)llround(seconds * 1000) * NS_PER_MS;
	return true;
}

int moment_parse(const char *text, uint64_t now_unix_ns, uint64_t *unix_ns, struct error *err)
{
	AUTO(free) char *copy = xstrdup(text);
	char *trimmed = text_trim(copy);

	if (*trimmed &&
	    (parse_unix(trimmed, unix_ns) || parse_calendar(trimmed, now_unix_ns, unix_ns) ||
	     parse_ago(trimmed, now_unix_ns, unix_ns)))
		return 0;
	return error_msg(
		err, -EINVAL,
		"'%.80s' is not a time; write one like 10m, 03:15, 2030-01-31 03:15 or now", text);
}

#include "report/units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

static const struct time_unit {
	const char *name, *symbol;
	double ns;
} time_units[] = {
	{ "hours", "h", 3600e9 },      { "minutes", "min", 60e9 },    { "seconds", "s", 1e9 },
	{ "milliseconds", "ms", 1e6 }, { "microseconds", "us", 1e3 }, { "nanoseconds", "ns", 1 },
};

static void put_time(struct readable *out, double ns)
{
	const struct time_unit *unit = time_units;

	/* 90 s reads better than 1.50 min. */
	while (unit->ns > 1 && ns < unit->ns * (unit->ns > 1e9 ? 10 : 1))
		unit++;
	snprintf(out->text, sizeof(out->text), "%.*f %s", unit->ns > 1 ? 2 : 0, ns / unit->ns,
		 unit->symbol);
}

static void put_count(struct readable *out, double count)
{
	char digits[32], *to = out->text;

	snprintf(digits, sizeof(digits), count < 10 && count != floor(count) ? "%.2g" : "%.0f",
		 count);
	for (size_t i = 0, len = strcspn(digits, ".e"); digits[i]; i++) {
		if (i && i < len && (len - i) % 3 == 0)
			*to++ = ',';
		*to++ = digits[i];
	}
	*to = '\0';
}

static struct readable with_sign(const char *sign, double value, const char *unit)
{
	struct readable plain = {}, out;

	if (strcmp(unit, "bytes") == 0)
		text_bytes(plain.text, sizeof(plain.text), fabs(value));
	for (size_t i = 0; i < ARRAY_SIZE(time_units) && value; i++)
		if (strcmp(unit, time_units[i].name) == 0)
			put_time(&plain, fabs(value) * time_units[i].ns);
	if (!*plain.text)
		put_count(&plain, fabs(value));
	snprintf(out.text, sizeof(out.text), "%s%.60s", value < 0 ? "-" : sign, plain.text);
	return out;
}

struct readable units_value(double value, const char *unit)
{
	return with_sign("", value, unit);
}

struct readable units_change(double value, const char *unit)
{
	return with_sign(value ? "+" : "", value, unit);
}

struct readable units_rate(double per_second, const char *type, const char *unit)
{
	struct readable out;

	if (strcmp(type, "cpu") == 0 && strcmp(unit, "nanoseconds") == 0)
		snprintf(out.text, sizeof(out.text), "%.2f cores", per_second / NS_PER_SEC);
	else
		snprintf(out.text, sizeof(out.text), "%.60s/s", units_value(per_second, unit).text);
	return out;
}

static struct readable local_time(uint64_t unix_ns, bool is_zone)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_SEC);
	struct readable out = {};
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(out.text, sizeof(out.text), is_zone ? "%Z" : "%Y-%m-%d %H:%M:%S", &local);
	return out;
}

struct readable units_zone(uint64_t unix_ns)
{
	return local_time(unix_ns, true);
}

struct readable units_time(uint64_t unix_ns)
{
	return local_time(unix_ns, false);
}

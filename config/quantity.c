#include "config/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"

struct unit {
	uint64_t scale;
	const char *names[5]; /* we write the first */
};

static const struct unit number_units[] = { { 1, { "" } }, {} };

static const struct unit size_units[] = {
	{ UINT64_C(1) << 40, { "TiB", "Ti", "T" } },
	{ UINT64_C(1) << 30, { "GiB", "Gi", "G" } },
	{ UINT64_C(1) << 20, { "MiB", "Mi", "M" } },
	{ UINT64_C(1) << 10, { "KiB", "Ki", "K" } },
	{ 1, { "", "B", "byte", "bytes" } },
	{ UINT64_C(1000000000000), { "TB" } },
	{ 1000000000, { "GB" } },
	{ 1000000, { "MB" } },
	{ 1000, { "KB" } },
	{},
};

static const struct unit duration_units[] = {
	{ 86400 * NS_PER_SEC, { "d", "day", "days" } },
	{ 3600 * NS_PER_SEC, { "h", "hr", "hour", "hours" } },
	{ 60 * NS_PER_SEC, { "m", "min", "mins", "minute", "minutes" } },
	{ NS_PER_SEC, { "s", "sec", "secs", "second", "seconds" } },
	{ NS_PER_MS, { "ms" } },
	{ NS_PER_US, { "us" } },
	{ 1, { "ns" } },
	{},
};

static const struct unit share_units[] = { { 10000, { "%" } }, {} };

static const struct unit *const units_of[] = {
	[QUANTITY_NUMBER] = number_units,
	[QUANTITY_SIZE] = size_units,
	[QUANTITY_DURATION] = duration_units,
	[QUANTITY_SHARE] = share_units,
};

/* The scale of the unit at *@at, or 0. */
static uint64_t read_unit(const struct unit *units, const char **at)
{
	const char *name = *at + strspn(*at, " ");
	size_t len = 0;

	while (isalpha((unsigned char)name[len]) || name[len] == '%')
		len++;
	*at = name + len + strspn(name + len, " ");
	for (const struct unit *unit = units; unit->scale; unit++)
		for (size_t i = 0; i < ARRAY_SIZE(unit->names) && unit->names[i]; i++)
			if (strlen(unit->names[i]) == len &&
			    strncasecmp(unit->names[i], name, len) == 0)
				return unit->scale;
	return 0;
}

/* Adds one "1.5h" to @sum. The clamps keep every product inside 128 bits. */
static bool read_term(const struct unit *units, const char **at, unsigned __int128 *sum)
{
	unsigned __int128 whole = 0;
	uint64_t fraction = 0, divisor = 1;
	const char *start = *at;

	for (; isdigit((unsigned char)**at); ++*at)
		whole = MIN(whole * 10 + (unsigned int)(**at - '0'), UINT64_MAX);
	if (**at == '.' && isdigit((unsigned char)(*at)[1])) {
		for (++*at; isdigit((unsigned char)**at) && divisor < NS_PER_SEC; ++*at) {
			fraction = fraction * 10 + (unsigned int)(**at - '0');
			divisor *= 10;
		}
	}
	if (*at == start)
		return false;

	uint64_t scale = read_unit(units, at);

	/* "1.000" could be one or a thousand. */
	if (!scale || (scale == 1 && divisor > 1))
		return false;
	*sum = MIN(*sum + whole * scale + (unsigned __int128)fraction * scale / divisor,
		   UINT64_MAX);
	return true;
}

bool quantity_parse(enum quantity quantity, const char *text, uint64_t *value)
{
	unsigned __int128 sum = 0;

	*value = 0;
	if (quantity == QUANTITY_SHARE && strcasecmp(text, "off") == 0)
		return true;
	do {
		if (!read_term(units_of[quantity], &text, &sum))
			return false;
	} while (*text && quantity == QUANTITY_DURATION);
	*value = (uint64_t)sum;
	/* 0% would read as off, which is its opposite. */
	return !*text && (sum || quantity != QUANTITY_SHARE);
}

char *quantity_format(enum quantity quantity, uint64_t value, char out[QUANTITY_TEXT_SIZE])
{
	const struct unit *unit = units_of[quantity];

	if (quantity == QUANTITY_SHARE) {
		snprintf(out, QUANTITY_TEXT_SIZE, value ? "%g%%" : "off",
			 (double)value / (double)unit->scale);
		return out;
	}
	while (unit->scale > 1 && (value < unit->scale || value % unit->scale))
		unit++;
	snprintf(out, QUANTITY_TEXT_SIZE, "%" PRIu64 "%s", value / unit->scale, unit->names[0]);
	return out;
}

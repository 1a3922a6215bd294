#include "base/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

#define BURST 20
#define PERIOD_NS (60 * NS_PER_SEC)

static _Atomic enum log_level max_level = LOG_LEVEL_INFO;
static pthread_mutex_t sites_lock = PTHREAD_MUTEX_INITIALIZER;

void log_set_level(enum log_level level)
{
	max_level = level;
}

/* How many lines were held back before this one, or -1 to hold this one back too. */
static int64_t admit(struct log_site *site)
{
	uint64_t now_ns = clock_mono_ns();
	int64_t held_back = -1;

	pthread_mutex_lock(&sites_lock);
	if (!site->printed || now_ns - site->period_start_ns >= PERIOD_NS) {
		site->period_start_ns = now_ns;
		site->printed = 0;
	}
	if (site->printed < BURST) {
		site->printed++;
		held_back = site->held_back;
		site->held_back = 0;
	} else {
		site->held_back++;
	}
	pthread_mutex_unlock(&sites_lock);
	return held_back;
}

void log_write(struct log_site *site, enum log_level level, const char *fmt, ...)
{
	static const char *const prefixes[] = { "error: ", "warning: ", "", "debug: " };

	if (level > max_level)
		return;

	int saved_errno = errno;
	int64_t held_back = max_level == LOG_LEVEL_DEBUG ? 0 : admit(site);

	if (held_back < 0)
		return;

	char raw[2048], line[2048], note[64] = "";
	va_list args;

	va_start(args, fmt);
	vsnprintf(raw, sizeof(raw), fmt, args);
	va_end(args);
	if (held_back)
		snprintf(note, sizeof(note), " (and %lld more like it)", (long long)held_back);
	fprintf(stderr, "smolder: %s%s%s\n", prefixes[level], text_escape(line, sizeof(line), raw),
		note);
	errno = saved_errno;
}

#include "base/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json_text.h"
#include "base/text.h"

#define MAX_MESSAGE 2048
#define BURST 20
#define PERIOD_NS (60 * NS_PER_SEC)

static _Atomic enum log_level max_level = LOG_LEVEL_INFO;
static _Atomic enum log_format line_format = LOG_FORMAT_TEXT;
static pthread_mutex_t sites_lock = PTHREAD_MUTEX_INITIALIZER;

void log_set_level(enum log_level level)
{
	max_level = level;
}

void log_set_format(enum log_format format)
{
	line_format = format;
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

static void print_text(enum log_level level, const char *message, long long held_back)
{
	static const char *const prefixes[] = { "error: ", "warning: ", "", "debug: " };
	char note[64] = "";

	if (held_back)
		snprintf(note, sizeof(note), " (and %lld more like it)", held_back);
	fprintf(stderr, "smolder: %s%s%s\n", prefixes[level], message, note);
}

static void print_json(enum log_level level, const char *message, long long held_back)
{
	static const char *const names[] = { "error", "warn", "info", "debug" };
	struct timespec now = timespec_from_ns(clock_unix_ns());
	char stamp[32], note[64] = "";
	AUTO(bytes) struct bytes quoted = {};
	struct tm utc;

	strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
	json_text_put(&quoted, message, strlen(message));
	if (held_back)
		snprintf(note, sizeof(note), ",\"suppressed\":%lld", held_back);
	fprintf(stderr, "{\"time\":\"%s.%03dZ\",\"level\":\"%s\",\"msg\":%.*s%s}\n", stamp,
		(int)(now.tv_nsec / NS_PER_MS), names[level], (int)quoted.len, (char *)quoted.items,
		note);
}

void log_write(struct log_site *site, enum log_level level, const char *fmt, ...)
{
	if (level > max_level)
		return;

	int saved_errno = errno;
	int64_t held_back = max_level == LOG_LEVEL_DEBUG ? 0 : admit(site);

	if (held_back < 0)
		return;

	char raw[MAX_MESSAGE], line[MAX_MESSAGE];
	va_list args;

	va_start(args, fmt);
	vsnprintf(raw, sizeof(raw), fmt, args);
	va_end(args);
	text_escape(line, sizeof(line), raw);
	(line_format == LOG_FORMAT_JSON ? print_json : print_text)(level, line, held_back);
	errno = saved_errno;
}

/*
 * One line an event, on stderr, from any thread. Messages are escaped, so text from a profiled
 * program can be passed as it is. Each call site gets a burst of lines a minute, and the next
 * line that it prints says how many were held back.
 */
#pragma once

#include "base/compiler.h"

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARN,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG,
};

enum log_format {
	LOG_FORMAT_TEXT,
	LOG_FORMAT_JSON,
};

struct log_site {
	uint64_t period_start_ns;
	uint32_t printed, held_back;
};

void log_set_level(enum log_level level);
void log_set_format(enum log_format format);
PRINTF_LIKE(3, 4) void log_write(struct log_site *site, enum log_level level, const char *fmt, ...);

#define log_at(level, ...)                                \
	do {                                              \
		static struct log_site log_site;          \
		log_write(&log_site, level, __VA_ARGS__); \
	} while (0)

#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_at(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)

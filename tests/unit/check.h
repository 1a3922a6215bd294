/* The unit test harness. A failed CHECK ends its test; each test runs in a process of its own. */
#pragma once

#include <inttypes.h>
#include <string.h>

#include "base/compiler.h"

void check_register(const char *name, void (*run)(void));
__attribute__((noreturn))
PRINTF_LIKE(3, 4) void check_fail(const char *file, int line, const char *fmt, ...);
/* The same sequence in every run of a test. */
uint64_t check_random(void);
/* An empty directory that is removed after the test. */
const char *check_tmp_dir(void);

#define TEST(name)                                                     \
	static void name(void);                                        \
	__attribute__((constructor)) static void register_##name(void) \
	{                                                              \
		check_register(#name, name);                           \
	}                                                              \
	static void name(void)

#define CHECK(cond) ((cond) ? (void)0 : check_fail(__FILE__, __LINE__, "%s", #cond))

#define CHECK_EQ(got, want)                                                                     \
	do {                                                                                    \
		int64_t got_ = (int64_t)(got), want_ = (int64_t)(want);                         \
		if (got_ != want_)                                                              \
			check_fail(__FILE__, __LINE__, "%s is %" PRId64 ", not %" PRId64, #got, \
				   got_, want_);                                                \
	} while (0)

#define CHECK_STR(got, want)                                                             \
	do {                                                                             \
		const char *got_ = (got), *want_ = (want);                               \
		if (!got_ || strcmp(got_, want_) != 0)                                   \
			check_fail(__FILE__, __LINE__, "%s is \"%s\", not \"%s\"", #got, \
				   got_ ? got_ : "(null)", want_);                       \
	} while (0)

#define CHECK_CONTAINS(got, part)                                                            \
	do {                                                                                 \
		const char *got_ = (got), *part_ = (part);                                   \
		if (!got_ || !strstr(got_, part_))                                           \
			check_fail(__FILE__, __LINE__, "%s is \"%s\", without \"%s\"", #got, \
				   got_ ? got_ : "(null)", part_);                           \
	} while (0)

/* ELF files that a test builds in its own directory, and questions about their indexes. */
#pragma once

#include "indexer/indexer.h"
#include "objfile/files/file_ref.h"
#include "tests/unit/check.h"

/* A path in the test's directory. It lives as long as the test. */
const char *fixture_path(const char *name);
/* Runs a shell command in the test's directory, and says whether it succeeded. */
PRINTF_LIKE(1, 2) bool fixture_shell(const char *fmt, ...);
/* Says so on stderr if @tool is not installed. */
bool fixture_has_tool(const char *tool);
/* Compiles @source, whose language @compiler must give with -x, and returns the output's path. */
const char *fixture_build(const char *name, const char *compiler, const char *source);
/* A shared library that defines one function. */
const char *fixture_library(const char *name, const char *function);

struct index *fixture_index(const char *path);
uint64_t fixture_offset(const struct index *index, const char *function);
/* "" if no symbol covers @file_off. */
const char *fixture_name(const struct index *index, uint64_t file_off);
struct unwind_rule fixture_rule(const struct index *index, uint64_t file_off);

/* Maps two pages of @path into this process, and describes the mapping. */
struct file_ref fixture_map(const char *path);
void fixture_unmap(const struct file_ref *ref);
/* Long enough for file times, which follow the scheduler's tick, to move on. */
void fixture_tick(void);

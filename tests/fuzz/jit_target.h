/*
 * Runs a JIT runtime's module and walker on an input that stands for a process. The input starts
 * with the module's state, the walker's config, a frame and a cursor. The rest repeats all through
 * memory, so that every pointer leads somewhere.
 */
#pragma once

#include "base/alloc.h"
#include "runtimes/code_copy.h"
#include "runtimes/naming.h"
#include "tests/fuzz/fuzz.h"

#define FUZZ_WORK 100000
#define FUZZ_STATE_SIZE 1024

struct fuzz_process {
	uint8_t state[FUZZ_STATE_SIZE];
	struct index_runtime file;
	__u64 config[CODE_CONFIG_WORDS];
	struct code_frame frame;
	struct cursor cursor;
	uint8_t memory[TARGET_READER_PAGE];
};

static struct fuzz_process fuzzed;

static bool fetch_fuzzed(pid_t pid, uint64_t addr, void *out, size_t size)
{
	memcpy(out, fuzzed.memory, size);
	return true;
}

static inline struct target_reader *fuzz_process_from(const uint8_t *data, size_t size)
{
	struct target_reader *r = target_reader_new(0, FUZZ_WORK);

	memset(&fuzzed, 0, sizeof(fuzzed));
	memcpy(&fuzzed, data, MIN(size, sizeof(fuzzed)));
	r->fetch = fetch_fuzzed;
	return r;
}

/* @state was made from the input, since few inputs get through attach(). */
static inline void fuzz_module(const struct jit_module *module, void *state,
			       struct target_reader *r)
{
	struct code_copy copy = { .cursor = fuzzed.cursor,
				  .is_stopped = true,
				  .is_in_file = fuzzed.frame.frame % 2 };
	struct jit_target target = {};
	struct assemblies assemblies = {};
	struct jit_lines lines = { .assemblies = &assemblies };
	struct error err;

	if (module->attach(&fuzzed.file, 0, r, &target, &err) == 0)
		module->detach(target.state);
	memcpy(target.config, fuzzed.config, sizeof(target.config));
	r->work_left = FUZZ_WORK;
	code_copy_step(&copy, module->walker, &target, r);
	FUZZ_CHECK(copy.nr_user <= MAX_USER_FRAMES && copy.frames.len <= MAX_USER_FRAMES);
	code_copy_fini(&copy);
	r->work_left = FUZZ_WORK;
	r->failed = false;
	module->is_current(state, r, &fuzzed.frame, fuzzed.cursor.pc);
	module->name(state, r, &fuzzed.frame, fuzzed.cursor.pc, &lines);
	free(code_name_new(lines.items, lines.len));
	arena_fini(&lines.arena);
	assemblies_fini(&assemblies);
}

/* One seed for each kind of frame, in a memory whose every word is @word. */
static inline void fuzz_seed_frames(const void *state, size_t size, uint64_t word, int nr_kinds)
{
	memcpy(fuzzed.state, state, size);
	for (size_t at = 0; at < sizeof(fuzzed.memory); at += sizeof(word))
		memcpy(fuzzed.memory + at, &word, sizeof(word));
	for (fuzzed.frame = (struct code_frame){ word }; fuzzed.frame.kind < nr_kinds;
	     fuzzed.frame.kind++)
		fuzz_seed(&fuzzed, sizeof(fuzzed));
}

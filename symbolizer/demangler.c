#include "symbolizer/demangler.h"

#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/reader.h"
#include "objfile/sandbox.h"

#define MIB (1 << 20)
#define KEPT_BYTES (4 * MIB)
#define MAX_BYTES (32 * MIB) /* for the names of one window, and again for their results */
#define MEMORY_PARTS 32
#define MAX_BATCH 2048
#define MAX_BATCH_BYTES (MAX_BATCH * (MAX(DEMANGLE_MAX_INPUT, DEMANGLE_MAX_OUTPUT) + 8))
#define CHILD_BYTES (64 * MIB)
#define RUNS_IN_BUDGET 4

/* In: the style in a byte, then strings. Out: a string for each, written as soon as it is known. */
static int serve(const struct sandbox_job *job, struct error *err)
{
	int in_fd = job->in_fd, out_fd = job->out_fd;
	AUTO(bytes) struct bytes input = {};

	if (lseek(in_fd, 0, SEEK_SET) < 0 || file_read_fd(in_fd, MAX_BATCH_BYTES, &input) < 0)
		return error_msg(err, -EIO, "the names are unreadable");

	struct reader r = reader_of(input.items, input.len);
	enum demangle_style style = reader_u8(&r);

	for (const char *name; (name = reader_str(&r));) {
		AUTO(free) char *text = demangle(name, style);

		if (file_write_all(out_fd, text ?: "", strlen(text ?: "") + 1) < 0)
			return error_msg(err, -EIO, "the results cannot be written");
	}
	return 0;
}

void demangler_want(struct demangler *demangler, const char *name)
{
	if (demangler->style != DEMANGLE_NONE && demangle_applies(name) &&
	    demangler->names.arena.total < memory_share(MAX_BYTES, MEMORY_PARTS))
		interner_add_str(&demangler->names, name);
}

static int write_batch(const struct demangler *demangler, size_t end, int fd)
{
	AUTO(bytes) struct bytes batch = {};

	vec_push(&batch, (uint8_t)demangler->style);
	for (uint32_t id = (uint32_t)demangler->results.len; id < end; id++)
		vec_append(&batch, interner_get(&demangler->names, id),
			   interner_len(&demangler->names, id) + 1);
	return file_write_all(fd, batch.items, batch.len);
}

static void read_results(struct demangler *demangler, size_t end, int fd)
{
	AUTO(bytes) struct bytes output = {};

	if (lseek(fd, 0, SEEK_SET) < 0 || file_read_fd(fd, MAX_BATCH_BYTES, &output) < 0)
		return;

	struct reader r = reader_of(output.items, output.len);

	for (const char *text; demangler->results.len < end && (text = reader_str(&r));) {
		bool keep =
			text[0] && demangler->arena.total < memory_share(MAX_BYTES, MEMORY_PARTS);
		const char *copy = keep ? arena_dup(&demangler->arena, text, strlen(text)) : NULL;

		vec_push(&demangler->results, copy);
	}
}

static int run_batch(struct demangler *demangler, uint32_t limit_ms, struct error *err)
{
	AUTO(fd) int in_fd = memfd_create("smolder-mangled", MFD_CLOEXEC);
	AUTO(fd) int out_fd = memfd_create("smolder-demangled", MFD_CLOEXEC);
	size_t first = demangler->results.len;
	size_t end = MIN(first + MAX_BATCH, interner_count(&demangler->names));

	if (in_fd < 0 || out_fd < 0 || write_batch(demangler, end, in_fd) < 0)
		return error_set(err, -errno, "pass the names");

	int code = sandbox_run(&(struct sandbox_job){ .run = serve,
						      .in_fd = in_fd,
						      .out_fd = out_fd,
						      .limit_ms = limit_ms,
						      .memory_bytes = memory_share(CHILD_BYTES, 4),
						      .output_bytes = MAX_BATCH_BYTES },
			       err);

	read_results(demangler, end, out_fd);
	if (demangler->results.len == end)
		return 0;
	if (code != -ETIME && code != -ECANCELED)
		return code < 0 ? code : error_msg(err, -EIO, "results are missing");
	/* On a busy host any name can be the one that runs out of time, so it gets a whole turn. */
	if (code == -ECANCELED || demangler->results.len == first) {
		log_warn("demangle %.80s: %s",
			 (const char *)interner_get(&demangler->names, demangler->results.len),
			 err->text);
		vec_push(&demangler->results, NULL);
	}
	return 0;
}

void demangler_run(struct demangler *demangler, uint32_t budget_ms)
{
	uint64_t deadline_ns = clock_mono_ns() + budget_ms * NS_PER_MS;
	struct error err;

	while (demangler->results.len < interner_count(&demangler->names) &&
	       clock_mono_ns() < deadline_ns) {
		if (run_batch(demangler, budget_ms / RUNS_IN_BUDGET, &err) < 0) {
			log_warn("demangle names: %s", err.text);
			return;
		}
	}
}

const char *demangler_get(const struct demangler *demangler, const char *name)
{
	uint32_t id;

	if (!demangle_applies(name) || !interner_find(&demangler->names, name, strlen(name), &id) ||
	    id >= demangler->results.len)
		return name;
	return demangler->results.items[id] ?: name;
}

void demangler_trim(struct demangler *demangler)
{
	if (demangler->names.arena.total + demangler->arena.total > KEPT_BYTES ||
	    !memory_has_room(MEMORY_FOR_CACHES, 0))
		demangler_fini(demangler);
}

void demangler_fini(struct demangler *demangler)
{
	interner_fini(&demangler->names);
	vec_fini(&demangler->results);
	arena_fini(&demangler->arena);
	*demangler = (struct demangler){ .style = demangler->style };
}

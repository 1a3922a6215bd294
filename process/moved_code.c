/*
 * Code that a program has copied onto huge pages, as Node, PHP and MySQL can. The copy is anonymous
 * memory at the address where the file's code was, so the file is still mapped beside it. If the
 * bytes match those of the file's segment, the mapping is treated as the file's from then on.
 */
#include "process/table.h"

#include <elf.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "process/procfs.h"
#include "process/read/target_memory.h"

#define MAX_SEGMENTS 64
#define CHUNK_BYTES ((size_t)64 << 10)
/* The memory can be mapped, and so come to our notice, a moment before it has been filled. */
#define TRIES 3
#define PAUSE_US 100000

struct origin_job {
	struct job job;
	struct processes *processes;
	struct process *process;
	struct mapping *mapping;

	/* The worker's. */
	pid_t pid;
	uint64_t start, end;
	struct mapping *file; /* a mapping of the file that it was copied from, or NULL */
	uint64_t file_off;
};

static bool bytes_match(pid_t pid, uint64_t addr, int fd, uint64_t file_off, uint64_t size)
{
	AUTO(free) uint8_t *theirs = xmalloc(2 * CHUNK_BYTES);
	uint8_t *files = theirs + CHUNK_BYTES;

	for (uint64_t done = 0; done < size; done += CHUNK_BYTES) {
		size_t len = MIN(size - done, CHUNK_BYTES);

		if (!target_memory_read(pid, addr + done, theirs, len) ||
		    pread(fd, files, len, (off_t)(file_off + done)) != (ssize_t)len ||
		    memcmp(theirs, files, len) != 0)
			return false;
	}
	return true;
}

/* @bias is what the loader added to the file's addresses. */
static bool is_copy_of(struct origin_job *job, int fd, const Elf64_Phdr *code, uint64_t bias)
{
	uint64_t code_start = code->p_vaddr + bias;
	uint64_t start = MAX(job->start, code_start);
	uint64_t end = MIN(job->end, code_start + code->p_filesz);

	if (code->p_type != PT_LOAD || !(code->p_flags & PF_X) || start >= end)
		return false;
	job->file_off = code->p_offset + (job->start - code_start);
	for (int tries = 1;
	     !bytes_match(job->pid, start, fd, job->file_off + (start - job->start), end - start);
	     tries++)
		if (tries == TRIES || usleep(PAUSE_US) < 0)
			return false;
	return true;
}

static size_t read_segments(int fd, Elf64_Phdr segments[MAX_SEGMENTS])
{
	Elf64_Ehdr header;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(*segments))
		return 0;

	ssize_t got = pread(fd, segments, MIN(header.e_phnum, MAX_SEGMENTS) * sizeof(*segments),
			    (off_t)header.e_phoff);

	return (size_t)MAX(got, 0) / sizeof(*segments);
}

static bool was_copied_from(struct origin_job *job, const struct mapping *neighbour)
{
	const struct mapping_info *info = &neighbour->info;
	struct file_ref ref = process_file_ref(&(struct process){ .pid = job->pid }, neighbour);
	uint64_t page = (uint64_t)getpagesize(), last_bias = 1;
	Elf64_Phdr segments[MAX_SEGMENTS];
	struct error err;
	AUTO(fd) int fd = file_ref_open(&ref, &err);
	size_t count = fd < 0 ? 0 : read_segments(fd, segments);

	/* Segments can share a page of the file, so the neighbour may be of either. */
	for (const Elf64_Phdr *own = segments; own < segments + count; own++) {
		uint64_t bias = info->start - info->file_off + own->p_offset - own->p_vaddr;

		if (own->p_type != PT_LOAD || info->file_off < own->p_offset / page * page ||
		    info->file_off >= own->p_offset + own->p_filesz || bias == last_bias)
			continue;
		last_bias = bias;
		for (const Elf64_Phdr *code = segments; code < segments + count; code++)
			if (is_copy_of(job, fd, code, bias))
				return true;
	}
	return false;
}

static void origin_run(struct job *head)
{
	struct origin_job *job = (struct origin_job *)head;
	struct mapping *neighbours[2];

	procfs_find_neighbours(job->pid, job->start, neighbours);
	for (size_t i = 0; i < ARRAY_SIZE(neighbours); i++) {
		if (!job->file && neighbours[i] && was_copied_from(job, neighbours[i]))
			job->file = TAKE(neighbours[i]);
		mapping_unref(neighbours[i]);
	}
}

static void origin_done(struct job *head)
{
	struct origin_job *job = (struct origin_job *)head;

	job->mapping->origin = ORIGIN_KNOWN;
	if (job->file) {
		mapping_adopt_file(job->mapping, job->file, job->file_off);
		processes_bind(job->processes, job->process, job->mapping);
	}
	mapping_unref(job->file);
	mapping_unref(job->mapping);
	process_unref(job->process);
	free(job);
}

void processes_check_origin(struct processes *processes, const struct process *process,
			    struct mapping *mapping)
{
	/* A forked child that is still there may ask next. */
	if (process->ended_ns != PROCESS_CURRENT)
		return;

	struct origin_job *job = xmalloc(sizeof(*job));

	*job = (struct origin_job){ .job = { .run = origin_run, .done = origin_done },
				    .processes = processes,
				    .process = process_ref((struct process *)process),
				    .mapping = mapping_ref(mapping),
				    .pid = process->pid,
				    .start = mapping->info.start,
				    .end = mapping->info.end };
	mapping->origin = ORIGIN_BEING_CHECKED;
	mapping->bound_ns = clock_mono_ns();
	workers_submit(processes->options.workers, &job->job);
}

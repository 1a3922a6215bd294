/*
 * Every process that we may sample, kept up to date by events. A `struct process` is one program
 * image: an exec or a reused pid starts another. Events must come in order of time, and all times
 * are CLOCK_MONOTONIC. Processes older than the agent are read from /proc when first needed.
 */
#pragma once

#include "base/map.h"
#include "base/workers.h"
#include "bpf/abi/shared.h"
#include "process/attachment.h"
#include "process/space.h"

#define PROCESS_CURRENT UINT64_MAX

/* Whether a process is to be profiled. */
enum admission {
	ADMISSION_PENDING, /* ask again once a worker has finished */
	ADMISSION_REFUSED,
	ADMISSION_GRANTED,
	ADMISSION_WITH_HEAP, /* and its heap has been asked for in particular */
};

struct process {
	pid_t pid;
	pid_t ancestors[FILE_REF_ANCESTORS];
	struct process_key key;	    /* as the kernel knows it; all zeroes until a sample tells us */
	uint64_t born_ns, ended_ns; /* ended_ns is PROCESS_CURRENT for the pid's latest image */
	uint64_t leader_exit_ns;    /* when its main thread exited; 0 if no event has said so */
	struct space *space;
	bool gone; /* it has exited or run exec, as opposed to our having lost track */
	bool leader_exited;
	bool loading;
	bool awaits_long_list;	  /* so it has a share of the room for mappings already */
	bool is_wanted;		  /* someone has asked for its mappings, so it is never ignored */
	bool sampled;		  /* it has been admitted with a sample */
	enum admission admission; /* as last decided */
	uint64_t load_started_ns;
	uint64_t load_failed_ns; /* or when a mapping last had no room */
	uint64_t rests_until_ns; /* its list of mappings is too long to read again before then */
	uint32_t refs;
	struct process_attachment *attachments;
	struct process *older; /* what had the pid before */
};

enum process_change {
	PROCESS_FORKED,
	PROCESS_STARTED,  /* by exec, or before we knew of it */
	PROCESS_MAPPED,	  /* it has more code */
	PROCESS_REMAPPED, /* some of its addresses mean something else now */
	PROCESS_DOUBTED,  /* events were lost, so it may have been either */
	PROCESS_ENDED,
};

struct processes_options {
	struct objfiles *files;
	struct workers *workers;
	bool track_all; /* otherwise only those named to processes_at() */
	bool track_children;
	void (*changed)(void *ctx, struct process *process, enum process_change change);
	/* Optional. @sample may be NULL. */
	enum admission (*admit)(void *ctx, struct process *process,
				const struct trace_head *sample);
	/* Optional. Called once, for a process's first admitted sample. */
	void (*sampled)(void *ctx, struct process *process);
	/* Must deliver every event up to the present. */
	void (*catch_up)(void *ctx);
	void *ctx;
};

struct processes;

MUST_CHECK struct processes *processes_new(const struct processes_options *options);
void processes_free(struct processes *processes); /* accepts NULL */

struct process *process_ref(struct process *process); /* returns @process */
void process_unref(struct process *process);	      /* accepts NULL */
/* False once it has ended, or has exited and is yet to be noticed. */
bool process_is_running(const struct process *process);
/* Whether we knew by @time_ns that it had exited or run exec. */
bool process_was_gone(const struct process *process, uint64_t time_ns);

/* Events */
void processes_fork(struct processes *processes, pid_t pid, pid_t parent, uint64_t time_ns);
void processes_exec(struct processes *processes, pid_t pid, uint64_t time_ns);
void processes_mmap(struct processes *processes, pid_t pid, const struct mapping_info *info,
		    const char *path);
void processes_leader_exit(struct processes *processes, pid_t pid, uint64_t time_ns);
/*
 * Events between the two times are missing, so what we knew is checked against /proc when next
 * needed.
 */
void processes_lost_events(struct processes *processes, uint64_t from_ns, uint64_t until_ns);

/* These two never fail. What they return is borrowed until the next thinning or reaping. */
struct process *processes_at(struct processes *processes, pid_t pid, uint64_t time_ns);
struct process *processes_for_key(struct processes *processes, const struct process_key *key,
				  uint64_t time_ns);

/* The latest image of @pid, or NULL if we know of none. */
struct process *processes_find(const struct processes *processes, pid_t pid);

/* Nothing of a process may be indexed or probed before this grants it. @sample may be NULL. */
enum admission processes_admit(struct processes *processes, struct process *process,
			       const struct trace_head *sample);
/* True once the mappings are as well known as they will be. If not, starts reading them. */
bool processes_load(struct processes *processes, struct process *process);
/* The same, if only the mappings at @time_ns matter. */
bool processes_load_as_of(struct processes *processes, struct process *process, uint64_t time_ns);
/*
 * Forgets the mappings of a process that nobody has wanted, and follows them no more. If it is
 * wanted after all, they are read from /proc.
 */
void process_ignore(struct process *process);
/* Does that to every process from before @born_ns whose pid is not a key of @pids. */
void processes_ignore_others(struct processes *processes, const struct map *pids, uint64_t born_ns);
/* Starts indexing the file behind @mapping, unless that has been done. */
void processes_bind(struct processes *processes, const struct process *process,
		    struct mapping *mapping);
struct file_ref process_file_ref(const struct process *process, const struct mapping *mapping);

/* Ends the processes that have exited. */
void processes_notice_exits(struct processes *processes, uint64_t now_ns);
/*
 * If many have started lately, forgets those that had ended by @time_ns. Whoever has a reference to
 * one still finds all its mappings.
 */
void processes_thin(struct processes *processes, uint64_t time_ns, uint64_t now_ns);
/* Forgets what no sample from @time_ns on can need. */
void processes_reap(struct processes *processes, uint64_t time_ns);
/* Those that there was no memory for. Stacks end where they would enter one. */
uint64_t processes_nr_dropped_mappings(const struct processes *processes);
size_t processes_count(const struct processes *processes);

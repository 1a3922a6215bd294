/* The layout of everything that BPF and user space exchange, apart from unwind rows. */
#pragma once

#include <linux/types.h>

#include "bpf/abi/arch.h"
#include "bpf/abi/rows.h"

#define MAX_USER_FRAMES 512
#define MAX_KERNEL_FRAMES 127
#define NAME_SIZE 16 /* TASK_COMM_LEN */

/* Counts are in fixed point, because a sampled allocation stands for a fraction of objects. */
#define COUNT_SHIFT 16
#define COUNT_ONE (1ULL << COUNT_SHIFT)

enum sample_kind {
	SAMPLE_CPU,
	SAMPLE_ALLOC,
	SAMPLE_FAULT,
	SAMPLE_OFFCPU, /* its bytes are nanoseconds */
	NR_SAMPLE_KINDS,
	/* These go into no profile of their own. */
	SAMPLE_WAKER = NR_SAMPLE_KINDS, /* the thread that ended a wait, or that had the CPU */
	SAMPLE_DEATH,			/* its bytes are the process's anonymous pages */
};

/* One program image in one process. A pid alone is reused, and survives exec. */
struct process_key {
	__u64 start_ns;
	__u32 pid; /* in the agent's PID namespace */
	__u32 exec_id;
};

static inline int same_process(const struct process_key *a, const struct process_key *b)
{
	return a->pid == b->pid && a->start_ns == b->start_ns && a->exec_id == b->exec_id;
}

/* Walking */

#define MAX_HIJACKED 4
/* A frame pointer further than this above the stack pointer is some other value. */
#define MAX_FRAME_SIZE (16 << 20)

/* The registers of one frame. */
struct cursor {
	__u64 pc;		  /* inside the instruction: a return address is stored less one */
	__u64 regs[ARCH_NR_REGS]; /* by DWARF number */
	__u32 known;		  /* a bit for each of regs */
	__u32 guessed;		  /* reached by a frame pointer, so it may not be a frame at all */
	__u64 code_mask;	  /* clears a return address's signature, if ARCH_SIGNS_RETURNS */
	/* A return probe replaces a return address with its trampoline's. These undo that. */
	__u64 trampoline;
	struct {
		__u64 slot, ra;
	} hijacked[MAX_HIJACKED];
};

/* The first stack is at the top of the address space, whose size the kernel's build chooses. */
static inline __u64 code_mask_below(__u64 first_stack)
{
	for (int shift = 1; shift < 64; shift *= 2)
		first_stack |= first_stack >> shift;
	return first_stack;
}

enum stack_end {
	STACK_WHOLE, /* it reaches the thread's root, or the thread has no user stack */
	STACK_STUCK, /* no rule, or no readable memory, leads further */
	STACK_TOO_DEEP,
	STACK_NO_ROOM,	 /* a copy was needed and there was no room for it */
	STACK_COPIED,	 /* not an end yet: user space goes on from the cursor */
	STACK_NO_INDEX,	 /* user space only: a file's index did not come in time */
	STACK_REMAPPED,	 /* user space only: other code was mapped where a frame was */
	STACK_UNREAD,	 /* a waiting thread's user stack could not be had */
	STACK_COARSENED, /* user space only: its callers were given up, as memory was short */
	/* User space only: it crossed a runtime that we cannot read, by frame pointers. */
	STACK_GUESSED,
	NR_STACK_ENDS,
};

/* Records on the ring buffer */

enum record_type {
	RECORD_TRACE,
	RECORD_PAGE,
	RECORD_NOTICE,
	RECORD_CGROUP,
	RECORD_RUNTIME_STACK, /* these two are in bpf/abi/runtime.h */
	RECORD_SYMBOL,
	RECORD_LABELS,	   /* in bpf/abi/labels.h */
	RECORD_CODE_STACK, /* in bpf/abi/code.h */
};

#define TRACE_KERNEL_THREAD 1
#define TRACE_NO_PAGES 2  /* a copy of a stack that could not be read */
#define TRACE_32_BIT 4	  /* its stack has words of 4 bytes, and only user space can walk it */
#define TRACE_GENERATED 8 /* a code_stack came ahead of it */
#define TRACE_WAIT_SHIFT 4
#define TRACE_WAIT_MASK 0x70	   /* an enum wait_reason */
#define TRACE_LABELLED 0x80	   /* a label_record came ahead of it */
#define TRACE_INTERPRETED 0x100	   /* a runtime_stack came ahead of it */
#define TRACE_JAVA_HEAP 0x200	   /* an object in the Java heap; its one label is its class */
#define TRACE_REPEATED_DEATH 0x400 /* it has no frames, and counts a crash loop's deaths */
#define TRACE_BYSTANDER 0x800	   /* killed for memory that another process asked for */
#define TRACE_OUTSIDER 0x1000 /* a waker out of scope; the head is of the thread that it woke */
#define TRACE_KERNEL_OUTSIDER 0x2000 /* that waker is a kernel thread */
#define TRACE_OTHER_STACK_CUT 0x4000 /* the ring had no room for a PAGE_OF_OTHER_STACK */
#define TRACE_EXCLUDED 0x8000 /* user space only: it has no frames, and goes into no profile */
#define TRACE_GO_HEAP 0x10000 /* user space only: from the records of Go's runtime */

/* A stack, and the first sample that had it. Later ones go to the count table under its hash. */
struct trace_head {
	__u16 type;
	__u16 scratch; /* which writer: ties a copied stack to its pages */
	__u32 epoch;   /* of the window */
	__u64 hash;
	__u64 time_ns;	  /* CLOCK_MONOTONIC, as everywhere here */
	__u64 generation; /* of the mappings that the walk used; 0 for none */
	__u64 count, bytes;
	struct process_key process;
	__u64 cgroup; /* the id of the one that labels come from; 0 if unknown */
	char comm[NAME_SIZE], thread_name[NAME_SIZE];
	__u16 nr_kernel, nr_user;
	__u8 kind;    /* enum sample_kind */
	__u8 end;     /* enum stack_end */
	__u16 signal; /* of a death; else 0 */
	__u32 flags;
	__u32 phase;  /* of an allocation that a uprobe saw; else 0. See bpf/abi/heap.h. */
	__u32 family; /* shared by the processes that descend from one exec by forks alone; or 0 */
	__u32 waker;  /* of a wait; else 0. See bpf/abi/waits.h. */
	/* Then the kernel's frames and the user's, each leaf first. For STACK_COPIED, a cursor. */
};

#define COPY_PAGE_SIZE 4096 /* the least that a real page can be */
#define COPY_MAX_PAGES 64
#define PAGE_OF_OTHER_STACK 0xffffffff

/* Part of a copied stack. Its pages come in rising order, ahead of its trace. */
struct page_record {
	__u16 type;
	__u16 scratch;
	__u32 nth; /* 0 starts a new copy; those with PAGE_OF_OTHER_STACK come last, in any order */
	__u64 addr;
	__u8 data[COPY_PAGE_SIZE];
};

enum notice {
	/* Uprobes filter on the main thread, so the kernel may remove them at any time from now. */
	NOTICE_LEADER_LEFT,
	NOTICE_BUDGET_SPENT,
};

/* Something about a process that user space must act on at once. */
struct notice_record {
	__u16 type;
	__u16 notice; /* enum notice */
	__u32 pid;
	__u64 time_ns;
};

#define CGROUP_RECORD_LEVELS 12
#define CGROUP_NAME_SIZE 256

/* It comes ahead of a window's first trace from the cgroup, and is cut after @len. */
struct cgroup_record {
	__u16 type;
	__u16 reserved;
	__u32 len;
	__u64 id;
	char names[2032]; /* of the cgroup and then its ancestors, each with a NUL */
};

/* Counting */

#define COUNT_PROBES 8

/* Each CPU has two open-addressed tables of these. The epoch's lowest bit picks the live one. */
struct count_slot {
	__u64 hash; /* 0 while free */
	__u64 count, bytes;
	__u64 last_ns;
};

enum bpf_counter {
	BPF_CPU_SAMPLES,
	BPF_ALLOC_SAMPLES,
	BPF_FAULT_SAMPLES,
	BPF_LOST_RING_FULL,
	BPF_LOST_NO_SCRATCH,
	BPF_LOST_CALLS_FULL,
	BPF_LOST_LIVE_FULL,
	BPF_LIVE_THINNED,
	BPF_WALKED_SAMPLES, /* CPU samples that needed no copy, and what they cost */
	BPF_WALKED_FRAMES,
	BPF_WALKED_NS,
	BPF_COPIED_NS,
	BPF_EXCLUDED,
	BPF_OFFCPU_SAMPLES,
	BPF_LOST_WAITS_FULL,
	BPF_LOST_LABELS,
	BPF_RUNTIME_DISCARDED,
	BPF_OOM_KILLS,
	BPF_CRASHES,
	NR_BPF_COUNTERS,
};

struct cpu_state {
	__u64 writers[2];   /* programs now using each count table */
	__u64 counters[30]; /* by enum bpf_counter */
};

/* Tables for the walk, which user space writes in place */

#define TABLE_WAYS 4

/* How each slot of a table of processes starts. */
struct slot_head {
	__u32 seq; /* odd while the slot is being written */
	__u32 others;
	struct process_key key;
};

#define MAX_TABLE_MAPPINGS 64
#define FILE_NO_TABLE 0		  /* anonymous code, or a file that could not be indexed */
#define FILE_GENERATED 0xfffffffe /* anonymous code that a runtime's walker steps */
#define FILE_UNKNOWN 0xffffffff	  /* not indexed yet */

struct table_mapping {
	__u64 start, file_off;
	__u32 size;
	__u32 file; /* its serial number */
};

/* A process's executable mappings, in one of the TABLE_WAYS slots that its pid picks. */
struct process_table {
	__u32 seq; /* odd while it is being written */
	__u16 nr_mappings;
	__u16 complete; /* the process has no other code */
	struct process_key key;
	/* When the addresses last took on a new meaning. No two tables ever share a value. */
	__u64 generation;
	/*
	 * If the process has a code_table: its walker, and the generated code in the runtime's
	 * file.
	 */
	struct table_runtime {
		__u32 walker, file, file_off, size;
	} runtime;
	struct table_mapping mappings[MAX_TABLE_MAPPINGS]; /* sorted */
};

#define GRANULE_KEY(file, granule) ((__u64)(file) << 32 | (granule))
#define GRANULE_NO_TABLE 0xffffffff

/* Where a granule's rows are in the pool, in units of ROWS_ALIGN bytes. */
struct granule_set {
	struct {
		__u64 key; /* 0 while free */
		__u32 pos;
		__u32 reserved;
	} ways[TABLE_WAYS];
};

static inline __u64 mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ (hash >> 29);
}

/* @nr_sets is a power of two. */
static inline __u32 set_of(__u64 key, __u32 nr_sets)
{
	return (__u32)(mix(0, key) >> 32) & (nr_sets - 1);
}

/* Scope */

#define PID_LIMIT (4 * 1024 * 1024) /* PID_MAX_LIMIT */
#define MAX_SCOPE_CGROUPS 16

struct scope_cgroup {
	__u64 id;	 /* its directory's inode number */
	__u64 hierarchy; /* 0 for cgroup v2 */
};

#define NR_EXCLUSION_SETS 512

struct exclusion_set {
	__u64 keys[TABLE_WAYS];
};

static inline __u64 exclusion_of_cgroup(__u64 id)
{
	return mix(1, id) | 1;
}

/* A process that moves or renames itself is judged anew. */
static inline __u64 exclusion_of_process(const struct trace_head *head)
{
	const __u64 *comm = (const __u64 *)head->comm;
	__u64 hash = mix(mix(0, head->process.start_ns),
			 (__u64)head->process.pid << 32 | head->process.exec_id);

	return mix(mix(mix(hash, head->cgroup), comm[0]), comm[1]) | 1;
}

#define KERNEL_NAME_SIZE 600 /* KSYM_NAME_LEN, and a module's name */

_Static_assert(sizeof(struct cursor) == 96 + 8 * ARCH_NR_REGS, "cursor layout changed");
_Static_assert(sizeof(struct trace_head) == 128, "trace_head layout changed");
_Static_assert(sizeof(struct cpu_state) == 256 && NR_BPF_COUNTERS <= 30, "cpu_state overflows");
_Static_assert(sizeof(struct process_table) == 48 + 24 * MAX_TABLE_MAPPINGS, "layout changed");
_Static_assert(sizeof(struct granule_set) == 64, "a granule_set is one cache line");

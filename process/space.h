/*
 * A process's executable mappings over time. The kernel reports no unmapping, so a mapping holds
 * until another takes its addresses. A fork shares its parent's space until either changes it
 * while both run.
 */
#pragma once

#include "process/itree.h"
#include "process/mapping.h"

#define SPAN_LIVE UINT64_MAX

/* The addresses in @node belonged to @mapping from its mapped_ns until @until_ns. */
struct span {
	struct itree_node node;
	uint64_t until_ns;
	struct mapping *mapping;
};

struct space {
	struct itree spans;
	size_t nr_live, nr_retired;
	uint64_t remapped_ns;	  /* when an address last took on a new meaning */
	char *exe_path;		  /* NULL until known */
	struct mapping *jit_dump; /* the latest, or NULL */
	bool may_generate_code;
	bool saw_exec;
	bool has_heap_library, preloads_heap_library; /* it is never unloaded */
	bool complete;				      /* we saw the exec, or have read /proc */
	bool lacks_mappings; /* some had no room, so /proc is worth reading again */
	bool is_ignored;     /* nobody has wanted its mappings, so they are not followed */
	/* Events between these times were missed, and /proc has not been read since. Or zeroes. */
	uint64_t unsure_from_ns, unsure_until_ns;
	uint64_t pruned_ns;
	/*
	 * Of the processes that share it: those that have not ended, and when the others last did.
	 */
	uint32_t nr_running;
	uint64_t left_ns;
	uint32_t refs;
};

MUST_CHECK struct space *space_new(void);
struct space *space_ref(struct space *space); /* returns @space */
void space_unref(struct space *space);	      /* accepts NULL */
/* Gives the caller a space of its own to change, in place of a shared one. */
void space_unshare(struct space **space);

/* Adds a new mapping, retiring what was under it. True if that was other than anonymous code. */
bool space_map(struct space *space, struct mapping *mapping);
/* Adds a mapping from /proc, unless an event has already told of any of its addresses. */
void space_fill(struct space *space, struct mapping *mapping);
/*
 * Events between the two times are missing. Until space_verify(), no earlier span can be trusted.
 */
void space_doubt(struct space *space, uint64_t from_ns, uint64_t until_ns);
/*
 * Ends that doubt up to @read_ns, when /proc listed @mappings, in ascending order. A span that they
 * bear out is taken to have held all along, and the others to have ended when the doubt began.
 * Returns whether there were any others.
 */
bool space_verify(struct space *space, struct mapping *const *mappings, size_t count,
		  uint64_t read_ns);
/* Forgets spans that no sample has needed, until at most @most are left. Returns how many went. */
size_t space_thin(struct space *space, size_t most);
/* Forgets the spans that were retired before @time_ns. */
void space_prune(struct space *space, uint64_t time_ns);

/* The span that held @addr at @time_ns, or NULL. It is valid until the space changes. */
struct span *space_find(const struct space *space, uint64_t addr, uint64_t time_ns);
/* When other code first replaced that at @addr, later than @after_ns; SPAN_LIVE if it has not. */
uint64_t space_remapped_at(const struct space *space, uint64_t addr, uint64_t after_ns);
/* The first live span that ends above @addr, or NULL. */
struct span *space_next(const struct space *space, uint64_t addr);

static inline size_t space_nr_spans(const struct space *space)
{
	return space->nr_live + space->nr_retired;
}

/* Whether all that was mapped at @time_ns is known. */
static inline bool space_is_sure_at(const struct space *space, uint64_t time_ns)
{
	return !space->unsure_until_ns || time_ns < space->unsure_from_ns;
}

#define space_for_each(it, space) \
	for (struct span *it = space_next(space, 0); it; it = space_next(space, it->node.end))

/*
 * When requests may start, going by how earlier ones ended. It tells a server that is down, which
 * pauses everything, from one request that fails while the others pass, which waits alone. It reads
 * no clock.
 */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

#define PACING_MAX_BACKOFF_NS (30 * NS_PER_SEC)
#define PACING_MAX_RETRY_AFTER_NS (300 * NS_PER_SEC)
/* A request that fails this often while most others pass is taken never to pass. */
#define PACING_MAX_STRIKES 10
/* So many different requests do not fail one after another through faults of their own. */
#define PACING_OUTAGE_FAILURES 8

struct pacing_tally {
	uint64_t accepted, failed; /* failed counts first tries alone */
};

struct pacing {
	size_t max_active, allowed; /* throttling halves allowed, and replies grow it back */
	unsigned int nr_probes;	    /* since the server last took a request; 0 while it is well */
	unsigned int nr_failed_in_a_row; /* first tries */
	uint64_t next_probe_ns;
	uint64_t held_until_ns; /* the server asked for this, so no success lifts it */
	struct pacing_tally tally;
	uint64_t random;
};

/* What is known of one request. */
struct pacing_record {
	uint64_t next_try_ns;
	unsigned int failures, strikes;
	struct pacing_tally seen; /* when it was made, or last got a strike */
};

enum pacing_failure {
	PACING_UNAVAILABLE, /* no reply, or one that says nothing would pass */
	PACING_FAILED,	    /* a fault of the server's, or of this request */
	PACING_THROTTLED,
	PACING_MISDIRECTED, /* the URL or the credentials are wrong */
};

/* @seed should differ between hosts. */
void pacing_init(struct pacing *pacing, size_t max_active, uint64_t seed);
struct pacing_record pacing_new_record(const struct pacing *pacing);
static inline bool pacing_is_paused(const struct pacing *pacing)
{
	return pacing->nr_probes;
}

/*
 * When another request may start beside @nr_active, or UINT64_MAX for not before one ends. A
 * quarter of the room is kept for @fresh ones.
 */
uint64_t pacing_next_start_ns(const struct pacing *pacing, size_t nr_active, bool fresh);
void pacing_started(struct pacing *pacing, uint64_t now_ns);
/* The server gave a final answer, which shows that it is up. */
void pacing_answered(struct pacing *pacing, bool accepted);
/* Sets when to try again, and returns false if that is hopeless. @retry_after_ns may be 0. */
bool pacing_failed(struct pacing *pacing, struct pacing_record *record, enum pacing_failure failure,
		   uint64_t retry_after_ns, uint64_t now_ns);

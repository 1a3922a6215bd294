/*
 * The record of a process that crashed or was killed for memory. Each is a directory under
 * STATE/incidents, with a description in JSON and hard links to the windows that led up to it. So
 * the windows outlast merging at no cost in CPU, and the directory is itself a store that reports
 * can read. docs/internals/store.md gives the format.
 */
#pragma once

#include "base/strings.h"
#include "profile/labels.h"

#define INCIDENTS_DIR "incidents"
#define INCIDENT_FILE "incident.json"
#define INCIDENT_CAUSE_OOM "oom"
/* The function of an OOM kill that neither the heap nor an allocation of its own explains. */
#define INCIDENT_BYSTANDER "[another process allocated]"

/* All zeroes is an empty one. It owns its strings. */
struct incident {
	uint64_t id;
	uint64_t time_ns;	 /* Unix time */
	uint64_t count, last_ns; /* of this death and the later ones like it */
	char *cause;		 /* INCIDENT_CAUSE_OOM, or a signal's name such as "SIGSEGV" */
	char *function;	     /* the largest holder of memory, or else the one that was running */
	uint64_t heap_bytes; /* in use at the end; 0 if the heap was not profiled */
	uint64_t function_bytes; /* 0 unless the function is the holder */
	uint64_t resident_bytes; /* its anonymous memory; 0 if unknown */
	bool is_repeat; /* not stored: it has no stack, and only adds to the count of one like it */
	struct labels labels;
	struct strings stack; /* the dying thread's, leaf first */
};

struct incidents {
	struct incident *items;
	size_t len, cap;
};

void incident_fini(struct incident *incident);
void incidents_fini(struct incidents *incidents);

/* Its service's name, or its process's. */
const char *incident_service(const struct incident *incident);
/* "killed for memory" or "SIGSEGV". */
const char *incident_cause_text(const struct incident *incident);
/* The caller frees it. */
MUST_CHECK char *incident_path(const char *state_dir, uint64_t id);
/* Of the directory that is called @name, or 0 if that is no incident's. */
uint64_t incident_parse_id(const char *name);

struct json_t;
MUST_CHECK struct json_t *incident_to_json(const struct incident *incident);
/* Fills the empty @out, in order of id. It skips any that it cannot read. */
MUST_CHECK int incidents_list(const char *state_dir, struct incidents *out, struct error *err);

static inline void cleanup_incidents(struct incidents *incidents)
{
	incidents_fini(incidents);
}

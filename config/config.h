/*
 * The settings of one run, from flags, then SMOLDER_* variables, then an INI file, then the
 * defaults. config/settings.c lists them. Loading checks their form and that they agree; whether a
 * pid, a cgroup or a path exists is for whoever uses it.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/log.h"
#include "discovery/rules.h"
#include "profile/format.h"
#include "profile/labels.h"
#include "uploader/protocol.h"

#define CONFIG_DEFAULT_FILE "/etc/smolder/smolder.conf"
#define CONFIG_MAX_SETTINGS 96
#define CONFIG_AUTO UINT64_MAX
#define CONFIG_LEAST_MEMORY_BYTES (UINT64_C(64) << 20)

enum config_action {
	CONFIG_RUN,
	CONFIG_SHOW_HELP,
	CONFIG_SHOW_VERSION,
};

enum config_unwinder {
	CONFIG_UNWINDER_AUTO,
	CONFIG_UNWINDER_COPY,
	CONFIG_UNWINDER_FP,
	CONFIG_UNWINDER_PERF,
};

enum config_symbols {
	CONFIG_SYMBOLS_LOCAL,
	CONFIG_SYMBOLS_NONE,
};

enum config_demangle {
	CONFIG_DEMANGLE_SHORT,
	CONFIG_DEMANGLE_FULL,
	CONFIG_DEMANGLE_NONE,
};

enum config_heap_mode {
	CONFIG_HEAP_AUTO,
	CONFIG_HEAP_UPROBE,
	CONFIG_HEAP_PRELOAD,
	CONFIG_HEAP_INJECT,
	CONFIG_HEAP_OFF,
};

enum config_heap_snapshot {
	CONFIG_SNAPSHOT_LAST,
	CONFIG_SNAPSHOT_PEAK,
};

enum config_program_labels {
	CONFIG_PROGRAM_LABELS_ON,
	CONFIG_PROGRAM_LABELS_OFF,
};

enum config_source {
	CONFIG_FROM_DEFAULT,
	CONFIG_FROM_CREDENTIAL,
	CONFIG_FROM_FILE,
	CONFIG_FROM_ENV,
	CONFIG_FROM_FLAG,
};

struct config_origin {
	enum config_source source;
	int line; /* in the file */
};

struct config_pids {
	pid_t *items;
	size_t len, cap;
};

/* A string that is unset or empty is NULL. */
struct config {
	enum config_action action; /* unless it is CONFIG_RUN, nothing else is filled in */
	char **command;		   /* NULL, or what follows "--" in argv, with its NULL */
	char *file;		   /* the INI file that was read */

	bool oneshot;
	unsigned int kinds; /* of PROFILE_KIND_BIT(); never empty */
	uint64_t frequency_hz;
	struct config_pids pids; /* without duplicates */
	bool no_children;
	struct strings cgroups;
	struct rule_texts rules;
	enum config_program_labels program_labels;
	char *node_name, *kube_api, *kube_credentials;

	uint64_t duration_ns; /* 0: until the command exits or, in the daemon, a signal comes */
	char *output;	      /* "-" is stdout */
	enum profile_format format; /* as given, else by the name of the output, else pprof */
	char *sample_type;
	bool as_root;

	char *url;
	enum protocol_id protocol;
	struct http_options http;
	uint64_t interval_ns;
	struct labels labels;
	char *state_dir;
	uint64_t store_bytes, store_age_ns;
	uint64_t upload_requests, backlog_rate;

	enum config_symbols symbols;
	enum config_demangle demangle;

	uint64_t memory_limit_bytes; /* or CONFIG_AUTO */
	uint64_t cpu_limit_ppm;	     /* of one CPU; 0 for none, or CONFIG_AUTO */

	char *cache_dir;
	uint64_t cache_bytes;
	char *debug_dirs;
	uint64_t lines_wait_ns;
	enum config_unwinder unwinder;
	bool trust_kernel;
	uint64_t unwind_table_bytes;
	enum config_heap_mode heap_mode;
	enum config_heap_snapshot heap_snapshot;
	uint64_t heap_overhead_ppm; /* 0: no limit */
	uint64_t fault_period;
	uint64_t heap_sample_bytes; /* 1: every call */
	uint64_t heap_live_samples; /* 0: automatic */
	char *stats_path;
	enum log_level log_level;
	enum log_format log_format;
	char *listen, *listen_token_file;

	struct config_origin origins[CONFIG_MAX_SETTINGS]; /* by row of the table */
};

/*
 * @argv is as main() gets it, and must outlive @config; @envp is `environ`. Call config_fini()
 * whether or not this succeeds.
 */
MUST_CHECK int config_load(struct config *config, char **argv, char **envp, struct error *err);
void config_fini(struct config *config);

/*
 * `smolder check-config [FILE] [flags]`, with @argv starting at "check-config". Prints the
 * effective settings to @out as an INI file, each with its source.
 */
MUST_CHECK int config_check(char **argv, char **envp, FILE *out, struct error *err);
void config_print_help(FILE *out);
void config_print_version(FILE *out);
/* The generated part of docs/reference/settings.md. */
void config_print_reference(FILE *out);

static inline bool config_wants(const struct config *config, enum profile_kind kind)
{
	return config->kinds & PROFILE_KIND_BIT(kind);
}

/* Whether the kernel is told which processes to sample, as opposed to all of them. */
static inline bool config_is_scoped(const struct config *config)
{
	return config->pids.len || config->cgroups.len || config->command;
}

static inline void cleanup_config(struct config *config)
{
	config_fini(config);
}

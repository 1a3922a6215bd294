#include "config/settings.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/units.h"
#include "config/spelling.h"

#define SETTINGS_STRUCT struct config
#include "config/fields.h"

#define MINUTE (60 * NS_PER_SEC)
#define DAY (1440 * MINUTE)

#define NAMES(member, what) ITEMS(rules.member, what, ",\n", 256)
#define RULES(member, what, checker) \
	ITEMS(rules.member, what, ";\n", 256), .check = (checker), .reloads = true

static const char *const protocols[] = { [PROTOCOL_PYROSCOPE] = "pyroscope",
					 [PROTOCOL_INGEST] = "ingest",
					 [PROTOCOL_OTLP] = "otlp",
					 [PROTOCOL_PARCA] = "parca",
					 NULL };
static const char *const unwinders[] = { [CONFIG_UNWINDER_AUTO] = "auto",
					 [CONFIG_UNWINDER_COPY] = "copy",
					 [CONFIG_UNWINDER_FP] = "fp",
					 [CONFIG_UNWINDER_PERF] = "perf",
					 NULL };
static const char *const symbol_sources[] = {
	[CONFIG_SYMBOLS_LOCAL] = "local", [CONFIG_SYMBOLS_NONE] = "none", NULL
};
static const char *const demangle_styles[] = { [CONFIG_DEMANGLE_SHORT] = "short",
					       [CONFIG_DEMANGLE_FULL] = "full",
					       [CONFIG_DEMANGLE_NONE] = "none",
					       NULL };
static const char *const heap_modes[] = {
	[CONFIG_HEAP_AUTO] = "auto",	   [CONFIG_HEAP_UPROBE] = "uprobe",
	[CONFIG_HEAP_PRELOAD] = "preload", [CONFIG_HEAP_INJECT] = "inject",
	[CONFIG_HEAP_OFF] = "off",	   NULL
};
static const char *const heap_snapshots[] = {
	[CONFIG_SNAPSHOT_LAST] = "last", [CONFIG_SNAPSHOT_PEAK] = "peak", NULL
};
static const char *const program_label_modes[] = {
	[CONFIG_PROGRAM_LABELS_ON] = "on", [CONFIG_PROGRAM_LABELS_OFF] = "off", NULL
};
static const char *const log_levels[] = { [LOG_LEVEL_ERROR] = "error",
					  [LOG_LEVEL_WARN] = "warn",
					  [LOG_LEVEL_INFO] = "info",
					  [LOG_LEVEL_DEBUG] = "debug",
					  NULL };
static const char *const log_formats[] = {
	[LOG_FORMAT_TEXT] = "text", [LOG_FORMAT_JSON] = "json", NULL
};

/* clang-format off */
const struct setting settings[] = {
	{ .heading = "What to profile",
	  .name = "profile", FIELD(SETTING_KINDS, unsigned int, kinds), .placeholder = "KIND,...",
	  .preset = "cpu",
	  .help = "Kinds of profile to take" },
	{ .name = "frequency", NUMBER(frequency_hz, 1, 10000),
	  .preset = "19", .oneshot_preset = "99", .reloads = true,
	  .help = "CPU samples a second on each CPU" },
	{ .name = "pid", FIELD(SETTING_PIDS, struct config_pids, pids), .placeholder = "PID",
	  .help = "Profile this process and its descendants, rather than all" },
	{ .name = "no-children", SWITCH(no_children), .preset = "false",
	  .help = "Leave out the descendants of each --pid" },
	{ .name = "cgroup", FIELD(SETTING_PATHS, struct strings, cgroups),
	  .placeholder = "PATH",
	  .help = "Profile the processes in this cgroup, rather than all" },
	{ .name = "unit", NAMES(units, "NAME"),
	  .help = "Profile only this systemd unit" },
	{ .name = "pod", NAMES(pods, "[NS/]NAME"),
	  .help = "Profile only this pod" },
	{ .name = "container", NAMES(containers, "NAME"),
	  .help = "Profile only the container with this name or id" },
	{ .name = "comm", NAMES(comms, "NAME"),
	  .help = "Profile only the processes of this name" },
	{ .name = "include", RULES(include, "SELECTOR", rules_check_selector),
	  .help = "Profile only the processes that match, as in namespace=shop,container!=istio-*" },
	{ .name = "exclude", RULES(exclude, "SELECTOR", rules_check_selector),
	  .help = "Never profile the processes that match, as in exe=vault" },

	{ .heading = "Labels and Kubernetes",
	  .name = "relabel", RULES(relabel, "RULE", rules_check_relabel),
	  .help = "add KEY=VALUE, rename OLD NEW or drop KEY, then optionally if SELECTOR" },
	{ .name = "program-labels", CHOICE(program_labels, program_label_modes), .preset = "on",
	  .help = "Read Go's pprof labels and OpenTelemetry's thread context from programs" },
	{ .name = "node-name", TEXT(node_name, "NAME"),
	  .help = "Label processes by the pods of this Kubernetes node" },
	{ .name = "pod-labels", ITEMS(rules.pod_labels, "KEY,...", ", \n", RULES_MAX_POD_LABELS),
	  .reloads = true,
	  .help = "The labels of a pod to put on its profiles" },
	{ .name = "heap-namespaces", ITEMS(rules.heap_namespaces, "NAME,...", ", \n", 256),
	  .scope = SETTING_DAEMON_ONLY,
	  .help = "Where a pod may ask for heap profiles, by the annotation smolder/heap" },
	{ .name = "kube-api", FIELD(SETTING_URL, char *, kube_api), .placeholder = "URL",
	  .help = "The API server, where smolder does not run in a pod" },
	{ .name = "kube-credentials", TEXT(kube_credentials, "DIR"),
	  .preset = "/var/run/secrets/kubernetes.io/serviceaccount",
	  .help = "Holds the API server's token and ca.crt" },

	{ .heading = "One profile",
	  .name = "oneshot", SWITCH(oneshot), .preset = "false",
	  .help = "Take one profile and exit, rather than run as a daemon" },
	{ .name = "duration", DURATION(duration_ns, NS_PER_MS, 365 * DAY),
	  .scope = SETTING_ONESHOT_ONLY, .preset = "30s",
	  .help = "How long to profile. With a command, the default is until it exits" },
	{ .name = "output", .letter = 'o', TEXT(output, "FILE"), .scope = SETTING_ONESHOT_ONLY,
	  .help = "Where to write: x.pb.gz for pprof, x.html or x.svg for a flame graph, x.folded, or - for stdout" },
	{ .name = "format", CHOICE(format, profile_format_names), .scope = SETTING_ONESHOT_ONLY,
	  .preset = "pprof",
	  .help = "The output's format, where its name does not tell" },
	{ .name = "sample-type", TEXT(sample_type, "NAME"), .scope = SETTING_ONESHOT_ONLY,
	  .help = "What folded stacks or a flame graph count, in place of the usual type" },
	{ .name = "as-root", SWITCH(as_root), .scope = SETTING_ONESHOT_ONLY, .preset = "false",
	  .help = "Under sudo, run the command as root rather than as the user who asked" },

	{ .heading = "Memory",
	  .name = "heap-mode", CHOICE(heap_mode, heap_modes), .preset = "auto",
	  .help = "Where heap profiles come from. auto prefers the sampling library to uprobes" },
	{ .name = "heap-overhead", RANGE(SETTING_SHARE, heap_overhead_ppm, 0, 1000000),
	  .placeholder = "PERCENT", .preset = "5%",
	  .help = "How much uprobes may slow each process, over any ten seconds" },
	{ .name = "heap-sample-bytes", SIZE(heap_sample_bytes, 1, GIB), .preset = "512KiB",
	  .help = "Mean bytes allocated between heap samples. 1 records every call" },
	{ .name = "heap-snapshot", CHOICE(heap_snapshot, heap_snapshots),
	  .scope = SETTING_ONESHOT_ONLY, .preset = "last",
	  .help = "Whether the in-use figures show each heap at the end, or at its largest" },
	{ .name = "heap-live-samples", NUMBER(heap_live_samples, 0, 100000000), .preset = "0",
	  .help = "Sampled allocations that can be followed until freed. 0 is automatic" },
	{ .name = "fault-period", NUMBER(fault_period, 1, 1000000), .preset = "127",
	  .help = "Page faults between samples, for --profile faults" },

	{ .heading = "Sending and keeping",
	  .name = "url", FIELD(SETTING_URL, char *, url), .placeholder = "URL", .reloads = true,
	  .help = "The server to push profiles to, such as http://localhost:4040" },
	{ .name = "protocol", CHOICE(protocol, protocols), .preset = "pyroscope", .reloads = true,
	  .help = "What the server speaks" },
	{ .name = "label", FIELD(SETTING_LABELS, struct labels, labels), .placeholder = "KEY=VALUE",
	  .reloads = true,
	  .help = "A label for everything sent or kept. service_name replaces the default name" },
	{ .name = "interval", DURATION(interval_ns, NS_PER_SEC, 30 * MINUTE),
	  .scope = SETTING_DAEMON_ONLY, .preset = "10s", .reloads = true,
	  .help = "The time that each of the daemon's profiles covers" },
	{ .name = "state-dir", TEXT(state_dir, "DIR"), .preset = "/var/lib/smolder",
	  .help = "Where the daemon keeps its profiles" },
	{ .name = "store-size", SIZE(store_bytes, 4 * KIB, 16 * TIB),
	  .scope = SETTING_DAEMON_ONLY, .preset = "512MiB", .reloads = true,
	  .help = "Disk space for kept profiles. Older ones are merged to fit" },
	{ .name = "store-age", DURATION(store_age_ns, NS_PER_SEC, 3650 * DAY),
	  .scope = SETTING_DAEMON_ONLY, .preset = "1d", .reloads = true,
	  .help = "How long profiles are kept" },
	{ .name = "upload-requests", NUMBER(upload_requests, 1, 256), .preset = "32",
	  .reloads = true,
	  .help = "The most requests to the server at once" },
	{ .name = "backlog-rate", NUMBER(backlog_rate, 1, 1000),
	  .scope = SETTING_DAEMON_ONLY, .preset = "2", .reloads = true,
	  .help = "Windows from an outage to send in each interval, beside the fresh one" },

	{ .heading = "Reaching the server",
	  .name = "tls-ca-file", TEXT(http.ca_file, "FILE"), .reloads = true,
	  .help = "The certificate authorities to trust, in PEM, in place of the system's" },
	{ .name = "tls-cert-file", TEXT(http.cert_file, "FILE"), .reloads = true,
	  .help = "A client certificate, in PEM" },
	{ .name = "tls-key-file", TEXT(http.key_file, "FILE"), .reloads = true,
	  .help = "Its key, unless that is in the same file" },
	{ .name = "basic-user", TEXT(http.user, "NAME"), .reloads = true,
	  .help = "The user for basic authentication" },
	{ .name = "basic-password-file", TEXT(http.password_file, "FILE"), .reloads = true,
	  .help = "Holds that user's password. Read again for each request" },
	{ .name = "bearer-token-file", TEXT(http.token_file, "FILE"), .reloads = true,
	  .help = "Holds a bearer token. Read again for each request" },
	{ .name = "tenant", TEXT(http.tenant, "NAME"), .reloads = true,
	  .help = "The tenant, sent as " HTTP_TENANT_HEADER },
	{ .name = "header", FIELD(SETTING_HEADERS, struct labels, http.headers),
	  .placeholder = "NAME:VALUE", .reloads = true,
	  .help = "A header for every request. Its value is treated as a secret" },
	{ .name = "proxy", FIELD(SETTING_URL, char *, http.proxy), .placeholder = "URL",
	  .reloads = true,
	  .help = "The proxy to send through, in place of http_proxy and https_proxy" },
	{ .name = "no-proxy", TEXT(http.no_proxy, "HOST,..."), .reloads = true,
	  .help = "Hosts and domains to reach directly, or * for all, in place of no_proxy" },

	{ .heading = "Names",
	  .name = "symbols", CHOICE(symbols, symbol_sources), .preset = "local",
	  .help = "Name frames on this host, or write addresses and build-ids to resolve later" },
	{ .name = "demangle", CHOICE(demangle, demangle_styles), .preset = "short",
	  .help = "C++, Rust and Swift names. short has no parameters, template arguments or hashes" },

	{ .heading = "Limits",
	  .name = "memory-limit", SIZE(memory_limit_bytes, CONFIG_LEAST_MEMORY_BYTES, TIB),
	  .may_be_auto = true, .preset = "auto",
	  .help = "For all of smolder's processes, maps and buffers. auto fits its cgroup" },
	{ .name = "cpu-limit", RANGE(SETTING_SHARE, cpu_limit_ppm, 0, 1000000),
	  .may_be_auto = true, .placeholder = "PERCENT", .scope = SETTING_DAEMON_ONLY,
	  .preset = "auto", .reloads = true,
	  .help = "Lower the frequency to stay within this much of one CPU. auto fits its cgroup" },

	{ .heading = "Tuning",
	  .name = "unwinder", CHOICE(unwinder, unwinders), .preset = "auto",
	  .help = "Walk stacks in the kernel where possible, from copies, by frame pointers, or with no BPF" },
	{ .name = "trust-kernel", SWITCH(trust_kernel), .preset = "false",
	  .help = "Use BPF on a kernel whose version can freeze under it, as yours has the fix" },
	{ .name = "unwind-table-size", SIZE(unwind_table_bytes, 64 * KIB, GIB), .preset = "4MiB",
	  .help = "Kernel memory for unwind tables" },
	{ .name = "cache-dir", TEXT(cache_dir, "DIR"),
	  .help = "Where symbol indexes are cached. Chosen automatically if unset" },
	{ .name = "cache-size", SIZE(cache_bytes, MIB, 16 * TIB), .preset = "512MiB",
	  .help = "Disk space for symbol indexes" },
	{ .name = "debug-dir", TEXT(debug_dirs, "DIR[:DIR]"), .preset = "/usr/lib/debug",
	  .help = "Where debug files are, on the host and in each container" },
	{ .name = "lines-wait", DURATION(lines_wait_ns, NS_PER_MS, 60 * MINUTE),
	  .scope = SETTING_ONESHOT_ONLY, .preset = "10s",
	  .help = "How long to wait at the end for lines and inlined frames" },

	{ .heading = "General",
	  .name = "config", TEXT(file, "FILE"), .reloads = true,
	  .help = "The settings file, in place of " CONFIG_DEFAULT_FILE ". Empty for none" },
	{ .name = "stats", TEXT(stats_path, "FILE"),
	  .help = "Write the run's counters here at exit, as JSON" },
	{ .name = "log-level", CHOICE(log_level, log_levels), .preset = "info", .reloads = true,
	  .help = "The least severe messages to print" },
	{ .name = "log-format", CHOICE(log_format, log_formats), .preset = "text",
	  .reloads = true,
	  .help = "How each line of the log is written" },
	{ .name = "listen", TEXT(listen, "[IP:]PORT"), .scope = SETTING_DAEMON_ONLY,
	  .help = "Serve metrics, health and profiles over HTTP. A bare port is on loopback" },
	{ .name = "listen-token-file", TEXT(listen_token_file, "FILE"),
	  .scope = SETTING_DAEMON_ONLY, .reloads = true,
	  .help = "Holds the token that requests for profiles must give. Needed beyond loopback" },
};
/* clang-format on */

const size_t nr_settings = ARRAY_SIZE(settings);
_Static_assert(ARRAY_SIZE(settings) <= CONFIG_MAX_SETTINGS, "raise CONFIG_MAX_SETTINGS");

const struct setting *settings_find_in(const struct setting *rows, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (spelling_equal(name, rows[i].name))
			return &rows[i];
	return NULL;
}

const struct setting *settings_nearest_in(const struct setting *rows, size_t count,
					  const char *name, bool strict)
{
	const char *names[CONFIG_MAX_SETTINGS + 1] = { 0 };

	for (size_t i = 0; i < count; i++)
		names[i] = rows[i].name;

	int index = spelling_nearest(name, names, strict);

	return index < 0 ? NULL : &rows[index];
}

char *setting_variable(const struct setting *setting)
{
	char *name = xasprintf("SMOLDER_%s", setting->name);

	for (char *at = name; *at; at++)
		*at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
	return name;
}

bool setting_is_list(const struct setting *setting)
{
	return setting->type == SETTING_KINDS || setting->type == SETTING_PIDS ||
	       setting->type == SETTING_PATHS || setting->type == SETTING_LABELS ||
	       setting->type == SETTING_HEADERS || setting->type == SETTING_ITEMS;
}

bool setting_applies(const struct setting *setting, bool oneshot)
{
	return setting->scope != (oneshot ? SETTING_DAEMON_ONLY : SETTING_ONESHOT_ONLY);
}

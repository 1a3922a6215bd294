#include "agent/serve/metrics.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/health.h"
#include "base/text.h"
#include "process/procfs.h"

static double seconds(uint64_t ns)
{
	return (double)ns / NS_PER_SEC;
}

static void describe(FILE *out, const char *name, const char *help)
{
	fprintf(out, "# HELP %s %c%s.\n# TYPE %s %s\n", name, toupper((unsigned char)*help),
		help + 1, name, text_ends_with(name, "_total") ? "counter" : "gauge");
}

static void print(FILE *out, const char *name, const char *help, double value)
{
	describe(out, name, help);
	fprintf(out, "%s %.15g\n", name, value);
}

static void print_row(FILE *out, const struct stats *stats, const struct stat_row *row)
{
	bool is_time = text_ends_with(row->name, "_ns");
	int len = (int)(strlen(row->name) - (is_time ? strlen("_ns") : 0));
	AUTO(free)
	char *name = xasprintf("smolder_%.*s%s%s", len, row->name, is_time ? "_seconds" : "",
			       row->is_gauge ? "" : "_total");
	uint64_t value = stats_value(stats, row);

	print(out, name, row->meaning, is_time ? seconds(value) : (double)value);
}

/* One family, so that an alert on it covers the causes that later versions add. */
static void print_losses(FILE *out, const struct stats *stats)
{
	describe(out, "smolder_losses_total",
		 "samples, events, profiles and windows lost, by cause");
	for (const struct stat_row *row = stat_rows; row < stat_rows + nr_stat_rows; row++)
		if (row->class == STAT_LOSS)
			fprintf(out, "smolder_losses_total{cause=\"%s\"} %" PRIu64 "\n", row->name,
				stats_value(stats, row));
}

/* The largest few, so that the series are bounded. */
static void print_unexplained(FILE *out, const struct heap_unexplained *all)
{
	if (!all->count)
		return;
	describe(out, "smolder_heap_unexplained_process_bytes",
		 "a process's growth that its heap profile does not explain");
	for (size_t i = 0; i < MIN(all->count, HEAP_MAX_NAMED); i++) {
		const struct heap_growth *growth = &all->largest[i];

		fputs("smolder_heap_unexplained_process_bytes{program=\"", out);
		for (const char *at = growth->program; *at; at++)
			fputc(isprint((unsigned char)*at) && !strchr("\"\\", *at) ? *at : '?', out);
		fprintf(out, "\",pid=\"%d\"} %" PRIu64 "\n", growth->pid,
			growth->grown_bytes - growth->explained_bytes);
	}
}

static void print_status(FILE *out, const struct metrics_status *status)
{
	char fault[64];

	print(out, "smolder_healthy", "0 while a part is broken and needs a restart, else 1",
	      health_check(fault, sizeof(fault)));
	describe(out, "smolder_build_info", "the version, as a label");
	fputs("smolder_build_info{version=\"" SMOLDER_VERSION "\"} 1\n", out);
	print(out, "smolder_last_window_timestamp_seconds",
	      "when the latest window was ready, or the start before there is one",
	      seconds(status->last_window_unix_ns ?: status->start_unix_ns));
	print(out, "smolder_interval_seconds", "the time that a window covers",
	      seconds(status->interval_ns));
	print(out, "smolder_frequency_hertz", "CPU samples a second on each CPU",
	      (double)status->frequency_hz);
	print(out, "smolder_config_last_reload_successful",
	      "0 if the latest reload of the settings failed, else 1", !status->reload_failed);
}

static void print_uploads(FILE *out, const struct delivery_stats *stats)
{
	print(out, "smolder_last_upload_success_timestamp_seconds",
	      "when the server last accepted a profile, or 0",
	      seconds(stats->last_success_unix_ns));
	print(out, "smolder_last_upload_error_timestamp_seconds",
	      "when a request last failed, or 0", seconds(stats->last_error_unix_ns));
}

static void print_process(FILE *out, const struct metrics_status *status)
{
	print(out, "process_start_time_seconds", "when the agent started",
	      seconds(status->start_unix_ns));
	print(out, "process_cpu_seconds_total", "the agent's CPU time, without its helpers or BPF",
	      seconds(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID)));
	print(out, "process_resident_memory_bytes", "the agent's resident memory",
	      1024.0 * (double)procfs_status_field(getpid(), "VmRSS"));
	print(out, "process_virtual_memory_bytes", "the agent's address space",
	      1024.0 * (double)procfs_status_field(getpid(), "VmSize"));
}

void metrics_render(const struct stats *stats, const struct metrics_status *status,
		    struct bytes *out)
{
	AUTO(free) char *text = NULL;
	size_t len = 0;
	FILE *stream = open_memstream(&text, &len);

	if (!stream)
		return;
	for (const struct stat_row *row = stat_rows; row < stat_rows + nr_stat_rows; row++)
		if (row->class != STAT_LOSS)
			print_row(stream, stats, row);
	print_losses(stream, stats);
	print_unexplained(stream, &stats->heap.unexplained);
	print_uploads(stream, &stats->delivery);
	print_status(stream, status);
	print_process(stream, status);
	if (fclose(stream) == 0)
		vec_append(out, text, len);
}

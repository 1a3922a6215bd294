#include "agent/stats.h"

#include <inttypes.h>

#include "base/alloc.h"

#define GAUGE .is_gauge = true
#define AT(field) offsetof(struct stats, field)

/* clang-format off */
#define KIND_ROWS(prefix, kind, what)                                                              \
	{ prefix, AT(kinds[kind].samples), STAT_PLAIN, what " in the profiles" },                  \
	{ prefix "_whole", AT(kinds[kind].by_end[STACK_WHOLE]), STAT_PLAIN,                        \
	  what " whose stack reaches its root" },                                                  \
	{ prefix "_named", AT(kinds[kind].named), STAT_PLAIN, what " with every frame named" },    \
	{ prefix "_walked_in_kernel", AT(kinds[kind].walked_in_kernel), STAT_PLAIN,                \
	  what " that needed no copy of the stack" },                                              \
	{ prefix "_truncated_no_rule", AT(kinds[kind].by_end[STACK_STUCK]), STAT_TRUNCATION,       \
	  what " cut short in code with no usable unwind table or frame pointer" },                \
	{ prefix "_truncated_too_deep", AT(kinds[kind].by_end[STACK_TOO_DEEP]), STAT_TRUNCATION,   \
	  what " cut short at the depth limit" },                                                       \
	{ prefix "_truncated_no_room", AT(kinds[kind].by_end[STACK_NO_ROOM]), STAT_TRUNCATION,     \
	  what " cut short because the ring buffer had no room for a copy" },                      \
	{ prefix "_truncated_no_index", AT(kinds[kind].by_end[STACK_NO_INDEX]), STAT_TRUNCATION,   \
	  what " cut short because a file was not indexed in time" },                              \
	{ prefix "_truncated_remapped", AT(kinds[kind].by_end[STACK_REMAPPED]), STAT_TRUNCATION,   \
	  what " cut short where one library had just replaced another" },                         \
	{ prefix "_truncated_guessed", AT(kinds[kind].by_end[STACK_GUESSED]), STAT_TRUNCATION,     \
	  what " that may skip frames, as their runtime could not be read" },                      \
	{ prefix "_truncated_memory_limit", AT(kinds[kind].by_end[STACK_COARSENED]),               \
	  STAT_TRUNCATION, what " that lost their callers to --memory-limit" }

const struct stat_row stat_rows[] = {
	{ "cpu_samples_taken", AT(bpf[BPF_CPU_SAMPLES]), STAT_PLAIN, "CPU samples in scope" },
	KIND_ROWS("cpu_samples", SAMPLE_CPU, "CPU samples"),
	{ "cpu_samples_excluded_late", AT(kinds[SAMPLE_CPU].excluded), STAT_PLAIN,
	  "CPU samples of excluded processes that got past the kernel, and were dropped" },
	{ "samples_excluded", AT(bpf[BPF_EXCLUDED]), STAT_PLAIN,
	  "samples of excluded processes that the kernel dropped" },
	{ "heap_samples_taken", AT(bpf[BPF_ALLOC_SAMPLES]), STAT_PLAIN, "allocations sampled" },
	KIND_ROWS("heap_objects", SAMPLE_ALLOC, "allocations"),
	{ "heap_live_thinned", AT(bpf[BPF_LIVE_THINNED]), STAT_PLAIN,
	  "sampled blocks followed only by chance, as their process had much of the table" },
	{ "heap_targets_throttled", AT(heap.throttled), STAT_PLAIN,
	  "times that a process's uprobes had to come off, and its figures were left out" },
	{ "heap_targets_unexplained", AT(heap.unexplained.count), STAT_PLAIN,
	  "processes whose heap profile explains less than half of their growth", GAUGE },
	{ "heap_unexplained_bytes", AT(heap.unexplained.bytes), STAT_PLAIN,
	  "bytes of those processes' growth that their heap profiles do not explain", GAUGE },
	{ "heap_live_samples", AT(capture.live_blocks), STAT_PLAIN, "sampled blocks in use", GAUGE },
	{ "fault_samples_taken", AT(bpf[BPF_FAULT_SAMPLES]), STAT_PLAIN, "page faults sampled" },
	KIND_ROWS("fault_samples", SAMPLE_FAULT, "samples of page faults"),
	{ "fault_samples_excluded_late", AT(kinds[SAMPLE_FAULT].excluded), STAT_PLAIN,
	  "page faults of excluded processes that got past the kernel, and were dropped" },
	{ "offcpu_samples_taken", AT(bpf[BPF_OFFCPU_SAMPLES]), STAT_PLAIN, "waits sampled as they ended" },
	KIND_ROWS("offcpu_waits", SAMPLE_OFFCPU, "waits"),
	{ "offcpu_waits_truncated_unread", AT(kinds[SAMPLE_OFFCPU].by_end[STACK_UNREAD]), STAT_TRUNCATION,
	  "waits cut short because the thread's user stack could not be read in time" },
	{ "lost_waits", AT(bpf[BPF_LOST_WAITS_FULL]), STAT_LOSS,
	  "waits missed because the host has many more threads than at the start; restart smolder" },
	{ "labels_lost", AT(bpf[BPF_LOST_LABELS]), STAT_TRUNCATION,
	  "samples that lack some of their goroutine's labels: too many, or too long a key" },
	{ "labels_kept_local", AT(labels_kept_local), STAT_PLAIN,
	  "programs' labels on stacks that were kept from the server, as they had too many values" },
	{ "interpreter_walks_discarded", AT(bpf[BPF_RUNTIME_DISCARDED]), STAT_PLAIN,
	  "samples left with native frames alone, as the interpreter's were changing or damaged" },
	{ "lost_ring_full", AT(bpf[BPF_LOST_RING_FULL]), STAT_LOSS,
	  "samples lost to a full ring buffer" },
	{ "lost_no_scratch", AT(bpf[BPF_LOST_NO_SCRATCH]), STAT_LOSS,
	  "samples lost because too many probes were running at once" },
	{ "lost_too_many_stacks", AT(lost_in_window), STAT_LOSS,
	  "samples lost because a window had no room even for their totals" },
	{ "lost_heap_calls", AT(bpf[BPF_LOST_CALLS_FULL]), STAT_LOSS,
	  "allocator calls missed because too many threads were in one" },
	{ "lost_heap_live", AT(bpf[BPF_LOST_LIVE_FULL]), STAT_LOSS,
	  "sampled blocks left out of the in-use figures; raise --heap-live-samples" },
	{ "heap_children_probed_late", AT(heap.probed_late), STAT_LOSS,
	  "processes ran for a moment before an allocator of theirs was probed" },
	{ "heap_targets_unprobed", AT(heap.unprobed), STAT_LOSS,
	  "processes could not be probed, or not to their end" },
	{ "lost_process_events", AT(capture.event_overflows), STAT_LOSS,
	  "overflows of the process event buffers" },
	{ "bpf_walked_samples", AT(bpf[BPF_WALKED_SAMPLES]), STAT_PLAIN,
	  "CPU samples that BPF finished" },
	{ "bpf_walked_frames", AT(bpf[BPF_WALKED_FRAMES]), STAT_PLAIN, "user frames in the CPU samples that BPF finished" },
	{ "bpf_walked_ns", AT(bpf[BPF_WALKED_NS]), STAT_PLAIN,
	  "time in BPF for the CPU samples that it finished" },
	{ "bpf_copied_ns", AT(bpf[BPF_COPIED_NS]), STAT_PLAIN,
	  "time in BPF for the CPU samples that it copied" },
	{ "processes", AT(capture.processes), STAT_PLAIN, "processes being followed", GAUGE },
	{ "processes_labelled_unread", AT(discovery.unread), STAT_PLAIN,
	  "processes in a window that were gone or busy, so their environment gave no labels" },
	{ "pods", AT(discovery.pods), STAT_PLAIN, "pods known on this node", GAUGE },
	{ "pod_lists", AT(discovery.watch.lists), STAT_PLAIN, "times that the pods were listed" },
	{ "pod_watch_failures", AT(discovery.watch.failures), STAT_PLAIN,
	  "requests to the Kubernetes API that failed" },
	{ "pod_watch_connected", AT(discovery.watch.connected), STAT_PLAIN,
	  "1 while the pods are up to date, else 0", GAUGE },
	{ "files", AT(files), STAT_PLAIN, "mapped files in the cache in memory", GAUGE },
	{ "files_awaiting_index", AT(files_pending), STAT_PLAIN, "files being indexed", GAUGE },
	{ "files_awaiting_lines", AT(lines_pending), STAT_PLAIN,
	  "files whose DWARF has yet to be read", GAUGE },
	{ "unwind_table_loads", AT(capture.table_loads), STAT_PLAIN,
	  "unwind tables given to the kernel, each for 64 KiB of code" },
	{ "unwind_table_evictions", AT(capture.table_evictions), STAT_PLAIN,
	  "unwind tables evicted for room" },
	{ "files_unparsed", AT(files_unparsed), STAT_PLAIN,
	  "files that have no names or no lines, as their parser ran out of memory or crashed" },
	{ "indexer_restarts", AT(indexer_restarts), STAT_PLAIN,
	  "times that the indexing process died or hung, and was started again" },
	{ "memory_limit_bytes", AT(memory_limit_bytes), STAT_PLAIN,
	  "bytes that --memory-limit comes to", GAUGE },
	{ "kernel_memory_bytes", AT(capture.kernel_bytes), STAT_PLAIN,
	  "bytes of BPF maps and perf buffers", GAUGE },
	{ "memory_evictions", AT(memory_evictions), STAT_PLAIN,
	  "windows after which caches were emptied, as memory was short" },
	{ "mappings_dropped", AT(capture.mappings_dropped), STAT_PLAIN,
	  "mappings that were not followed, as memory was short" },
	{ "windows_slowed", AT(windows_slowed), STAT_PLAIN,
	  "windows sampled below --frequency, to stay within --cpu-limit" },
	{ "incidents_oom", AT(bpf[BPF_OOM_KILLS]), STAT_PLAIN, "profiled processes that were killed for memory" },
	{ "incidents_crash", AT(bpf[BPF_CRASHES]), STAT_PLAIN, "profiled processes that died of a fatal signal" },
	{ "incidents_dropped", AT(delivery.incidents_dropped), STAT_LOSS, "incidents that could not be kept" },
	{ "windows", AT(windows), STAT_PLAIN, "windows closed" },
	{ "windows_stored", AT(delivery.windows_stored), STAT_PLAIN, "windows written to the store" },
	{ "windows_sent", AT(delivery.windows_sent), STAT_PLAIN, "windows sent to the server" },
	{ "windows_unsent", AT(delivery.windows_unsent), STAT_PLAIN, "windows waiting to be sent", GAUGE },
	{ "windows_dropped", AT(delivery.windows_dropped), STAT_LOSS,
	  "windows that could not be stored" },
	{ "windows_given_up", AT(delivery.windows_given_up), STAT_LOSS,
	  "windows too old, evicted or damaged before they were sent" },
	{ "windows_deleted_disk_full", AT(delivery.windows_traded), STAT_LOSS,
	  "old windows deleted to make room on a full disk" },
	{ "profiles_accepted", AT(delivery.profiles_accepted), STAT_PLAIN,
	  "profiles that the server accepted" },
	{ "profiles_refused", AT(delivery.profiles_refused), STAT_LOSS,
	  "profiles that the server refused for good" },
	{ "profiles_split", AT(delivery.profiles_split), STAT_PLAIN,
	  "profiles sent again in halves after a refusal for size" },
	{ "upload_retries", AT(delivery.retries), STAT_PLAIN, "requests that were sent again" },
	{ "windows_queued", AT(delivery.windows_queued), STAT_PLAIN,
	  "windows waiting to be stored", GAUGE },
	{ "upload_requests_pending", AT(delivery.requests_pending), STAT_PLAIN,
	  "requests in memory, under way or waiting", GAUGE },
	{ "upload_requests_active", AT(delivery.requests_active), STAT_PLAIN,
	  "requests under way", GAUGE },
	{ "store_bytes", AT(delivery.store_bytes), STAT_PLAIN, "bytes of windows on disk", GAUGE },
	{ "spool_bytes", AT(delivery.spool_bytes), STAT_PLAIN,
	  "bytes of unsent windows, on disk or in memory", GAUGE },
	{ "store_degraded", AT(delivery.disk_degraded), STAT_PLAIN,
	  "1 while the disk refuses windows, else 0", GAUGE },
};
/* clang-format on */

const size_t nr_stat_rows = ARRAY_SIZE(stat_rows);

uint64_t stats_value(const struct stats *stats, const struct stat_row *row)
{
	return *(const uint64_t *)((const char *)stats + row->offset);
}

void stats_to_json(const struct stats *stats, struct bytes *out)
{
	for (size_t i = 0; i < nr_stat_rows; i++) {
		AUTO(free)
		char *line = xasprintf("%s\n  \"%s\": %" PRIu64, i ? "," : "{", stat_rows[i].name,
				       stats_value(stats, &stat_rows[i]));

		vec_append(out, line, strlen(line));
	}
	vec_append(out, "\n}\n", 3);
}

#include "agent/oneshot/summary.h"

#include <inttypes.h>
#include <math.h>

#include "agent/convert.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/ranking.h"
#include "profile/transform.h"
#include "profile/unnamed.h"
#include "report/waits.h"

#define TOP_FUNCTIONS 10

void summary_progress(const struct stats *stats, uint64_t elapsed_ns, uint64_t limit_ns)
{
	char limit[32] = "";

	if (limit_ns)
		snprintf(limit, sizeof(limit), " of %g", (double)limit_ns / NS_PER_SEC);
	/* The cursor goes back to the margin, so that a command's output starts there. */
	fprintf(stderr, "\033[Ksmolder: %" PRIu64 "%s s, %" PRIu64 " samples (Ctrl-C to finish)\r",
		elapsed_ns / NS_PER_SEC, limit,
		stats->bpf[BPF_CPU_SAMPLES] + stats->bpf[BPF_ALLOC_SAMPLES] +
			stats->bpf[BPF_FAULT_SAMPLES] + stats->bpf[BPF_OFFCPU_SAMPLES]);
}

void summary_clear_progress(void)
{
	fputs("\r\033[K", stderr);
}

static double percent(int64_t part, int64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* Rounded down, so that 100% means all. */
static double share(uint64_t part, const struct kind_stats *stats)
{
	return floor(percent((int64_t)part, (int64_t)stats->samples) * 10) / 10;
}

static void print_top(const struct profile *profile, const char *type, const char *title)
{
	AUTO(ranking) struct ranking ranking = {};
	char name[160];

	ranking_init(&ranking, profile, (size_t)profile_find_type(profile, type),
		     (struct frame_view){ FRAMES_AUTO });
	if (!ranking.total)
		return;
	fprintf(stderr, "    self   total  %s%s\n", title,
		frames_are_charged(&ranking.frames) ?
			" (with its libraries; smolder report --frames all shows those)" :
			"");
	for (size_t i = 0; i < MIN(ranking.rows.len, TOP_FUNCTIONS); i++) {
		const struct ranking_row *row = &ranking.rows.items[i];

		if (row->self)
			fprintf(stderr, "  %5.1f%%  %5.1f%%  %s%s\n",
				percent(row->self, ranking.total),
				percent(row->total, ranking.total),
				text_escape(name, sizeof(name), row->frame.name),
				row->frame.class == FRAME_KERNEL ? " [kernel]" : "");
	}
}

static void print_waits(const struct profile *profile)
{
	AUTO(dataset) struct dataset dataset = {};
	AUTO(sheet) struct sheet sheet = {};

	vec_push(&dataset.profiles, profile_normalize(profile));
	waits_drop_idle(&dataset);

	const struct measure measure = { *dataset.profiles.items,
					 profile_kinds[PROFILE_OFFCPU].default_type };

	sheet_init(&sheet, measure, TOP_FUNCTIONS, false);
	if (dataset.idle_note)
		sheet_say(&sheet, "smolder: %s", dataset.idle_note);
	if (profile_nr_samples(measure.profile))
		view_waits(&sheet, measure);
	vec_for_each(table, &sheet.tables)
		table->nr_left_out = 0;
	sheet_print(&sheet, stderr);
}

static int64_t total_of(const struct profile *profile, const char *type)
{
	return profile_total(profile, (size_t)profile_find_type(profile, type));
}

static bool has_java_objects(const struct profile *profile)
{
	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		if (profile_sample_label(profile, &sample, PROFILE_LABEL_CLASS))
			return true;
	}
	return false;
}

static void print_memory(const struct profile *profile, uint64_t objects, double seconds)
{
	bool has_in_use = profile_find_type(profile, "inuse_space") >= 0;
	char allocated[32], in_use[32];

	fprintf(stderr, "smolder: %s in %" PRIu64 " allocations in %.1f s, %s in use\n",
		text_bytes(allocated, sizeof(allocated), (double)total_of(profile, "alloc_space")),
		objects, seconds,
		has_in_use ? text_bytes(in_use, sizeof(in_use),
					(double)total_of(profile, "inuse_space")) :
			     "an unknown amount");
	if (has_java_objects(profile))
		fputs("smolder: in-use figures are not available for the Java heap; smolder report "
		      "--type alloc_space --by class shows what was allocated there\n",
		      stderr);
	print_top(profile, "alloc_space", "bytes allocated by");
	if (has_in_use)
		print_top(profile, "inuse_space", "bytes in use from");
}

static void print_quality(const struct profile *profile, const struct kind_stats *stats)
{
	struct unnamed_survey survey =
		unnamed_survey(profile, (size_t)profile_find_type(profile, NULL));
	AUTO(free) char *advice = unnamed_advice(&survey);
	char shown[1024];

	fprintf(stderr,
		"smolder: stacks: %.1f%% whole, %.1f%% walked in the kernel; %.1f%% of frames have names\n",
		share(stats->by_end[STACK_WHOLE], stats), share(stats->walked_in_kernel, stats),
		floor(1000 * survey.named_share) / 10);
	if (advice)
		fprintf(stderr, "smolder: %s\n", text_escape(shown, sizeof(shown), advice));
}

static const char *why_no_allocations(const struct profile *profile, const struct heap_stats *heap)
{
	if (heap->throttled || heap->unexplained.count || heap->unprobed)
		return "the target's heap could not be followed";
	if (heap->sampled && profile->period > 1)
		return "lower --heap-sample-bytes to see less than that";
	return "the target allocated little or nothing";
}

static void print_unexplained(const struct heap_unexplained *all)
{
	for (size_t i = 0; i < MIN(all->count, HEAP_MAX_NAMED); i++) {
		AUTO(free) char *text = heap_growth_text(&all->largest[i]);

		fprintf(stderr, "smolder: %s\n", text);
	}
	if (all->count > HEAP_MAX_NAMED)
		fprintf(stderr, "smolder: so did %" PRIu64 " more processes\n",
			all->count - HEAP_MAX_NAMED);
}

void summary_profile(const struct profile *profile, const struct stats *all)
{
	static const char *const when_empty[NR_PROFILE_KINDS][2] = {
		[PROFILE_CPU] = { "CPU samples",
				  "the target was idle, or too brief for --frequency" },
		[PROFILE_MEMORY] = { "sampled allocations" },
		[PROFILE_FAULTS] = { "sampled page faults",
				     "lower --fault-period to see fewer than that" },
		[PROFILE_OFFCPU] = { "waits", "the target never left its CPU" },
	};
	const struct kind_stats *stats = all->kinds;
	double seconds = (double)profile->duration_ns / NS_PER_SEC;

	while (convert_profile_kinds[stats - all->kinds] != profile->kind)
		stats++;
	if (!profile_nr_samples(profile)) {
		fprintf(stderr, "smolder: no %s in %.1f s; %s%s\n", when_empty[profile->kind][0],
			seconds,
			stats->excluded ? "check the names that select processes, or else " : "",
			when_empty[profile->kind][1] ?: why_no_allocations(profile, &all->heap));
		return;
	}
	if (profile->kind == PROFILE_CPU) {
		fprintf(stderr, "smolder: %" PRIu64 " samples, %.2f s of CPU in %.1f s\n",
			stats->samples, (double)total_of(profile, "cpu") / NS_PER_SEC, seconds);
		print_top(profile, "cpu", "function");
	} else if (profile->kind == PROFILE_FAULTS) {
		fprintf(stderr, "smolder: %" PRId64 " page faults in %.1f s\n",
			total_of(profile, "faults"), seconds);
		print_top(profile, "faults", "faults in");
	} else if (profile->kind == PROFILE_OFFCPU) {
		fprintf(stderr, "smolder: %" PRIu64 " waits, %.2f s off the CPU in %.1f s\n",
			stats->samples, (double)total_of(profile, "offcpu") / NS_PER_SEC, seconds);
		print_waits(profile);
	} else {
		print_memory(profile, stats->samples, seconds);
	}
	print_quality(profile, stats);
}

void summary_losses(const struct stats *stats)
{
	bool lost = stats->heap.throttled;

	print_unexplained(&stats->heap.unexplained);
	for (const struct stat_row *row = stat_rows; row < stat_rows + nr_stat_rows; row++) {
		if (row->class == STAT_PLAIN || !stats_value(stats, row))
			continue;
		fprintf(stderr, "smolder: %" PRIu64 " %s\n", stats_value(stats, row), row->meaning);
		lost |= row->class == STAT_LOSS;
	}
	if (!lost)
		fputs("smolder: no samples lost\n", stderr);
}

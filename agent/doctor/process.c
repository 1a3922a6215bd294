/* Why one process's stacks or names are poor, going by a short capture of it and by its files. */
#include "agent/doctor/doctor.h"

#include <elf.h>
#include <fcntl.h>
#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "heap/uprobe/allocator.h"
#include "process/descendants.h"
#include "process/procfs.h"
#include "profile/unnamed.h"
#include "runtimes/instance.h"
#include "runtimes/runtime.h"
#include "symbolizer/symbolizer.h"

/* A fault in fewer stacks than this is not worth anyone's time. */
#define NOTABLE_PERCENT 2
#define INDEX_PATIENCE_NS (10 * NS_PER_SEC)

/* The samples that one file spoils. */
struct blame {
	int64_t unnamed, truncated;
	size_t last_sample; /* plus one */
};

struct patient {
	struct findings *findings;
	struct map family; /* the pids whose samples count, and each one's samples plus one */
	pid_t pid;	   /* the busiest of them, whose files are examined */
	struct procfs_snapshot snapshot;
	const struct profile *cpu;
	int64_t samples, whole, too_deep, frames, unnamed_frames;
	struct blame *blames; /* by the string id of the file's name */
};

static void cleanup_patient(struct patient *patient)
{
	procfs_snapshot_fini(&patient->snapshot);
	map_fini(&patient->family);
	free(patient->blames);
}

static uint64_t pid_of(const struct profile *cpu, const struct profile_sample *sample)
{
	for (size_t i = 0; i < sample->nr_labels; i++)
		if (!strcmp(profile_string(cpu, sample->labels[i].key), PROFILE_LABEL_PID))
			return (uint64_t)sample->labels[i].num;
	return 0;
}

static void add_to_family(void *family, pid_t pid)
{
	map_put_num(family, (uint64_t)pid, 1);
}

/* A master process often does nothing, and may be another program than its workers. */
static void find_family(struct patient *patient, const struct config *config)
{
	add_to_family(&patient->family, patient->pid);
	if (!config->no_children)
		descendants_for_each(&patient->pid, 1, add_to_family, &patient->family);
	for (size_t i = 0; i < profile_nr_samples(patient->cpu); i++) {
		struct profile_sample sample = profile_sample(patient->cpu, i);
		uint64_t pid = pid_of(patient->cpu, &sample);
		uint64_t before = map_get_num(&patient->family, pid);

		/* A child that has exited is known to be this one's only if no other was chosen. */
		if (before || config->pids.len == 1)
			map_put_num(&patient->family, pid,
				    MAX(before, 1) + (uint64_t)sample.values[0]);
	}
	map_for_each(slot, &patient->family)
		if (slot->num > map_get_num(&patient->family, (uint64_t)patient->pid) &&
		    procfs_status_field((pid_t)slot->key, "VmSize") >= 0)
			patient->pid = (pid_t)slot->key;
}

static void examine_sample(struct patient *patient, size_t index)
{
	const struct profile *cpu = patient->cpu;
	struct profile_sample sample = profile_sample(cpu, index);
	int64_t count = sample.values[0];
	struct blame *outermost = NULL;
	bool whole = true;
	size_t nr_calls = 0;

	if (!map_get_num(&patient->family, pid_of(cpu, &sample)))
		return;
	for (size_t i = 0; i < sample.nr_locations; i++) {
		const struct profile_location *at = profile_location(cpu, sample.locations[i]);
		const char *name = profile_frame_name(cpu, at, 0);

		whole = strcmp(name, FRAME_TRUNCATED) != 0;
		patient->frames += at->mapping ? count * at->nr_lines : 0;
		if (!at->mapping || profile_location_in_kernel(cpu, at))
			continue;
		if (text_starts_with(profile_location_file(cpu, at), PROFILE_RUNTIME_PREFIX)) {
			nr_calls++;
			continue;
		}
		outermost = &patient->blames[profile_mapping(cpu, at->mapping)->filename];
		if (!unnamed_location(cpu, at))
			continue;
		patient->unnamed_frames += count;
		outermost->unnamed += outermost->last_sample == index + 1 ? 0 : count;
		outermost->last_sample = index + 1;
	}
	patient->samples += count;
	if (whole)
		patient->whole += count;
	else if (sample.nr_locations > MAX_USER_FRAMES || nr_calls >= MAX_RUNTIME_ENTRIES / 2)
		patient->too_deep += count;
	else if (outermost)
		outermost->truncated += count;
}

static int percent(const struct patient *patient, int64_t count)
{
	return (int)(100 * count / patient->samples);
}

static const char *jit_remedy(const struct patient *patient)
{
	vec_for_each(mapping, &patient->snapshot.mappings) {
		const struct runtime *runtime = runtime_of_path((*mapping)->path);

		if (runtime && runtime->perf_map)
			return runtime->perf_map;
	}
	return "have its runtime write /tmp/perf-PID.map, as the process's own user, or a jitdump";
}

static bool is_generated(const char *path)
{
	return text_starts_with(path, "[anon") || text_starts_with(path, "/memfd:") ||
	       strcmp(path, PROFILE_JIT_MAPPING) == 0;
}

static void explain_names(struct patient *patient, const char *path, int share)
{
	if (is_generated(path))
		findings_add(patient->findings, VERDICT_WARNING, "names",
			     "%d%% of stacks have generated code that no perf map names; %s", share,
			     jit_remedy(patient));
	else if (*path == '/')
		findings_add(patient->findings, VERDICT_WARNING, "names",
			     "%d%% of stacks have unnamed frames in %s, which is stripped or "
			     "unreadable; %s, or set DEBUGINFOD_URLS",
			     share, path,
			     unnamed_is_packaged(path) ?
				     "install its debug package (PACKAGE-dbgsym, or dnf "
				     "debuginfo-install PACKAGE)" :
				     "do not strip it, put its debug file in --debug-dir");
}

static void explain_stacks(struct patient *patient, const char *path, int share)
{
	if (is_generated(path))
		findings_add(patient->findings, VERDICT_WARNING, "stacks",
			     "%d%% stop in generated code; have its runtime keep frame pointers, "
			     "as Java does with -XX:+PreserveFramePointer",
			     share);
	else
		findings_add(patient->findings, VERDICT_WARNING, "stacks",
			     "%d%% stop in %s, where no unwind table or frame pointer leads on; "
			     "build it with -fasynchronous-unwind-tables, keep its .eh_frame, and "
			     "leave --unwinder at auto",
			     share, path);
}

static void check_samples(struct patient *patient)
{
	uint32_t nr_strings = interner_count(&patient->cpu->strings);

	patient->blames = xcalloc(nr_strings, sizeof(*patient->blames));
	for (size_t i = 0; i < profile_nr_samples(patient->cpu); i++)
		examine_sample(patient, i);
	if (!patient->samples) {
		findings_add(patient->findings, VERDICT_WARNING, "stacks",
			     "it used no CPU while it was watched; try again while it is busy");
		return;
	}

	int whole = percent(patient, patient->whole);
	int named = 100 - (int)ceil(100.0 * (double)patient->unnamed_frames /
				    (double)MAX(patient->frames, 1));

	findings_add(patient->findings,
		     MIN(whole, named) > 100 - 2 * NOTABLE_PERCENT ? VERDICT_OK : VERDICT_WARNING,
		     "stacks", "%d%% whole, %d%% of frames have names", whole, named);
	if (percent(patient, patient->too_deep) >= NOTABLE_PERCENT)
		findings_add(
			patient->findings, VERDICT_WARNING, "stacks",
			"%d%% are deeper than the limit of %d frames or of an interpreter's calls, and keep their innermost",
			percent(patient, patient->too_deep), MAX_USER_FRAMES);
	for (uint32_t id = 0; id < nr_strings; id++) {
		const char *path = profile_string(patient->cpu, id);
		int truncated = percent(patient, patient->blames[id].truncated);
		int unnamed = percent(patient, patient->blames[id].unnamed);

		if (truncated >= NOTABLE_PERCENT)
			explain_stacks(patient, path, truncated);
		if (unnamed >= NOTABLE_PERCENT)
			explain_names(patient, path, unnamed);
	}
}

/* NULL if the file cannot be read in time. The mapping keeps the reference. */
static const struct index *index_of(struct recorder *recorder, pid_t pid, struct mapping *mapping,
				    uint64_t deadline_ns)
{
	const struct mapping_info *info = &mapping->info;

	if (mapping->kind != MAPPING_FILE)
		return NULL;
	mapping->file = objfiles_get(recorder_files(recorder),
				     &(struct file_ref){ .dev_major = info->dev_major,
							 .dev_minor = info->dev_minor,
							 .ino = info->ino,
							 .path = mapping->path,
							 .pid = pid,
							 .start = info->start,
							 .end = info->end,
							 .file_off = info->file_off });
	while (mapping_is_pending(mapping) && clock_mono_ns() < deadline_ns)
		recorder_wait(recorder, deadline_ns, -1);
	return mapping_index(mapping);
}

static bool explain_go_heap(struct findings *findings, const struct index_go_runtime *go)
{
	if (go && (go->flags & GO_RUNTIME_SAMPLING_OFF))
		findings_add(findings, VERDICT_WARNING, "heap",
			     "Go's linker turned its sampling off; import _ \"net/http/pprof\"");
	else if (go && !(go->flags & GO_RUNTIME_READABLE))
		findings_add(findings, VERDICT_WARNING, "heap",
			     "the records of this release of Go cannot be read; upgrade smolder");
	else if (go)
		findings_add(findings, VERDICT_OK, "heap", "Go's own records can be read");
	return go;
}

/* Reads the files alone, so the process gets no probe. */
static void check_allocator(struct patient *patient, struct recorder *recorder)
{
	uint64_t deadline_ns = clock_mono_ns() + INDEX_PATIENCE_NS;
	bool found = false;

	vec_for_each(at, &patient->snapshot.mappings) {
		const struct index *index = index_of(recorder, patient->pid, *at, deadline_ns);
		struct allocator allocator;

		if (!index)
			continue;
		found |= explain_go_heap(patient->findings, index_go_runtime(index));
		if (!allocator_find(index, &allocator))
			continue;
		found = true;
		findings_add(patient->findings, VERDICT_OK, "heap", "%s in %s",
			     (*at)->is_heap_library ? "the sampling library is" :
						      "an allocator can be probed",
			     (*at)->path);
	}
	if (!found)
		findings_add(patient->findings, VERDICT_WARNING, "heap",
			     "it has no malloc that we can see; keep a static program's symbol "
			     "table, or use --profile faults, which works with any allocator");
}

/* Call it once the files have been indexed. */
static void check_interpreter(struct patient *patient, const struct recorder *recorder)
{
	vec_for_each(at, &patient->snapshot.mappings) {
		const struct index *index = mapping_index(*at);
		const struct runtime *runtime = runtime_of_index(index);
		__u64 config[RUNTIME_CONFIG_WORDS];
		struct error err;

		if (!runtime)
			continue;
		if (runtime->module->configure(index_runtime(index), &(struct runtime_target){},
					       config, &err) < 0)
			findings_add(patient->findings, VERDICT_WARNING, runtime->name,
				     "stacks have native frames alone: %s", err.text);
		else if (!recorder_uses_bpf(recorder))
			findings_add(
				patient->findings, VERDICT_WARNING, runtime->name,
				"stacks have native frames alone, since only BPF can read an "
				"interpreter's; leave --unwinder at auto, on a host that allows BPF");
		else
			findings_add(patient->findings, VERDICT_OK, runtime->name,
				     "the frames of %s can be read", (*at)->path);
		return;
	}
}

/* It is known only once the process has been sampled in its runtime. */
static void check_jit(struct patient *patient, struct recorder *recorder)
{
	const struct process *process = processes_find(recorder_processes(recorder), patient->pid);
	struct instance_view view = process ? instance_view_of(process) : (struct instance_view){};

	if (view.fault)
		findings_add(patient->findings, VERDICT_WARNING, view.runtime->name,
			     "stacks have native frames alone: %s", view.fault);
	else if (view.target)
		findings_add(patient->findings, VERDICT_OK, view.runtime->name,
			     "its frames can be read");
}

static bool is_32_bit(pid_t pid)
{
	AUTO(free) char *path = xasprintf("/proc/%d/exe", pid);
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	unsigned char ident[EI_NIDENT];

	return fd >= 0 && read(fd, ident, sizeof(ident)) == sizeof(ident) &&
	       ident[EI_CLASS] == ELFCLASS32;
}

static void introduce(const struct patient *patient, pid_t chosen)
{
	const char *program = patient->snapshot.exe_path ?: "an unknown program";

	if (patient->family.len == 1)
		findings_add(patient->findings, VERDICT_OK, "process", "pid %d runs %s", chosen,
			     program);
	else
		findings_add(
			patient->findings, VERDICT_OK, "process",
			"pid %d and its descendants are %zu processes, and the busiest, pid %d, runs %s",
			chosen, patient->family.len, patient->pid, program);
}

void doctor_check_process(struct findings *findings, const struct config *config, pid_t pid,
			  const struct profile *cpu, struct recorder *recorder)
{
	AUTO(patient) struct patient patient = { .findings = findings, .pid = pid, .cpu = cpu };

	find_family(&patient, config);
	if (!procfs_snapshot_take(&patient.snapshot, patient.pid)) {
		findings_add(findings, VERDICT_FAILURE, "process",
			     "cannot read the mappings of pid %d; choose a live process that is no "
			     "kernel thread, and run as root",
			     patient.pid);
		return;
	}
	introduce(&patient, pid);
	check_samples(&patient);
	if (is_32_bit(patient.pid)) {
		findings_add(
			findings, VERDICT_WARNING, "heap",
			"pid %d is a 32-bit program, whose allocator and interpreter cannot be "
			"read; use --profile faults, or build it for " ARCH_NAME,
			patient.pid);
		return;
	}
	check_allocator(&patient, recorder);
	check_interpreter(&patient, recorder);
	check_jit(&patient, recorder);
}

#include "capture/bpf/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "bpf/programs/programs.skel.h"
#include "capture/bpf/kernel_types.h"
#include "capture/bpf/map_sizes.h"
#include "capture/bpf/programs_private.h"
#include "capture/cgroup.h"
#include "objfile/files/fd_path.h"

#define KERNEL_ENOTSUPP 524 /* meant to stay inside the kernel, but BPF's compiler returns it */

DEFINE_AUTO(programs)

static PRINTF_LIKE(2, 0) int log_libbpf(enum libbpf_print_level level, const char *fmt,
					va_list args)
{
	AUTO(free) char *text = NULL;

	if (level == LIBBPF_DEBUG || vasprintf(&text, fmt, args) < 0) {
		text = NULL;
		return 0;
	}
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		if (*line)
			log_debug("%s", line);
	return 0;
}

/* capture/offcpu/waits.c attaches these when sampling starts. */
static void configure_waits(struct programs_bpf *bpf, bool wanted, bool loads_late)
{
	struct bpf_program *programs[] = { bpf->progs.on_switch, bpf->progs.on_waking,
					   bpf->progs.on_waking_at_first, bpf->progs.on_bell,
					   bpf->progs.list_sleepers };

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		bpf_program__set_autoload(programs[i], wanted);
		bpf_program__set_autoattach(programs[i], false);
	}
	bpf_program__set_autoload(loads_late ? bpf->progs.on_waking : bpf->progs.on_waking_at_first,
				  false);
}

static void configure(struct programs *programs, const struct programs_options *options)
{
	struct programs_bpf *bpf = programs->bpf;

	bpf->rodata->walk_by_frame_pointers = options->frame_pointers_only;
	bpf->rodata->samples_cpu = options->cpu;
	bpf->rodata->heap_sample_bytes = options->heap_sample_bytes;
	bpf->rodata->track_peaks = options->heap_peaks;
	bpf->rodata->scope_by_pid = options->by_pid;
	bpf->rodata->scope_follows_forks = options->follow_forks;
	bpf->rodata->nr_scope_cgroups = (uint32_t)options->nr_cgroups;
	bpf->rodata->label_hierarchy = cgroup_label_hierarchy();

	bpf_program__set_autoload(bpf->progs.on_cpu_clock, options->cpu && !options->loads_late);
	bpf_program__set_autoload(bpf->progs.on_cpu_clock_at_first,
				  options->cpu && options->loads_late);
	bpf_program__set_autoload(bpf->progs.on_fork, options->by_pid);
	bpf_program__set_autoload(bpf->progs.on_page_fault, programs_sample_faults(options));
	bpf_program__set_autoload(bpf->progs.on_heap_probe, options->heap && !options->loads_late);
	bpf_program__set_autoload(bpf->progs.on_thread_exit, options->heap);
	bpf->rodata->pacing_period_ns = options->wait_period_ns * SAMPLES_PER_PERIOD;
	configure_waits(bpf, options->offcpu, options->loads_late);
	bpf_program__set_autoload(bpf->progs.on_signal, false);
	bpf_program__set_autoload(bpf->progs.on_oom_kill, false);
	programs->options = *options;
	programs->heap.link_type = options->heap ? uprobe_best_link_type() : UPROBE_PERF_LINK;
	bpf_program__set_expected_attach_type(bpf->progs.on_heap_probe,
					      (enum bpf_attach_type)programs->heap.link_type);
}

/* A sandboxed child must not be able to write what the kernel reads. */
static void keep_from_children(void *at, size_t size)
{
	madvise(at, size, MADV_DONTFORK);
}

/* NULL, with *@code set, on failure. */
static void *view(struct programs *programs, const struct bpf_map *map, int *code)
{
	size_t size = (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
	void *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (at == MAP_FAILED) {
		*code = -errno;
		return NULL;
	}
	keep_from_children(at, size);
	vec_push(&programs->views, (struct programs_view){ at, size });
	return at;
}

static struct slots view_slots(struct programs *programs, const struct bpf_map *map, int *code)
{
	return (struct slots){ view(programs, map, code), bpf_map__value_size(map),
			       programs->walk.nr_process_sets };
}

static int share_maps(struct programs *programs)
{
	struct programs_bpf *bpf = programs->bpf;
	int code = 0;

	keep_from_children(bpf->bss, sizeof(*bpf->bss));
	programs->samples.cpu_program =
		bpf_program__fd(programs->options.loads_late ? bpf->progs.on_cpu_clock_at_first :
							       bpf->progs.on_cpu_clock);
	programs->samples.fault_program = bpf_program__fd(bpf->progs.on_page_fault);
	programs->heap.program = bpf_program__fd(bpf->progs.on_heap_probe);
	programs->heap.live_entries = &bpf->bss->live_entries;
	programs->heap.growth_filter = &bpf->bss->growth_filter;
	programs->heap.alarm_map = bpf_map__fd(bpf->maps.heap_alarms);
	programs->heap.budgets = view(programs, bpf->maps.heap_budgets, &code);
	programs->samples.ring_map = bpf_map__fd(bpf->maps.records);
	programs->heap.live_map = bpf_map__fd(bpf->maps.live_blocks);
	programs->samples.epoch = &bpf->bss->epoch;
	programs->walk.pool_seq = &bpf->bss->pool_seq;
	programs->samples.cpus = view(programs, bpf->maps.cpu_states, &code);
	programs->samples.counts = view(programs, bpf->maps.count_slots, &code);
	programs->walk.process_tables = view_slots(programs, bpf->maps.process_tables, &code);
	programs->walk.runtime_tables = view_slots(programs, bpf->maps.runtime_tables, &code);
	programs->walk.code_tables = view_slots(programs, bpf->maps.code_tables, &code);
	programs->walk.has_runtimes = &bpf->bss->has_runtimes;
	programs->walk.symbol_seed = &bpf->bss->symbol_seed;
	programs->walk.granule_sets = view(programs, bpf->maps.granule_sets, &code);
	programs->walk.pool = view(programs, bpf->maps.row_pool, &code);
	programs->scope_pids = view(programs, bpf->maps.scope_pids, &code);
	programs->samples.exclusions = view(programs, bpf->maps.exclusions, &code);
	programs->walk.label_sources = view_slots(programs, bpf->maps.label_sources, &code);
	programs->walk.has_label_sources = &bpf->bss->has_label_sources;
	programs->samples.waits = view(programs, bpf->maps.waits, &code);
	programs->samples.has_exclusions = &bpf->bss->has_exclusions;
	return code;
}

static int run_program(const struct bpf_program *program, uint64_t arg)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts, .ctx_in = &arg, .ctx_size_in = sizeof(arg));
	int code = bpf_prog_test_run_opts(bpf_program__fd(program), &opts);

	return code < 0 ? code : opts.retval ? -EINVAL : 0;
}

static int load_failed(int code, const char *doing, struct error *err)
{
	/* Lockdown takes this helper away, and says so only in securityfs, if that is mounted. */
	if (code == -EINVAL && libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT,
						       BPF_FUNC_probe_read_kernel, NULL) == 0)
		return error_msg(err, -EPERM,
				 "kernel lockdown keeps BPF from reading the kernel's memory; "
				 "boot with lockdown=integrity");
	(void)error_set(err, code, "%s", doing);
	if (code == -EPERM)
		return error_remedy(err, "run as root outside any user namespace, with no seccomp "
					 "filter or kernel lockdown that forbids BPF");
	if (code == -ENOMEM)
		return error_remedy(err, "lower --unwind-table-size or --heap-live-samples");
	return error_remedy(err,
			    "try --unwinder perf, or --log-level debug for the kernel's reason");
}

/* Only the object knows which types it wants, and only its opening takes their file. */
static int open_types(const char *cache_dir, struct error *err)
{
	struct programs_bpf *bpf = programs_bpf__open();

	if (!bpf)
		return load_failed(-errno, "open the BPF programs", err);

	int fd = kernel_types_open(bpf_object__btf(bpf->obj), cache_dir, err);

	programs_bpf__destroy(bpf);
	return fd;
}

static int open_programs(int types_fd, struct programs_bpf **out, struct error *err)
{
	struct fd_path types = fd_path(types_fd);
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types.text);

	*out = programs_bpf__open_opts(&options);
	return *out ? 0 : load_failed(-errno, "open the BPF programs", err);
}

int programs_load(const struct programs_options *options, struct programs **out, struct error *err)
{
	int cpus = libbpf_num_possible_cpus();

	if (cpus <= 0)
		return error_set(err, cpus, "count the CPUs in /sys/devices/system/cpu/possible");
	libbpf_set_print(log_libbpf);

	AUTO(programs) struct programs *programs = xcalloc(1, sizeof(*programs));

	programs->samples.nr_cpus = (uint32_t)cpus;
	programs->late_cpu_fd = programs->late_heap_fd = -1;
	programs->types_fd = open_types(options->cache_dir, err);
	if (programs->types_fd < 0 || open_programs(programs->types_fd, &programs->bpf, err) < 0)
		return error_code(err);
	map_sizes_choose(programs, options);
	configure(programs, options);

	int code = programs_bpf__load(programs->bpf);

	if (code < 0)
		return load_failed(code, "load the BPF programs", err);
	code = share_maps(programs);
	if (code < 0)
		return load_failed(code, "map the BPF tables", err);
	code = run_program(programs->bpf->progs.learn_namespace, 0);
	if (code < 0)
		return load_failed(code, "find our PID namespace", err);
	bpf_program__set_autoattach(programs->bpf->progs.learn_namespace, false);
	bpf_program__set_autoattach(programs->bpf->progs.name_kernel_address, false);
	code = programs_bpf__attach(programs->bpf);
	if (code < 0)
		return load_failed(code, "attach to the scheduler's tracepoints", err);
	if (!options->loads_late)
		close(take_fd(&programs->types_fd));
	malloc_trim(0); /* with a cold cache, megabytes of the kernel's types were just freed */
	*out = TAKE(programs);
	return 0;
}

bool programs_were_refused(int code)
{
	/* The verifier gives EACCES, EINVAL or E2BIG, and a missing part gives one of the rest. */
	return code == -EPERM || code == -EACCES || code == -EINVAL || code == -E2BIG ||
	       code == -EOPNOTSUPP || code == -KERNEL_ENOTSUPP || code == -ENOSYS;
}

bool programs_are_reachable(const struct programs *programs)
{
	struct bpf_map_info info = {};
	uint32_t size = sizeof(info);

	return bpf_obj_get_info_by_fd(programs->samples.ring_map, &info, &size) == 0;
}

bool programs_await_loading(const struct programs *programs)
{
	return programs->types_fd >= 0;
}

/* Profiles are of use without incidents, so a kernel that lacks a tracepoint stops nothing. */
static void watch_deaths(struct programs *programs)
{
	programs->on_oom_kill = bpf_program__attach(programs->late_bpf->progs.on_oom_kill);
	programs->on_signal = bpf_program__attach(programs->late_bpf->progs.on_signal);
	if (!programs->on_signal)
		log_warn("no incidents will be kept: attach to signal_deliver: %s",
			 strerror(errno));
}

struct late_load {
	struct job job;
	struct programs *programs;
	struct programs_bpf *bpf; /* NULL if the kernel refused it */
	struct error *err;
	int *code;
};

/* libbpf loads an object only once, so this is a second one that has the maps of the first. */
static int load_late(const struct programs *programs, struct programs_bpf **out, struct error *err)
{
	if (open_programs(programs->types_fd, out, err) < 0)
		return error_code(err);

	const struct programs_options *options = &programs->options;
	struct programs_bpf *late = *out;
	struct bpf_object *object = late->obj;
	struct bpf_program *heap = late->progs.on_heap_probe, *program;
	struct bpf_map *map;
	int code = 0;

	bpf_object__for_each_program(program, object)
		bpf_program__set_autoload(program, false);
	bpf_program__set_autoload(late->progs.on_cpu_clock, options->cpu);
	bpf_program__set_autoload(heap, options->heap);
	bpf_program__set_autoload(late->progs.on_waking, options->offcpu);
	bpf_program__set_autoload(late->progs.on_signal, options->deaths);
	bpf_program__set_autoload(late->progs.on_oom_kill, options->deaths);
	bpf_program__set_expected_attach_type(heap, (enum bpf_attach_type)programs->heap.link_type);
	bpf_object__for_each_map(map, object) {
		int fd = bpf_object__find_map_fd_by_name(programs->bpf->obj, bpf_map__name(map));

		code = code ?: bpf_map__reuse_fd(map, fd);
	}
	code = code ?: bpf_object__load(object);
	if (code == 0)
		return 0;
	programs_bpf__destroy(TAKE(*out));
	(void)load_failed(code, "load the BPF programs that walk stacks", err);
	if (!programs_were_refused(code) || options->heap_is_busy)
		return error_code(err);
	/* That kernel still takes the program that copies every stack. */
	log_warn("stacks are copied, with no interpreter's frames, heaps or incidents: %s",
		 err->text);
	return 0;
}

static void run_late_load(struct job *job)
{
	struct late_load *load = CONTAINER_OF(job, struct late_load, job);

	*load->code = load_late(load->programs, &load->bpf, load->err);
}

static void finish_late_load(struct job *job)
{
	AUTO(free) struct late_load *load = CONTAINER_OF(job, struct late_load, job);
	struct programs *programs = load->programs;

	cleanup_fd(&programs->types_fd);
	programs->late_bpf = load->bpf;
	if (!load->bpf)
		return;
	programs->late_cpu_fd =
		fcntl(bpf_program__fd(load->bpf->progs.on_cpu_clock), F_DUPFD_CLOEXEC, 0);
	programs->late_heap_fd =
		fcntl(bpf_program__fd(load->bpf->progs.on_heap_probe), F_DUPFD_CLOEXEC, 0);
	programs->samples.cpu_program = programs->late_cpu_fd;
	programs->heap.program = programs->late_heap_fd;
	if (programs->options.deaths)
		watch_deaths(programs);
}

void programs_forget_late_object(struct programs *programs)
{
	size_t size, page = (size_t)getpagesize();
	const char *image = programs_bpf__elf_bytes(&size);
	size_t skip = align_up((uintptr_t)image, page) - (uintptr_t)image;

	programs_bpf__destroy(TAKE(programs->late_bpf));
	malloc_trim(0);
	/* The object's image is read-only, and is never read again. */
	madvise((void *)(image + skip), (size - skip) / page * page, MADV_DONTNEED);
}

void programs_load_late(struct programs *programs, struct workers *workers, int *code,
			struct error *err)
{
	struct late_load *load = xmalloc(sizeof(*load));

	*load = (struct late_load){
		{ run_late_load, finish_late_load }, programs, .err = err, .code = code
	};
	if (workers_submit(workers, &load->job))
		return;
	*code = error_msg(err, -EAGAIN, "cannot start a thread; raise the limit on tasks");
	cleanup_fd(&programs->types_fd);
}

void programs_free(struct programs *programs)
{
	if (!programs)
		return;
	vec_for_each(it, &programs->views)
		munmap(it->at, it->size);
	vec_fini(&programs->views);
	bpf_link__destroy(programs->on_oom_kill);
	bpf_link__destroy(programs->on_signal);
	cleanup_fd(&programs->late_cpu_fd);
	cleanup_fd(&programs->late_heap_fd);
	programs_bpf__destroy(programs->late_bpf);
	programs_bpf__destroy(programs->bpf);
	cleanup_fd(&programs->types_fd);
	free(programs);
}

void programs_choose_pid(struct programs *programs, pid_t pid, bool is_command)
{
	if (is_command)
		programs->bpf->bss->command_pid = (uint32_t)pid;
	__atomic_fetch_or(&programs->scope_pids[pid % PID_LIMIT / 64], UINT64_C(1) << (pid % 64),
			  __ATOMIC_SEQ_CST);
}

void programs_choose_cgroup(struct programs *programs, size_t nth, struct scope_cgroup cgroup)
{
	programs->bpf->bss->scope_cgroups[nth] = cgroup;
}

uint64_t programs_counter(const struct programs *programs, enum bpf_counter counter)
{
	uint64_t sum = 0;

	for (uint32_t cpu = 0; cpu < programs->samples.nr_cpus; cpu++)
		sum += __atomic_load_n(&programs->samples.cpus[cpu].counters[counter],
				       __ATOMIC_RELAXED);
	return sum;
}

const char *programs_kernel_name(struct programs *programs, uint64_t addr)
{
	const char *name = programs->bpf->bss->kernel_name;

	/* With no symbol, the kernel prints the address, which must go no further. */
	if (run_program(programs->bpf->progs.name_kernel_address, addr) < 0 || !*name ||
	    text_starts_with(name, "0x"))
		return NULL;
	return name;
}

const struct sample_maps *programs_sample_maps(const struct programs *programs)
{
	return programs ? &programs->samples : NULL;
}

const struct walk_maps *programs_walk_maps(const struct programs *programs)
{
	return programs ? &programs->walk : NULL;
}

const struct heap_maps *programs_heap_maps(const struct programs *programs)
{
	return programs ? &programs->heap : NULL;
}

struct programs_bpf *programs_skeleton(const struct programs *programs)
{
	return programs->bpf;
}

struct bpf_program *programs_waking(const struct programs *programs)
{
	if (!programs->options.loads_late)
		return programs->bpf->progs.on_waking;
	return programs->late_bpf ? programs->late_bpf->progs.on_waking :
				    programs->bpf->progs.on_waking_at_first;
}

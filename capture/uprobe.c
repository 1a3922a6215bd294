#include "capture/uprobe.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "capture/hazards.h"
#include "capture/perf_event.h"

#define MULTI_RETURN 1	      /* BPF_F_UPROBE_MULTI_RETURN */
#define PERF_RETURN 1	      /* /sys/bus/event_source/devices/uprobe/format/retprobe */
#define PERF_COUNTER_SHIFT 32 /* and ref_ctr_offset */

/* BPF_LINK_CREATE's part of union bpf_attr, for a multi-link. */
struct multi_attr {
	uint32_t prog_fd, target_fd, attach_type, link_flags;
	uint64_t path, offsets, ref_ctr_offsets, cookies;
	uint32_t count, flags, pid, reserved;
};

void uprobe_sites_add(struct uprobe_sites *sites, uint64_t file_off, uint64_t cookie,
		      uint64_t counter_off)
{
	for (size_t i = 0; i < sites->count; i++)
		if (sites->file_offs[i] == file_off)
			return;
	if (sites->count == UPROBE_MAX_SITES)
		return;
	sites->file_offs[sites->count] = file_off;
	sites->cookies[sites->count] = cookie;
	sites->counter_offs[sites->count++] = counter_off;
}

bool uprobe_returns_are_safe(void)
{
	return !hazard_return_probes_can_kill();
}

static int attach_multi(const struct uprobe_request *request, const char *path)
{
	struct multi_attr attr = { .prog_fd = (uint32_t)request->program,
				   .attach_type = request->link_type,
				   .path = (uintptr_t)path,
				   .offsets = (uintptr_t)request->sites->file_offs,
				   .ref_ctr_offsets = (uintptr_t)request->sites->counter_offs,
				   .cookies = (uintptr_t)request->sites->cookies,
				   .count = request->sites->count,
				   .flags = request->on_return ? MULTI_RETURN : 0,
				   .pid = (uint32_t)request->pid };
	long fd = syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));

	return fd < 0 ? -errno : (int)fd;
}

static bool links_work(enum uprobe_link_type type)
{
	const struct bpf_insn return_0[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					     { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, opts, .expected_attach_type = (enum bpf_attach_type)type);
	AUTO(fd)
	int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", return_0,
				    ARRAY_SIZE(return_0), &opts);
	struct uprobe_request request = { .program = program,
					  .link_type = type,
					  .pid = getpid(),
					  .sites = &(struct uprobe_sites){ .count = 1 } };

	/* A kernel that knows multi-links objects to the directory, and attaches nothing. */
	if (program < 0 || attach_multi(&request, "/") != -EBADF)
		return false;
	/*
	 * At first they matched one thread. The series that mended that ("bpf: fix multi-uprobe PID
	 * filtering logic") also refuses a negative pid before it looks at the path.
	 */
	request.pid = -1;
	return attach_multi(&request, "/") == -EINVAL;
}

enum uprobe_link_type uprobe_best_link_type(void)
{
	return links_work(UPROBE_MULTI_LINK) ? UPROBE_MULTI_LINK : UPROBE_PERF_LINK;
}

static int attach_one(const struct uprobe_request *request, const char *path, uint32_t pmu,
		      size_t nth)
{
	struct perf_event_attr attr = { .type = pmu,
					.config = (request->on_return ? PERF_RETURN : 0) |
						  request->sites->counter_offs[nth]
							  << PERF_COUNTER_SHIFT,
					.uprobe_path = (uintptr_t)path,
					.probe_offset = request->sites->file_offs[nth] };
	LIBBPF_OPTS(bpf_link_create_opts, opts,
		    .perf_event.bpf_cookie = request->sites->cookies[nth]);
	/* The program runs wherever the probe is hit, whichever CPU the event is for. */
	AUTO(fd)
	int event = request->pid ? perf_open(&attr, request->pid, -1) : perf_open(&attr, -1, 0);

	return event < 0 ? event : bpf_link_create(request->program, event, BPF_PERF_EVENT, &opts);
}

int uprobe_attach(const struct uprobe_request *request, struct uprobe_links *links,
		  struct error *err)
{
	AUTO(bytes) struct bytes pmu = {};
	bool is_multi = request->link_type != UPROBE_PERF_LINK;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", request->file_fd);
	if (!is_multi &&
	    file_read(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", 64, &pmu, err) < 0)
		return error_remedy(err, "use a kernel with CONFIG_UPROBE_EVENTS");
	for (size_t i = 0; i < MIN(request->sites->count, is_multi ? 1 : UINT32_MAX); i++) {
		int link = is_multi ? attach_multi(request, path) :
				      attach_one(request, path,
						 strtoul((char *)pmu.items, NULL, 10), i);

		if (link < 0)
			return error_set(err, link, "attach a uprobe");
		vec_push(links, link);
	}
	return 0;
}

#include "agent/limits/memory_plan.h"

#include <inttypes.h>

#include "base/units.h"

#define DAEMON_DEFAULT_BYTES (1024 * MIB)
#define CODE_BYTES (10 * MIB) /* ours, and that of the HTTP and TLS libraries */
#define LEAST_ALLOWANCE_BYTES (12 * MIB)
#define MAX_INDEX_BYTES (16 * MIB)

static uint64_t automatic_limit(bool oneshot, uint64_t cgroup_bytes, uint64_t ram_bytes)
{
	uint64_t limit = oneshot ? ram_bytes / 4 : MIN(ram_bytes / 4, DAEMON_DEFAULT_BYTES);

	/* A cgroup is also charged for page tables, sockets and files that are being written. */
	if (cgroup_bytes < ram_bytes)
		limit = MIN(cgroup_bytes / 8 * 7, ram_bytes / 2);
	if (cgroup_bytes < CONFIG_LEAST_MEMORY_BYTES)
		log_warn("our cgroup leaves %" PRIu64
			 " MiB of memory, and a busy host may need %" PRIu64 "; raise its limit",
			 cgroup_bytes / MIB, CONFIG_LEAST_MEMORY_BYTES / MIB);
	return MAX(limit, CONFIG_LEAST_MEMORY_BYTES);
}

struct memory_plan memory_plan_make(const struct config *config, uint64_t cgroup_bytes,
				    uint64_t ram_bytes)
{
	bool is_automatic = config->memory_limit_bytes == CONFIG_AUTO;
	uint64_t limit = is_automatic ? automatic_limit(config->oneshot, cgroup_bytes, ram_bytes) :
					config->memory_limit_bytes;

	return (struct memory_plan){ .limit_bytes = limit,
				     .is_automatic = is_automatic,
				     .kernel_bytes = limit / 6,
				     .helpers_bytes = limit / 2 - CODE_BYTES,
				     .demangler_bytes = limit / 10,
				     .index_bytes = MIN(limit / 32, MAX_INDEX_BYTES) };
}

int memory_plan_allowance(const struct memory_plan *plan, uint64_t kernel_bytes, uint64_t *bytes,
			  struct error *err)
{
	/* Indexes can pass their share before we notice. */
	uint64_t taken = kernel_bytes + CODE_BYTES + plan->helpers_bytes + 2 * plan->index_bytes;

	*bytes = MAX(plan->limit_bytes, taken + LEAST_ALLOWANCE_BYTES) - taken;
	if (taken + LEAST_ALLOWANCE_BYTES <= plan->limit_bytes)
		return 0;

	/* Seven sixteenths of a limit are for these two. */
	uint64_t needed_mib = (kernel_bytes + LEAST_ALLOWANCE_BYTES) * 16 / 7 / MIB + 1;

	error_format(err, -ENOMEM, false,
		     "maps and buffers take %" PRIu64
		     " MiB on this host, which is too much for %" PRIu64
		     " MiB in all; raise %s to %" PRIu64 "MiB",
		     kernel_bytes / MIB, plan->limit_bytes / MIB,
		     plan->is_automatic ? "the limit of our cgroup, or --memory-limit," :
					  "--memory-limit",
		     needed_mib);
	if (!plan->is_automatic)
		return error_code(err);
	log_warn("%s", err->text);
	return 0;
}

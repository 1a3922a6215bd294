#include "discovery/facts.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/map.h"

/* With the host's PID namespace, this is the host's root even from within a container. */
#define HOST_ROOT "/proc/1/root"
#define MAX_IDLE_SWEEPS 6
/* Stuck readings must leave workers for everything else. */
#define MAX_READING 4
#define STUCK_NS NS_PER_SEC

/* The start of each thing that a worker reads. */
struct reading {
	struct job job;
	struct facts *facts;
	struct reading *next; /* in the queue */
	uint64_t start_ns;
	bool busy;
};

struct process_entry {
	struct process_attachment attachment;
	struct reading reading;
	struct process *process; /* a reference while the reading is busy */
	pid_t pid;
	struct process_facts facts;
};

struct container_entry {
	struct reading reading;
	struct place place;
	struct container container;
	unsigned int idle_sweeps;
};

struct cgroup_entry {
	struct cgroup_facts facts;
	unsigned int idle_sweeps;
};

struct facts {
	struct workers *workers;
	struct map containers, cgroups;
	struct reading *running[MAX_READING];
	struct reading *waiting, **waiting_end;
};

struct facts *facts_new(struct workers *workers)
{
	struct facts *facts = xcalloc(1, sizeof(*facts));

	facts->workers = workers;
	facts->waiting_end = &facts->waiting;
	return facts;
}

static void start_waiting(struct facts *facts)
{
	for (size_t i = 0; i < MAX_READING && facts->waiting; i++) {
		if (facts->running[i])
			continue;
		facts->running[i] = facts->waiting;
		facts->waiting = facts->waiting->next;
		if (!facts->waiting)
			facts->waiting_end = &facts->waiting;
		workers_submit(facts->workers, &facts->running[i]->job);
	}
}

static void begin(struct facts *facts, struct reading *reading, struct job job)
{
	*reading = (struct reading){ job, facts, .start_ns = clock_mono_ns(), .busy = true };
	*facts->waiting_end = reading;
	facts->waiting_end = &reading->next;
	start_waiting(facts);
}

static void end(struct job *job)
{
	struct reading *reading = (struct reading *)job;

	reading->busy = false;
	for (size_t i = 0; i < MAX_READING; i++)
		if (reading->facts->running[i] == reading)
			reading->facts->running[i] = NULL;
	start_waiting(reading->facts);
}

bool facts_is_reading(const struct facts *facts, uint64_t time_ns)
{
	for (size_t i = 0; i < MAX_READING; i++)
		if (facts->running[i] && facts->running[i]->start_ns < time_ns &&
		    facts->running[i]->start_ns + STUCK_NS > time_ns)
			return true;
	return false;
}

void facts_add_cgroup(struct facts *facts, uint64_t id, const char *path)
{
	struct cgroup_entry *entry = map_get(&facts->cgroups, id);

	if (!entry) {
		entry = xmalloc(sizeof(*entry));
		entry->facts = (struct cgroup_facts){ xstrdup(path), place_of_path(path) };
		map_put(&facts->cgroups, id, entry);
	}
	entry->idle_sweeps = 0;
}

const struct cgroup_facts *facts_cgroup(struct facts *facts, uint64_t id)
{
	struct cgroup_entry *entry = map_get(&facts->cgroups, id);

	if (!entry)
		return NULL;
	entry->idle_sweeps = 0;
	return &entry->facts;
}

static void read_container(struct job *job)
{
	struct container_entry *entry = (struct container_entry *)job;

	container_describe(&entry->container, HOST_ROOT, &entry->place);
}

const struct container *facts_container(struct facts *facts, const struct place *place)
{
	uint64_t key = hash_bytes(place->container_id, CONTAINER_ID_LEN, 0);
	struct container_entry *entry = map_get(&facts->containers, key);

	if (!entry) {
		entry = xcalloc(1, sizeof(*entry));
		entry->place = *place;
		map_put(&facts->containers, key, entry);
		begin(facts, &entry->reading, (struct job){ read_container, end });
	}
	entry->idle_sweeps = 0;
	return entry->reading.busy ? NULL : &entry->container;
}

static struct process_entry *entry_of(struct job *job)
{
	return CONTAINER_OF(job, struct process_entry, reading.job);
}

static void read_process(struct job *job)
{
	struct process_facts *facts = &entry_of(job)->facts;

	program_describe(&facts->program, entry_of(job)->pid);
	facts->cgroup.path = facts->program.cgroup_path;
	facts->cgroup.place = place_of_path(facts->cgroup.path ?: "");
}

static void end_process(struct job *job)
{
	entry_of(job)->facts.ready = true;
	end(job);
	process_unref(TAKE(entry_of(job)->process));
}

static void free_process_entry(void *attachment)
{
	struct process_entry *entry = attachment;

	program_fini(&entry->facts.program);
	free(entry);
}

static const struct attachment_kind facts_kind = { free_process_entry };

const struct process_facts *facts_process(struct facts *facts, struct process *process,
					  const struct trace_head *sample)
{
	struct process_entry *entry = process_attached(process, &facts_kind);

	if (!entry) {
		entry = process_attach(process, &facts_kind, xcalloc(1, sizeof(*entry)));
		entry->pid = process->pid;
		/* Once it has ended, its pid may be another program's. */
		entry->facts.ready = !process_is_running(process);
		if (!entry->facts.ready) {
			entry->process = process_ref(process);
			begin(facts, &entry->reading, (struct job){ read_process, end_process });
		}
	}
	if (sample) {
		entry->facts.last_cgroup = sample->cgroup ?: entry->facts.last_cgroup;
		memcpy(entry->facts.last_comm, sample->comm, NAME_SIZE);
	}
	return &entry->facts;
}

/* With @all, only what an abandoned worker may still be writing to is spared. */
static bool keep_container(struct map_slot *slot, void *all)
{
	struct container_entry *entry = slot->ptr;

	if (entry->reading.busy || (!all && ++entry->idle_sweeps < MAX_IDLE_SWEEPS))
		return true;
	container_fini(&entry->container);
	free(entry);
	return false;
}

static bool keep_cgroup(struct map_slot *slot, void *all)
{
	struct cgroup_entry *entry = slot->ptr;

	if (!all && ++entry->idle_sweeps < MAX_IDLE_SWEEPS)
		return true;
	free(entry->facts.path);
	free(entry);
	return false;
}

static void sweep(struct facts *facts, void *all)
{
	map_filter(&facts->containers, keep_container, all);
	map_filter(&facts->cgroups, keep_cgroup, all);
}

void facts_sweep(struct facts *facts)
{
	sweep(facts, NULL);
}

void facts_free(struct facts *facts)
{
	if (!facts)
		return;
	sweep(facts, facts);
	map_fini(&facts->containers);
	map_fini(&facts->cgroups);
	free(facts);
}

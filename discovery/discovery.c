#include "discovery/discovery.h"

#include <poll.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "discovery/facts.h"

#define FIRST_LIST_WAIT_NS (3 * NS_PER_SEC)

struct discovery {
	struct discovery_options options;
	struct rules *rules;
	bool selects; /* without rules or pods, every process is admitted unseen */
	struct facts *facts;
	struct pod_watch *watch;
	struct pods pods;
	bool has_heap_pods;
	uint64_t nr_unread;
	char *host, *node;
	struct place own_place;
	struct map labels; /* of the window being labelled, by exclusion_of_process() */
};

/* The labels of a sample that is to be left out. */
static struct labels refused;

DEFINE_AUTO(discovery)

static void await_pods(struct discovery *discovery)
{
	uint64_t limit_ns = clock_mono_ns() + FIRST_LIST_WAIT_NS;

	for (uint64_t now_ns; (now_ns = clock_mono_ns()) < limit_ns;) {
		struct pod_watch_stats stats = pod_watch_get_stats(discovery->watch);
		struct timespec timeout = timespec_from_ns(limit_ns - now_ns);

		pod_watch_collect(discovery->watch, &discovery->pods);
		if (stats.lists || stats.failures)
			return;
		ppoll(&(struct pollfd){ discovery_fd(discovery), POLLIN }, 1, &timeout, NULL);
	}
}

static bool gets_heap(const struct pod *pod, const void *rules)
{
	return !pod->deleted && rules_grant_heap(rules, pod);
}

static void forget_labels(struct discovery *discovery)
{
	map_for_each(slot, &discovery->labels) {
		if (slot->ptr != &refused) {
			labels_fini(slot->ptr);
			free(slot->ptr);
		}
	}
	map_fini(&discovery->labels);
}

static void take_rules(struct discovery *discovery, const struct rule_texts *texts)
{
	rules_free(discovery->rules);
	discovery->rules = rules_new(texts);
	discovery->selects = rules_select(texts);
	discovery->has_heap_pods = pods_any(&discovery->pods, gets_heap, discovery->rules);
}

int discovery_new(const struct discovery_options *options, struct discovery **out,
		  struct error *err)
{
	AUTO(discovery) struct discovery *discovery = xcalloc(1, sizeof(*discovery));
	struct program ours = {};
	struct utsname name = {};

	uname(&name);
	program_describe(&ours, getpid());
	discovery->own_place = place_of_path(ours.cgroup_path ?: "");
	program_fini(&ours);
	discovery->options = *options;
	discovery->facts = facts_new(options->workers);
	/* In a pod, the kernel's name for the host is the pod's. */
	discovery->host = xstrdup(options->pods.node ?: name.nodename);
	if (options->pods.node) {
		discovery->node = xstrdup(options->pods.node);
		if (pod_watch_start(&options->pods, &discovery->watch, err) < 0)
			return error_code(err);
		await_pods(discovery);
	}
	take_rules(discovery, options->rules);
	*out = TAKE(discovery);
	return 0;
}

void discovery_free(struct discovery *discovery)
{
	if (!discovery)
		return;
	forget_labels(discovery);
	pod_watch_free(discovery->watch);
	pods_fini(&discovery->pods);
	facts_free(discovery->facts);
	rules_free(discovery->rules);
	free(discovery->host);
	free(discovery->node);
	free(discovery);
}

void discovery_set_rules(struct discovery *discovery, const struct rule_texts *rules)
{
	take_rules(discovery, rules);
	discovery->options.reconsider(discovery->options.ctx);
}

int discovery_fd(const struct discovery *discovery)
{
	return discovery->watch ? pod_watch_fd(discovery->watch) : -1;
}

void discovery_collect(struct discovery *discovery)
{
	bool matters = pod_watch_collect(discovery->watch, &discovery->pods);

	discovery->has_heap_pods = pods_any(&discovery->pods, gets_heap, discovery->rules);
	if (matters)
		discovery->options.reconsider(discovery->options.ctx);
}

void discovery_cgroup_seen(struct discovery *discovery, uint64_t id, const char *path)
{
	facts_add_cgroup(discovery->facts, id, path);
}

/* False if something that it should have is still being read. */
static bool fill_in_cgroup(struct discovery *discovery, const struct cgroup_facts *cgroup,
			   struct subject *subject)
{
	const struct place *place = &cgroup->place;

	*subject = (struct subject){
		.host = discovery->host,
		.node = discovery->node,
		.own_unit = discovery->own_place.unit,
		.place = place,
		.cgroup_path = cgroup->path,
		.pod = pods_find(&discovery->pods, place->pod_uid, place->container_id),
	};
	if (!*place->container_id ||
	    (subject->pod && pod_container(subject->pod, place->container_id)))
		return true;
	subject->container = facts_container(discovery->facts, place);
	return subject->container;
}

/* The kernel's hierarchy comes first, as it is true of the sample's own moment. */
static bool fill_in_process(struct discovery *discovery, struct process *process,
			    const struct trace_head *sample, struct subject *subject)
{
	static const struct cgroup_facts nowhere;
	const struct process_facts *facts = facts_process(discovery->facts, process, sample);
	const struct cgroup_facts *cgroup = facts_cgroup(
		discovery->facts, sample && sample->cgroup ? sample->cgroup : facts->last_cgroup);
	static const struct program unread;

	if (facts->ready &&
	    (!cgroup || (!place_is_known(&cgroup->place) && place_is_known(&facts->cgroup.place))))
		cgroup = &facts->cgroup;

	bool ready = fill_in_cgroup(discovery, cgroup ?: &nowhere, subject) && facts->ready;

	subject->program = facts->ready ? &facts->program : &unread;
	subject->pid = process->pid;
	subject->exe_path = process->space->exe_path ?: subject->program->exe_path;
	subject->comm = *facts->last_comm ? facts->last_comm : subject->program->comm;
	subject->is_kernel_thread = sample && (sample->flags & TRACE_KERNEL_THREAD);
	return ready;
}

static enum admission judge_cgroup(struct discovery *discovery, uint64_t id)
{
	const struct cgroup_facts *cgroup = facts_cgroup(discovery->facts, id);
	struct subject subject;

	/*
	 * Where this hierarchy tells nothing, another may, and it need not agree on who is there.
	 */
	if (!cgroup || !place_is_known(&cgroup->place) ||
	    !fill_in_cgroup(discovery, cgroup, &subject))
		return ADMISSION_PENDING;
	return rules_judge(discovery->rules, &subject);
}

enum admission discovery_admit(struct discovery *discovery, struct process *process,
			       const struct trace_head *sample)
{
	const struct discovery_options *options = &discovery->options;
	bool may_refuse = discovery->selects || discovery->watch;
	enum admission admission = !may_refuse ? ADMISSION_GRANTED :
				   sample      ? judge_cgroup(discovery, sample->cgroup) :
						 ADMISSION_PENDING;
	struct subject subject;

	if (admission == ADMISSION_REFUSED) {
		options->exclude(options->ctx, exclusion_of_cgroup(sample->cgroup));
		return admission;
	}

	/* Its labels must be read now in any case, while it is still there. */
	bool ready = fill_in_process(discovery, process, sample, &subject);

	if (admission != ADMISSION_PENDING || !ready)
		return admission;
	admission = rules_judge(discovery->rules, &subject);
	if (admission == ADMISSION_REFUSED && sample)
		options->exclude(options->ctx, exclusion_of_process(sample));
	return admission;
}

bool discovery_is_reading(const struct discovery *discovery, uint64_t time_ns)
{
	return facts_is_reading(discovery->facts, time_ns);
}

const struct labels *discovery_labels(struct discovery *discovery, struct process *process,
				      const struct trace_head *sample)
{
	uint64_t key = mix(exclusion_of_process(sample), (uintptr_t)process);
	struct labels *labels = map_get(&discovery->labels, key);
	struct subject subject;

	if (labels)
		return labels == &refused ? NULL : labels;
	fill_in_process(discovery, process, sample, &subject);
	discovery->nr_unread += !subject.program->exe_path && !subject.is_kernel_thread;
	if (rules_judge(discovery->rules, &subject) == ADMISSION_REFUSED) {
		map_put(&discovery->labels, key, &refused);
		return NULL;
	}
	labels = xcalloc(1, sizeof(*labels));
	rules_label(discovery->rules, &subject, labels);
	map_put(&discovery->labels, key, labels);
	return labels;
}

bool discovery_has_heap_pods(const struct discovery *discovery)
{
	return discovery->has_heap_pods;
}

void discovery_sweep(struct discovery *discovery)
{
	forget_labels(discovery);
	facts_sweep(discovery->facts);
	pods_sweep(&discovery->pods);
}

struct discovery_stats discovery_get_stats(struct discovery *discovery)
{
	struct discovery_stats stats = { .pods = discovery->pods.by_uid.len,
					 .unread = discovery->nr_unread };

	if (discovery->watch)
		stats.watch = pod_watch_get_stats(discovery->watch);
	return stats;
}

#include "discovery/pod.h"

#include "base/text.h"
#include "discovery/workload.h"

#define MAX_PAIRS 64
#define MAX_VALUE_BYTES 256
#define MAX_CONTAINERS 64

/* Those that we act on must not be crowded out: one of them keeps a pod from being profiled. */
static bool is_ours(const char *key)
{
	return text_starts_with(key, "smolder/");
}

static void keep_some_pairs(json_t *object, bool ours, struct labels *out)
{
	for (void *it = json_object_iter(object); it && out->len < MAX_PAIRS;
	     it = json_object_iter_next(object, it)) {
		const char *value = json_text(json_object_iter_value(it));

		if (value && strlen(value) <= MAX_VALUE_BYTES &&
		    is_ours(json_object_iter_key(it)) == ours)
			labels_set(out, json_object_iter_key(it), value);
	}
}

static void keep_pairs(json_t *object, struct labels *out)
{
	keep_some_pairs(object, true, out);
	keep_some_pairs(object, false, out);
}

/* The status has the image as the runtime resolved it, which may be a bare digest. */
static const char *image_as_given(const json_t *specs, const char *name)
{
	for (size_t i = 0; i < json_array_size(specs); i++)
		if (strcmp(json_text_of(json_array_get(specs, i), "name") ?: "", name) == 0)
			return json_text_of(json_array_get(specs, i), "image");
	return NULL;
}

static void add_container(struct pod *pod, const char *id, const char *name, const char *image)
{
	if (id && pod->containers.len < MAX_CONTAINERS && !pod_container(pod, text_basename(id)))
		vec_push(&pod->containers,
			 (struct pod_container){ json_keep(text_basename(id)), json_keep(name),
						 json_keep(image) });
}

static void add_containers(struct pod *pod, const json_t *specs, const json_t *statuses)
{
	for (size_t i = 0; i < json_array_size(statuses); i++) {
		const json_t *status = json_array_get(statuses, i);
		const char *name = json_text_of(status, "name");
		const char *image = name ? image_as_given(specs, name) : NULL;

		add_container(pod, json_text_of(status, "containerID"), name, image);
		add_container(pod, json_text_at(status, "lastState.terminated.containerID"), name,
			      image);
	}
}

struct pod *pod_parse(const json_t *object)
{
	const json_t *metadata = json_object_get(object, "metadata");
	AUTO(pod) struct pod *pod = xcalloc(1, sizeof(*pod));

	pod->uid = json_keep(
		json_text_of(json_object_get(metadata, "annotations"), "kubernetes.io/config.mirror") ?:
			json_text_of(metadata, "uid"));
	pod->name = json_keep(json_text_of(metadata, "name"));
	pod->namespace = json_keep(json_text_of(metadata, "namespace"));
	if (!pod->uid || !pod->name || !pod->namespace)
		return NULL;
	keep_pairs(json_object_get(metadata, "labels"), &pod->labels);
	keep_pairs(json_object_get(metadata, "annotations"), &pod->annotations);
	pod->workload = workload_of_pod(metadata);
	add_containers(pod, json_at(object, "spec.containers"),
		       json_at(object, "status.containerStatuses"));
	add_containers(pod, json_at(object, "spec.initContainers"),
		       json_at(object, "status.initContainerStatuses"));
	add_containers(pod, json_at(object, "spec.ephemeralContainers"),
		       json_at(object, "status.ephemeralContainerStatuses"));
	return TAKE(pod);
}

void pod_free(struct pod *pod)
{
	if (!pod)
		return;
	vec_for_each(container, &pod->containers) {
		free(container->id);
		free(container->name);
		free(container->image);
	}
	vec_fini(&pod->containers);
	labels_fini(&pod->labels);
	labels_fini(&pod->annotations);
	free(pod->uid);
	free(pod->namespace);
	free(pod->name);
	free(pod->workload);
	free(pod);
}

const struct pod_container *pod_container(const struct pod *pod, const char *id)
{
	vec_for_each(container, &pod->containers)
		if (strcmp(container->id, id) == 0)
			return container;
	return NULL;
}

void pod_inherit(struct pod *pod, const struct pod *old)
{
	vec_for_each(container, &old->containers)
		add_container(pod, container->id, container->name, container->image);
}

static bool same_labels(const struct labels *a, const struct labels *b)
{
	vec_for_each(label, a)
		if (strcmp(label->value, labels_get(b, label->key) ?: "") != 0)
			return false;
	return a->len == b->len;
}

bool pod_equal(const struct pod *a, const struct pod *b)
{
	vec_for_each(container, &a->containers)
		if (!pod_container(b, container->id))
			return false;
	return a->containers.len == b->containers.len && strcmp(a->workload, b->workload) == 0 &&
	       same_labels(&a->labels, &b->labels) && same_labels(&a->annotations, &b->annotations);
}

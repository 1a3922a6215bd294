#include "discovery/subject.h"

#include <fnmatch.h>

#include "base/text.h"
#include "process/mapping.h"
#include "profile/profile.h"
#include "runtimes/runtime.h"

#define SHORT_ID_LEN 12
#define COMM_LEN 15

static char *copy(const char *text)
{
	return text && *text ? xstrdup(text) : NULL;
}

static const char *annotation(const struct subject *s, const char *key)
{
	return s->pod ? labels_get(&s->pod->annotations, key) : NULL;
}

static const char *pod_label(const struct subject *s, const char *key)
{
	return s->pod ? labels_get(&s->pod->labels, key) : NULL;
}

static const struct pod_container *container_in_pod(const struct subject *s)
{
	return s->pod ? pod_container(s->pod, s->place->container_id) : NULL;
}

#define FROM_RUNTIME(s, field) ((s)->container ? (s)->container->field : NULL)

static char *get_host(const struct subject *s)
{
	return copy(s->host);
}

static char *get_node(const struct subject *s)
{
	return copy(s->node);
}

static char *get_unit(const struct subject *s)
{
	return *s->place->unit ? place_stable_unit(s->place) : NULL;
}

static char *get_container_id(const struct subject *s)
{
	return copy(s->place->container_id);
}

static char *get_container(const struct subject *s)
{
	return copy(container_in_pod(s) ? container_in_pod(s)->name : FROM_RUNTIME(s, name));
}

static char *get_image(const struct subject *s)
{
	return copy(container_in_pod(s) ? container_in_pod(s)->image : FROM_RUNTIME(s, image));
}

static char *get_namespace(const struct subject *s)
{
	return copy(s->pod ? s->pod->namespace : FROM_RUNTIME(s, namespace));
}

static char *get_pod(const struct subject *s)
{
	return copy(s->pod ? s->pod->name : FROM_RUNTIME(s, pod));
}

static char *get_workload(const struct subject *s)
{
	return copy(s->pod ? s->pod->workload : FROM_RUNTIME(s, workload));
}

/* The tag, unless it is one that says nothing; else the start of the digest. */
static char *version_of_image(const struct subject *s)
{
	AUTO(free) char *image = get_image(s);
	char *digest = image;

	if (!strsep(&digest, "@"))
		return NULL;

	const char *tag = strchr(text_basename(image), ':');

	if (tag && strcmp(tag, ":latest") != 0)
		return copy(tag + 1);
	return digest && strchr(digest, ':') ? xstrndup(strchr(digest, ':') + 1, SHORT_ID_LEN) :
					       NULL;
}

static char *get_version(const struct subject *s)
{
	const char *stated = annotation(s, "resource.opentelemetry.io/service.version") ?:
				     (s->program ? s->program->version : NULL)		?:
				     pod_label(s, "app.kubernetes.io/version");

	return copy(stated)		   ?:
		       version_of_image(s) ?:
					     copy(pod_label(s, "pod-template-hash") ?:
							  pod_label(s, "controller-revision-hash"));
}

static char *get_exe(const struct subject *s)
{
	return s->exe_path ? mapping_display_path(s->exe_path) : NULL;
}

static char *get_service(const struct subject *s)
{
	static const char *const annotations[] = { "smolder/service-name",
						   "pyroscope.io/service_name",
						   "profiles.grafana.com/service_name",
						   "resource.opentelemetry.io/service.name" };
	bool shares_our_unit = s->own_unit && strcmp(s->own_unit, s->place->unit) == 0;
	char *name = s->is_kernel_thread ? xstrdup("kernel") : NULL;

	for (size_t i = 0; i < ARRAY_SIZE(annotations); i++)
		name = name ?: copy(annotation(s, annotations[i]));
	name = name ?: copy(s->program ? s->program->service : NULL);
	/* In the order of OpenTelemetry's conventions, so that profiles and traces join. */
	name = name ?: copy(pod_label(s, "app.kubernetes.io/instance"));
	name = name ?: copy(pod_label(s, "app.kubernetes.io/name"));
	name = name ?: get_workload(s);
	name = name ?: get_container(s);
	name = name ?: shares_our_unit ? NULL : place_service(s->place);
	if (name)
		return name;
	return s->exe_path ? mapping_display_path(text_basename(s->exe_path)) : copy(s->comm);
}

/* The program's name is known even of a process that was gone before it could be read. */
static char *get_runtime(const struct subject *s)
{
	const struct runtime *named = s->exe_path ? runtime_of_path(s->exe_path) : NULL;

	return copy(named ? named->name : s->program ? s->program->runtime : NULL);
}

static char *get_comm(const struct subject *s)
{
	return copy(s->comm);
}

static char *get_pid(const struct subject *s)
{
	return xasprintf("%d", s->pid);
}

static char *get_cgroup(const struct subject *s)
{
	return copy(s->cgroup_path);
}

static const struct key {
	const char *name;
	char *(*get)(const struct subject *s);
	bool of_process;
} keys[] = {
	{ PROFILE_LABEL_SERVICE, get_service, true },
	{ "service_version", get_version, true },
	{ "host", get_host },
	{ "node", get_node },
	{ "unit", get_unit },
	{ "namespace", get_namespace },
	{ "workload", get_workload },
	{ "pod", get_pod },
	{ "container", get_container },
	{ "container_id", get_container_id },
	{ "image", get_image },
	{ "runtime", get_runtime, true },
	{ "exe", get_exe, true },
	{ PROFILE_LABEL_COMM, get_comm, true },
	{ PROFILE_LABEL_PID, get_pid, true },
	{ "cgroup", get_cgroup },
};

const char *const subject_label_keys[] = { PROFILE_LABEL_SERVICE,
					   "service_version",
					   "host",
					   "node",
					   "unit",
					   "namespace",
					   "workload",
					   "pod",
					   "container",
					   "container_id",
					   "image",
					   "runtime",
					   NULL };

static const struct key *find_key(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (strcasecmp(keys[i].name, name) == 0)
			return &keys[i];
	return NULL;
}

bool subject_has_key(const char *key)
{
	return find_key(key) || text_starts_with(key, SUBJECT_POD_LABEL_PREFIX) ||
	       text_starts_with(key, SUBJECT_ANNOTATION_PREFIX);
}

bool subject_key_is_of_process(const char *key)
{
	return find_key(key) && find_key(key)->of_process;
}

char *subject_get(const struct subject *subject, const char *key)
{
	if (text_starts_with(key, SUBJECT_POD_LABEL_PREFIX))
		return copy(pod_label(subject, key + strlen(SUBJECT_POD_LABEL_PREFIX)));
	if (text_starts_with(key, SUBJECT_ANNOTATION_PREFIX))
		return copy(annotation(subject, key + strlen(SUBJECT_ANNOTATION_PREFIX)));
	return find_key(key) ? find_key(key)->get(subject) : NULL;
}

static bool fits(const char *glob, const char *text)
{
	return fnmatch(glob, text, FNM_NOESCAPE) == 0;
}

static bool fits_another_way(const struct subject *s, const struct key *key, const char *glob,
			     const char *value)
{
	if (key->get == get_container || key->get == get_container_id)
		return strlen(glob) >= SHORT_ID_LEN &&
		       text_starts_with(s->place->container_id, glob);
	if (!value)
		return false;
	if (key->get == get_exe)
		return fits(glob, text_basename(value));
	if (key->get == get_unit) {
		AUTO(free) char *in_full = xasprintf("%s.service", glob);

		return fits(glob, s->place->unit) || fits(in_full, s->place->unit);
	}
	if (key->get == get_pod) {
		AUTO(free) char *namespace = get_namespace(s);
		AUTO(free) char *in_full = xasprintf("%s/%s", namespace ?: "", value);

		return strchr(glob, '/') && fits(glob, in_full);
	}
	/* The kernel cuts a long name. */
	return key->get == get_comm && strlen(value) == COMM_LEN && text_starts_with(glob, value);
}

bool subject_matches(const struct subject *subject, const char *key, const char *glob)
{
	AUTO(free) char *value = subject_get(subject, key);

	if (!*glob)
		return !value;
	return (value && fits(glob, value)) ||
	       (find_key(key) && fits_another_way(subject, find_key(key), glob, value));
}

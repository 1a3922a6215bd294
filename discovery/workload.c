#include "discovery/workload.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

/* A CronJob names its Jobs by the minute since 1970, and Argo's CronWorkflow by the second. */
#define LEAST_TIME_DIGITS 8
/*
 * What the API server appends to a generateName. Its alphabet has no vowels, so spells few words.
 */
#define GENERATED_LEN 5
#define GENERATED_CHARS "bcdfghjklmnpqrstvwxz2456789"
/* Spark puts a time in milliseconds, or 16 hex digits, after the application's name. */
#define LEAST_SPARK_ID_DIGITS 13

static const char *label(const json_t *metadata, const char *key)
{
	return json_text_of(json_object_get(metadata, "labels"), key);
}

/* Controllers that name each run anew, but tell its pods what it is a run of. */
static const char *stated_name(const json_t *metadata)
{
	static const char *const keys[] = { "scaledjob.keda.sh/name",
					    "workflows.argoproj.io/cron-workflow",
					    "workflows.argoproj.io/workflow-template",
					    "sparkoperator.k8s.io/scheduled-app-name",
					    "spark-app-name" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (*(label(metadata, keys[i]) ?: ""))
			return label(metadata, keys[i]);
	return json_text_of(json_object_get(metadata, "annotations"),
			    "openshift.io/deployment-config.name");
}

static char *without_suffix(const char *name, const char *suffix)
{
	size_t len = strlen(name), cut = strlen(suffix ?: "") + 1;
	bool has = suffix && len > cut && name[len - cut] == '-' && text_ends_with(name, suffix);

	return xstrndup(name, has ? len - cut : len);
}

static char *without_run_id(const char *name)
{
	const char *word = (strrchr(name, '-') ?: "-") + 1;
	size_t len = strlen(word);
	bool is_time = len >= LEAST_TIME_DIGITS && strspn(word, "0123456789") == len;
	bool is_generated = len == GENERATED_LEN && strspn(word, GENERATED_CHARS) == len;

	return without_suffix(name, is_time || is_generated ? word : NULL);
}

/* "etl-0123456789abcdef-exec-7", from a Spark that is too old to label its pods with the name. */
static char *spark_application(const char *pod_name)
{
	for (const char *dash = pod_name; (dash = strchr(dash + 1, '-'));)
		if (strspn(dash + 1, "0123456789abcdef") >= LEAST_SPARK_ID_DIGITS)
			return xstrndup(pod_name, (size_t)(dash - pod_name));
	return NULL;
}

static char *name_by_owner(const json_t *metadata, const char *kind, const char *name)
{
	if (strcmp(kind, "ReplicaSet") == 0)
		return without_suffix(name, label(metadata, "pod-template-hash") ?:
						    label(metadata, "rollouts-pod-template-hash"));
	if (strcmp(kind, "ReplicationController") == 0)
		return xstrdup(label(metadata, "deploymentconfig") ?: name);
	if (strcmp(kind, "Node") == 0)
		return without_suffix(json_text_of(metadata, "name"), name);
	if (strcmp(kind, "StatefulSet") == 0 || strcmp(kind, "DaemonSet") == 0)
		return xstrdup(name);
	return without_run_id(name);
}

static char *find_name(const json_t *metadata)
{
	const json_t *owners = json_object_get(metadata, "ownerReferences");
	const char *pod_name = json_text_of(metadata, "name");

	if (stated_name(metadata))
		return xstrdup(stated_name(metadata));

	char *application = label(metadata, "spark-role") ? spark_application(pod_name) : NULL;

	if (application)
		return application;
	for (size_t i = 0; i < json_array_size(owners); i++) {
		const json_t *owner = json_array_get(owners, i);
		const char *kind = json_text_of(owner, "kind"), *name = json_text_of(owner, "name");

		if (kind && name && json_is_true(json_object_get(owner, "controller")))
			return name_by_owner(metadata, kind, name);
	}
	return without_suffix(json_text_of(metadata, "generateName") ?: pod_name, "");
}

char *workload_of_pod(const json_t *metadata)
{
	AUTO(free) char *name = find_name(metadata);

	return json_keep(name);
}

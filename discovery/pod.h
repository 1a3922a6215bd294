/* The little that we keep of a Kubernetes pod. */
#pragma once

#include "base/cleanup.h"
#include "discovery/json.h"
#include "profile/labels.h"

struct pod_container {
	char *id; /* without its runtime's prefix */
	char *name, *image;
};

struct pod {
	char *uid; /* as in its cgroup's path, where a static pod has a hash */
	char *namespace, *name, *workload;
	struct labels labels, annotations; /* the short ones */
	VEC(struct pod_container) containers;
	bool deleted;
};

/* NULL if @object lacks a uid, a name or a namespace. */
MUST_CHECK struct pod *pod_parse(const json_t *object);
void pod_free(struct pod *pod); /* accepts NULL */
DEFINE_AUTO(pod)

/* NULL until the kubelet has reported the container's id. */
const struct pod_container *pod_container(const struct pod *pod, const char *id);
/* Adds the containers of @old, an earlier state, that have since been replaced. */
void pod_inherit(struct pod *pod, const struct pod *old);
/* Whether what selects or names its processes is the same. */
bool pod_equal(const struct pod *a, const struct pod *b);

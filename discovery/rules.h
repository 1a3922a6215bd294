/* Which processes the settings choose, and what labels they give them. Immutable once made. */
#pragma once

#include "base/strings.h"
#include "discovery/relabel.h"
#include "process/processes.h"

#define RULES_MAX_POD_LABELS 15

/* As the user wrote them. */
struct rule_texts {
	struct strings include, exclude, relabel;
	/* Patterns. Of each list that has any, a process must match one. */
	struct strings units, pods, containers, comms;
	struct strings pod_labels, heap_namespaces;
};

struct rules;

/* Checks of one item, for the table of settings. */
MUST_CHECK int rules_check_selector(const char *text, struct error *err);
MUST_CHECK int rules_check_relabel(const char *text, struct error *err);
/* Whether @texts name particular processes, as --pid does. */
bool rules_name_targets(const struct rule_texts *texts);
bool rules_select(const struct rule_texts *texts);

/* Every item of @texts has passed its check. They are copied. */
MUST_CHECK struct rules *rules_new(const struct rule_texts *texts);
void rules_free(struct rules *rules); /* accepts NULL */
DEFINE_AUTO(rules)

/* ADMISSION_PENDING only if @subject is a whole cgroup, and its processes may differ. */
enum admission rules_judge(const struct rules *rules, const struct subject *subject);
bool rules_grant_heap(const struct rules *rules, const struct pod *pod);
/* Fills the empty @labels. */
void rules_label(const struct rules *rules, const struct subject *subject, struct labels *labels);

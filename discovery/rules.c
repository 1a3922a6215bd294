#include "discovery/rules.h"

#include <fnmatch.h>

#define PROFILE_ANNOTATION "smolder/profile"
#define HEAP_ANNOTATION "smolder/heap"

struct selectors {
	struct selector *items;
	size_t len, cap;
};

struct rules {
	struct selectors include, exclude;
	struct selector targets;
	VEC(struct relabel) relabel;
	struct strings pod_labels, heap_namespaces;
};

int rules_check_selector(const char *text, struct error *err)
{
	AUTO(selector) struct selector selector = {};

	return selector_parse(&selector, text, err);
}

int rules_check_relabel(const char *text, struct error *err)
{
	AUTO(relabel) struct relabel rule = {};

	return relabel_parse(&rule, text, err) < 0 ? error_wrap(err, "'%.80s'", text) : 0;
}

bool rules_name_targets(const struct rule_texts *texts)
{
	return texts->units.len || texts->pods.len || texts->containers.len || texts->comms.len;
}

bool rules_select(const struct rule_texts *texts)
{
	return texts->include.len || texts->exclude.len || rules_name_targets(texts);
}

static void add_selectors(struct selectors *selectors, const struct strings *texts)
{
	struct error err;

	vec_for_each(text, texts) {
		struct selector selector = {};

		if (selector_parse(&selector, *text, &err) < 0)
			abort();
		vec_push(selectors, selector);
	}
}

static void add_targets(struct selector *targets, const char *key, const struct strings *globs)
{
	if (globs->len)
		vec_push(targets, (struct selector_term){ xstrdup(key), strings_join(globs, "|") });
}

struct rules *rules_new(const struct rule_texts *texts)
{
	struct rules *rules = xcalloc(1, sizeof(*rules));
	struct error err;

	add_selectors(&rules->include, &texts->include);
	add_selectors(&rules->exclude, &texts->exclude);
	add_targets(&rules->targets, "unit", &texts->units);
	add_targets(&rules->targets, "pod", &texts->pods);
	add_targets(&rules->targets, "container", &texts->containers);
	add_targets(&rules->targets, "comm", &texts->comms);
	vec_for_each(text, &texts->relabel) {
		struct relabel rule = {};

		if (relabel_parse(&rule, *text, &err) < 0)
			abort();
		vec_push(&rules->relabel, rule);
	}
	strings_add_all(&rules->pod_labels, &texts->pod_labels);
	strings_add_all(&rules->heap_namespaces, &texts->heap_namespaces);
	return rules;
}

static void selectors_fini(struct selectors *selectors)
{
	vec_for_each(selector, selectors)
		selector_fini(selector);
	vec_fini(selectors);
}

void rules_free(struct rules *rules)
{
	if (!rules)
		return;
	selectors_fini(&rules->include);
	selectors_fini(&rules->exclude);
	selector_fini(&rules->targets);
	vec_for_each(rule, &rules->relabel)
		relabel_fini(rule);
	vec_fini(&rules->relabel);
	strings_fini(&rules->pod_labels);
	strings_fini(&rules->heap_namespaces);
	free(rules);
}

static enum match match_any(const struct selectors *selectors, const struct subject *subject)
{
	enum match match = MATCH_NO;

	vec_for_each(selector, selectors) {
		enum match one = selector_match(selector, subject);

		match = MAX(match, one);
	}
	return match;
}

static bool is_annotated(const struct pod *pod, const char *key, const char *value)
{
	return pod && strcasecmp(labels_get(&pod->annotations, key) ?: "", value) == 0;
}

bool rules_grant_heap(const struct rules *rules, const struct pod *pod)
{
	if (!is_annotated(pod, HEAP_ANNOTATION, "true"))
		return false;
	vec_for_each(glob, &rules->heap_namespaces)
		if (fnmatch(*glob, pod->namespace, 0) == 0)
			return true;
	return false;
}

enum admission rules_judge(const struct rules *rules, const struct subject *subject)
{
	enum match targeted = selector_match(&rules->targets, subject);
	enum match included = rules->include.len ? match_any(&rules->include, subject) : MATCH_YES;
	enum match spared = MATCH_YES - match_any(&rules->exclude, subject);
	enum match match = MIN(targeted, MIN(included, spared));

	if (match == MATCH_NO || is_annotated(subject->pod, PROFILE_ANNOTATION, "false"))
		return ADMISSION_REFUSED;
	if (match == MATCH_DEPENDS)
		return ADMISSION_PENDING;
	return rules_grant_heap(rules, subject->pod) ? ADMISSION_WITH_HEAP : ADMISSION_GRANTED;
}

/* A pod's own label never takes the place of one of ours, or of one that a server reserves. */
static void add_pod_label(const struct pod *pod, const char *key, struct labels *labels)
{
	const char *value = labels_get(&pod->labels, key);
	AUTO(free) char *name = labels_clean_key(key);
	AUTO(free) char *prefixed = xasprintf("label_%s", name);
	struct error err;
	bool is_taken = subject_has_key(name) || labels_check_key(name, &err) < 0;

	if (value)
		labels_set(labels, is_taken ? prefixed : name, value);
}

void rules_label(const struct rules *rules, const struct subject *subject, struct labels *labels)
{
	for (const char *const *key = subject_label_keys; *key; key++) {
		AUTO(free) char *value = subject_get(subject, *key);

		if (value)
			labels_set(labels, *key, value);
	}
	for (size_t i = 0; subject->pod && i < rules->pod_labels.len; i++)
		add_pod_label(subject->pod, rules->pod_labels.items[i], labels);
	vec_for_each(rule, &rules->relabel)
		relabel_apply(rule, subject, labels);
}

#include "discovery/selector.h"

#include "base/text.h"

static int add_term(struct selector *selector, char *text, struct error *err)
{
	char *key, *globs;
	bool negated;

	if (!text_split_test(text, &key, &globs, &negated))
		return error_msg(err, -EINVAL,
				 "'%.80s' has no '='; write KEY=PATTERN, as in unit=nginx", text);
	if (*globs == '~')
		return error_msg(err, -EINVAL,
				 "%.80s: regular expressions are not supported; use * and |, as in "
				 "%.80s=web-*|db",
				 key, key);
	if (!subject_has_key(key))
		return error_msg(
			err, -EINVAL,
			"'%.80s' is nothing that a process has; choose from exe, comm, unit, "
			"cgroup, namespace, pod, container, container_id, workload, image, "
			"service_name, service_version, host, node, label.NAME and "
			"annotation.NAME",
			key);
	vec_push(selector, (struct selector_term){ xstrdup(key), xstrdup(globs), negated });
	return 0;
}

int selector_parse(struct selector *selector, const char *text, struct error *err)
{
	AUTO(free) char *copy = xstrdup(text);
	size_t before = selector->len;

	for (char *rest = copy, *term; (term = strsep(&rest, ","));)
		if (*text_trim(term) && add_term(selector, text_trim(term), err) < 0)
			return error_code(err);
	if (selector->len == before)
		return error_msg(err, -EINVAL, "there is nothing to match; write KEY=PATTERN");
	return 0;
}

static bool holds(const struct selector_term *term, const struct subject *subject)
{
	AUTO(free) char *globs = xstrdup(term->globs);

	for (char *rest = globs, *glob; (glob = strsep(&rest, "|"));)
		if (subject_matches(subject, term->key, text_trim(glob)))
			return !term->negated;
	return term->negated;
}

enum match selector_match(const struct selector *selector, const struct subject *subject)
{
	enum match match = MATCH_YES;

	vec_for_each(term, selector) {
		if (!subject->program && subject_key_is_of_process(term->key))
			match = MATCH_DEPENDS;
		else if (!holds(term, subject))
			return MATCH_NO;
	}
	return match;
}

void selector_fini(struct selector *selector)
{
	vec_for_each(term, selector) {
		free(term->key);
		free(term->globs);
	}
	vec_fini(selector);
}

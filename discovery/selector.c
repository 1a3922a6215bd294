#include "discovery/selector.h"

#include "base/text.h"

/* Whether @globs goes on, after a blank or a semicolon, with what was meant as another term. */
static bool runs_on(const char *globs)
{
	for (const char *at = globs; (at = strpbrk(at, " \t;"));) {
		size_t len = strcspn(++at, " \t;!=");
		const char *sign = at + len + strspn(at + len, " \t!");
		AUTO(free) char *word = xstrndup(at, len);

		if (*sign == '=' && subject_has_key(word))
			return true;
	}
	return false;
}

static bool is_literal(const char *globs)
{
	return !strpbrk(globs, "*?[|");
}

static bool contradicts(const struct selector *selector, const char *key, const char *globs)
{
	vec_for_each(term, selector)
		if (!term->negated && strcasecmp(term->key, key) == 0 && is_literal(term->globs) &&
		    is_literal(globs) && strcmp(term->globs, globs) != 0)
			return true;
	return false;
}

/* An exclusion that can never match would go unnoticed, so such slips are refused. */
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
			"'%.80s' is nothing that a process has; choose from exe, comm, pid, unit, "
			"cgroup, namespace, pod, container, container_id, workload, image, "
			"service_name, service_version, host, node, label.NAME and "
			"annotation.NAME",
			key);
	if (runs_on(globs))
		return error_msg(
			err, -EINVAL,
			"'%.80s' runs on into another term; put a comma between terms that "
			"must both hold, or give each a line of its own",
			globs);
	if (!negated && contradicts(selector, key, globs))
		return error_msg(
			err, -EINVAL,
			"%.80s cannot have two values at once; for either, write %.80s=a|b", key,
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

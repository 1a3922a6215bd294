#include "report/selection.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "config/moment.h"

#define HALF_A_DAY_NS (12 * 3600 * NS_PER_SEC)

static int add_test(struct selection *selection, const char *text, struct error *err)
{
	AUTO(free) char *copy = xstrdup(text);
	bool negated;
	char *key, *globs;

	if (!text_split_test(copy, &key, &globs, &negated) || !*key || *globs == '~')
		return error_msg(err, -EINVAL,
				 "'%.80s' does not select by a label; write LABEL=VALUE, as in "
				 "service_name=web-*|db",
				 text);
	vec_push(&selection->tests, (struct label_test){ xstrdup(key), xstrdup(globs), negated });
	return 0;
}

static int set_range(struct selection *selection, const char *since, const char *until,
		     uint64_t now_ns, struct error *err)
{
	if ((since && *since && moment_parse(since, now_ns, &selection->since_ns, err) < 0) ||
	    (until && *until && moment_parse(until, now_ns, &selection->until_ns, err) < 0))
		return error_code(err);
	/* At 03:15, the end of 03:00..03:30 is still to come, and is not yesterday's. */
	if (until && *until && selection->since_ns >= selection->until_ns && strchr(until, ':') &&
	    moment_parse(until, now_ns + HALF_A_DAY_NS, &selection->until_ns, err) < 0)
		return error_code(err);
	if (selection->since_ns >= selection->until_ns)
		return error_msg(
			err, -EINVAL,
			"the range of time ends before it starts; put the earlier time first, "
			"as in --since 2h --until 1h");
	return 0;
}

int selection_init(struct selection *selection, const struct query *query, size_t first_path,
		   uint64_t now_unix_ns, struct error *err)
{
	*selection = (struct selection){ .until_ns = UINT64_MAX };
	for (size_t i = first_path; i < query->arguments.len; i++)
		strings_add(&selection->paths, query->arguments.items[i]);
	vec_for_each(text, &query->match)
		if (add_test(selection, *text, err) < 0)
			return error_wrap(err, "--match");
	return set_range(selection, query->since, query->until, now_unix_ns, err);
}

static bool is_file(const char *side)
{
	const char *dots = strstr(side, ".."), *equals = strchr(side, '=');
	const char *slash = strchr(side, '/');

	return access(side, F_OK) == 0 || (!equals && (!dots || slash)) ||
	       (slash && slash < equals);
}

int selection_narrow(struct selection *selection, const char *side, uint64_t now_unix_ns,
		     struct error *err)
{
	AUTO(free) char *copy = xstrdup(side);

	if (is_file(side)) {
		if (selection->paths.len)
			return error_msg(
				err, -EINVAL,
				"there are over two files; merge those of each side first");
		strings_add(&selection->paths, side);
		return 0;
	}
	selection->is_lifetime = true;
	for (char *rest = copy, *part; (part = strsep(&rest, ","));) {
		char *dots = strchr(part, '=') ? NULL : strstr(part, "..");

		if (dots) {
			*dots = '\0';
			selection->is_lifetime = false;
		}
		selection->is_of_processes |= !dots;
		if ((dots ? set_range(selection, part, dots + 2, now_unix_ns, err) :
			    add_test(selection, part, err)) < 0)
			return error_code(err);
	}
	return 0;
}

void selection_require(struct selection *selection, const char *key, const char *value)
{
	vec_push(&selection->tests,
		 (struct label_test){ xstrdup(key), xstrdup(value), .is_exact = true });
}

void selection_fini(struct selection *selection)
{
	vec_for_each(test, &selection->tests) {
		free(test->key);
		free(test->globs);
	}
	vec_fini(&selection->tests);
	strings_fini(&selection->paths);
}

bool selection_has_range(const struct selection *selection)
{
	return selection->since_ns || selection->until_ns != UINT64_MAX;
}

bool selection_overlaps(const struct selection *selection, uint64_t time_ns, uint64_t duration_ns)
{
	return time_ns < selection->until_ns && time_ns + MAX(duration_ns, 1) > selection->since_ns;
}

static bool passes(const struct label_test *test, const char *value)
{
	AUTO(free) char *globs = xstrdup(test->globs);

	/* A value such as [kworker] or a|b is not meant as a pattern. */
	if (strcmp(globs, value ?: "") == 0)
		return !test->negated;
	for (char *rest = globs, *glob; value && !test->is_exact && (glob = strsep(&rest, "|"));)
		if (fnmatch(text_trim(glob), value, FNM_NOESCAPE) == 0)
			return !test->negated;
	return test->negated;
}

bool selection_matches(const struct selection *selection, const struct labels *common,
		       const struct profile *profile, const struct profile_sample *sample)
{
	char number[PROFILE_NUMBER_SIZE];

	vec_for_each(test, &selection->tests)
		if (!passes(test, labels_get(common, test->key) ?:
					  profile_sample_text(profile, sample, test->key, number)))
			return false;
	return true;
}

bool selection_matches_labels(const struct selection *selection, const struct labels *labels)
{
	vec_for_each(test, &selection->tests)
		if (!passes(test, labels_get(labels, test->key)))
			return false;
	return true;
}

bool selection_can_judge(const struct selection *selection, const struct labels *common,
			 const struct profile *profile, const struct profile_sample *sample)
{
	char number[PROFILE_NUMBER_SIZE];

	vec_for_each(test, &selection->tests)
		if (!labels_get(common, test->key) &&
		    !profile_sample_text(profile, sample, test->key, number))
			return false;
	return true;
}

static bool has_test(const struct selection *selection, const struct label_test *wanted)
{
	vec_for_each(test, &selection->tests)
		if (test->negated == wanted->negated && strcmp(test->key, wanted->key) == 0 &&
		    strcmp(test->globs, wanted->globs) == 0)
			return true;
	return false;
}

bool selection_differs_only_in_time(const struct selection *a, const struct selection *b)
{
	bool same = a->paths.len == b->paths.len && a->tests.len == b->tests.len &&
		    (selection_has_range(a) || selection_has_range(b));

	for (size_t i = 0; same && i < a->paths.len; i++)
		same = strcmp(a->paths.items[i], b->paths.items[i]) == 0;
	for (size_t i = 0; same && i < a->tests.len; i++)
		same = has_test(b, &a->tests.items[i]);
	return same;
}

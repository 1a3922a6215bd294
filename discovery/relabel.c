#include "discovery/relabel.h"

#include <fnmatch.h>

#include "base/text.h"

#define BLANKS " \t"
#define FORMS "write add KEY=VALUE, rename OLD NEW or drop KEY, and then if KEY=PATTERN if need be"

/* Replaces each {KEY} in @template. With a NULL @subject, it only checks the keys. */
static int expand(const char *template, const struct subject *subject, struct bytes *out,
		  struct error *err)
{
	for (const char *open; (open = strchr(template, '{'));) {
		const char *close = strchrnul(open, '}');
		AUTO(free) char *key = xstrndup(open + 1, (size_t)(close - open - 1));

		if (!*close || !subject_has_key(key))
			return error_msg(err, -EINVAL,
					 "'{%.80s%.1s' is nothing that a process has; "
					 "write one like {pod} or {label.app}",
					 key, close);

		AUTO(free) char *value = subject ? subject_get(subject, key) : NULL;

		vec_append(out, template, (size_t)(open - template));
		vec_append(out, value, strlen(value ?: ""));
		template = close + 1;
	}
	vec_append(out, template, strlen(template) + 1);
	return 0;
}

const char *relabel_new_key(const struct relabel *rule)
{
	return rule->action == RELABEL_ADD ? rule->key : rule->value;
}

static int parse_action(struct relabel *rule, char *text, struct error *err)
{
	const char *verb = strsep(&text, BLANKS);
	AUTO(bytes) struct bytes unused = {};

	text = text ? text_trim(text) : NULL;
	if (text && strcasecmp(verb, "drop") == 0 && !strpbrk(text, BLANKS "=")) {
		rule->action = RELABEL_DROP;
		rule->key = xstrdup(text);
		return 0;
	}
	rule->action = strcasecmp(verb, "add") == 0 ? RELABEL_ADD : RELABEL_RENAME;

	char *key = strsep(&text, rule->action == RELABEL_ADD ? "=" : BLANKS "=");

	if (!text || (rule->action == RELABEL_RENAME && strcasecmp(verb, "rename") != 0))
		return error_msg(err, -EINVAL, "this is not a rule; " FORMS);
	rule->key = xstrdup(text_trim(key));
	rule->value = xstrdup(text_unquote(text_trim(text)));
	if (labels_check_key(relabel_new_key(rule), err) < 0)
		return error_code(err);
	return expand(rule->value, NULL, &unused, err);
}

int relabel_parse(struct relabel *rule, const char *text, struct error *err)
{
	AUTO(free) char *copy = xstrdup(text);
	char *condition = strcasestr(copy, " if ");

	if (condition) {
		*condition = '\0';
		if (selector_parse(&rule->condition, condition + strlen(" if "), err) < 0)
			return error_code(err);
	}
	return parse_action(rule, text_trim(copy), err);
}

void relabel_apply(const struct relabel *rule, const struct subject *subject, struct labels *labels)
{
	AUTO(bytes) struct bytes value = {};
	struct error err;

	if (selector_match(&rule->condition, subject) != MATCH_YES)
		return;
	if (rule->action == RELABEL_DROP) {
		for (size_t i = labels->len; i-- > 0;)
			if (fnmatch(rule->key, labels->items[i].key, 0) == 0)
				labels_remove(labels, labels->items[i].key);
	} else if (rule->action == RELABEL_ADD) {
		if (expand(rule->value, subject, &value, &err) == 0 && *value.items)
			labels_set(labels, rule->key, (const char *)value.items);
	} else if (labels_get(labels, rule->key) && strcmp(rule->key, rule->value) != 0) {
		labels_set(labels, rule->value, labels_get(labels, rule->key));
		labels_remove(labels, rule->key);
	}
}

void relabel_fini(struct relabel *rule)
{
	free(rule->key);
	free(rule->value);
	selector_fini(&rule->condition);
}

#include "profile/labels.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "profile/profile.h"

static struct label *find(const struct labels *labels, const char *key)
{
	vec_for_each(label, labels)
		if (strcmp(label->key, key) == 0)
			return label;
	return NULL;
}

void labels_set(struct labels *labels, const char *key, const char *value)
{
	struct label *label = find(labels, key);
	char *copy = xstrdup(value);

	if (label) {
		free(label->value);
		label->value = copy;
	} else {
		vec_push(labels, (struct label){ xstrdup(key), copy });
	}
}

void labels_set_all(struct labels *labels, const struct labels *from)
{
	for (size_t i = 0; from && i < from->len; i++)
		labels_set(labels, from->items[i].key, from->items[i].value);
}

const char *labels_get(const struct labels *labels, const char *key)
{
	const struct label *label = find(labels, key);

	return label ? label->value : NULL;
}

void labels_remove(struct labels *labels, const char *key)
{
	struct label *label = find(labels, key);

	if (!label)
		return;
	free(label->key);
	free(label->value);
	memmove(label, label + 1, (size_t)(labels->items + --labels->len - label) * sizeof(*label));
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(((const struct label *)a)->key, ((const struct label *)b)->key);
}

void labels_sort(struct labels *labels)
{
	vec_sort(labels, compare_keys);
}

void labels_fini(struct labels *labels)
{
	vec_for_each(label, labels) {
		free(label->key);
		free(label->value);
	}
	vec_fini(labels);
}

int labels_check_key(const char *key, struct error *err)
{
	size_t len = strspn(key, LABELS_KEY_CHARS ".");

	if (!len || key[len] || isdigit((unsigned char)*key) || *key == '.' ||
	    len > LABELS_MAX_KEY_BYTES)
		return error_msg(
			err, -EINVAL,
			"'%.80s' cannot name a label; use up to %d letters, digits, _ and dots, with no digit or dot first",
			key, LABELS_MAX_KEY_BYTES);
	if (text_starts_with(key, "__") || strcmp(key, PROFILE_LABEL_PID) == 0 ||
	    strcmp(key, PROFILE_LABEL_COMM) == 0 || strcmp(key, PROFILE_LABEL_THREAD) == 0)
		return error_msg(err, -EINVAL, "the label name '%.80s' is reserved; choose another",
				 key);
	return 0;
}

char *labels_clean_key(const char *text)
{
	char *key = xasprintf("%s%.*s", isdigit((unsigned char)*text) ? "_" : "",
			      LABELS_MAX_KEY_BYTES - !!isdigit((unsigned char)*text), text);

	for (char *at = key; *at; at++)
		if (!isalnum((unsigned char)*at))
			*at = '_';
	return key;
}

#include "profile/labels.h"

#include "base/alloc.h"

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

void labels_fini(struct labels *labels)
{
	vec_for_each(label, labels) {
		free(label->key);
		free(label->value);
	}
	vec_fini(labels);
}

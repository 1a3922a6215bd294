/* "add KEY=TEMPLATE", "rename OLD NEW" or "drop PATTERN", each with an optional "if SELECTOR". */
#pragma once

#include "discovery/selector.h"

struct relabel {
	enum {
		RELABEL_ADD,
		RELABEL_RENAME,
		RELABEL_DROP
	} action;
	char *key, *value;
	struct selector condition;
};

/* Fills the zeroed @rule. Call relabel_fini() whether or not this succeeds. */
MUST_CHECK int relabel_parse(struct relabel *rule, const char *text, struct error *err);
/* The name of the label that @rule makes, or NULL if it only drops. */
const char *relabel_new_key(const struct relabel *rule);
void relabel_apply(const struct relabel *rule, const struct subject *subject,
		   struct labels *labels);
void relabel_fini(struct relabel *rule);

static inline void cleanup_relabel(struct relabel *rule)
{
	relabel_fini(rule);
}

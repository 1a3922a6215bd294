/* A test of a process, such as "namespace=shop|web, container!=istio-*". Every term must hold. */
#pragma once

#include "base/error.h"
#include "discovery/subject.h"

struct selector_term {
	char *key;
	char *globs; /* alternatives, between '|' */
	bool negated;
};

/* All zeroes is one that everything passes. */
struct selector {
	struct selector_term *items;
	size_t len, cap;
};

/* In order, so that "and" is the lesser of two and "or" the greater. */
enum match {
	MATCH_NO,
	MATCH_DEPENDS, /* on the process, and the subject is a whole cgroup */
	MATCH_YES,
};

/* Adds the terms in @text. Call selector_fini() whether or not this succeeds. */
MUST_CHECK int selector_parse(struct selector *selector, const char *text, struct error *err);
enum match selector_match(const struct selector *selector, const struct subject *subject);
void selector_fini(struct selector *selector);

static inline void cleanup_selector(struct selector *selector)
{
	selector_fini(selector);
}

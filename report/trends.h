/*
 * Each service's totals and functions over time, read from the digests of a store's windows. A
 * trend is one measure of one service, with a point for each window.
 */
#pragma once

#include "report/selection.h"
#include "store/digest.h"
#include "store/names.h"

struct trend_part {
	uint32_t function; /* in trends.words */
	float value;
};

struct trend_point {
	uint32_t window;  /* index in trends.windows */
	uint32_t version; /* in trends.words, where 0 is "" */
	double total, grain;
	uint32_t first_part, nr_parts; /* in trend.parts */
};

struct trend {
	const char *service;
	enum digest_measure measure;
	VEC(struct trend_point) points; /* in order; a window without the service has none */
	VEC(struct trend_part) parts;
};

struct trend_window {
	struct store_entry entry;
	unsigned int measures; /* a bit for each that was profiled */
};

/* All zeroes is an empty one. */
struct trends {
	VEC(struct trend_window) windows; /* in the order in which they were taken */
	VEC(struct trend) all;
	struct interner words;
};

/*
 * Reads the windows of the store at the selection's first path. Functions go by their
 * stable_name(), and are left out unless @with_functions. Testing any label but the service's name
 * takes a read of every stack.
 */
MUST_CHECK int trends_load(const struct selection *selection, bool with_functions,
			   struct trends *out, struct error *err);
void trends_fini(struct trends *trends);

static inline const char *trends_word(const struct trends *trends, uint32_t id)
{
	return interner_get(&trends->words, id);
}

static inline void cleanup_trends(struct trends *trends)
{
	trends_fini(trends);
}

/*
 * A window in brief: for each service, its total of each main sample type and the functions that
 * make it up. A digest is stored at the start of each window, so that `changes` and `serve` can go
 * through a day of windows without reading their stacks. docs/internals/store.md gives the format.
 */
#pragma once

#include "store/stored_window.h"

enum digest_measure {
	DIGEST_CPU,
	DIGEST_ALLOCATED,
	DIGEST_IN_USE,
	DIGEST_WAITS, /* without idle ones */
	DIGEST_FAULTS,
	NR_DIGEST_MEASURES,
};

struct digest_measure_info {
	enum profile_kind kind;
	const char *type, *unit;
};

extern const struct digest_measure_info digest_measures[NR_DIGEST_MEASURES];

struct digest_function {
	const char *name;
	uint64_t value;
};

/* One measure of one service. */
struct digest_row {
	enum digest_measure measure;
	const char *service, *version; /* the version with the most weight, or "" */
	uint64_t total;
	uint64_t grain; /* what one sample stands for, which sets the noise of sampling */
	/*
	 * By own_frames_find(). The smallest are left out, so they may add up to less than total.
	 */
	const struct digest_function *functions;
	size_t nr_functions;
};

struct digest_visitor {
	/* Called first, with a bit for each measure that the window has, even with no samples. */
	void (*begin)(void *ctx, unsigned int measures);
	void (*row)(void *ctx, const struct digest_row *row); /* valid during the call */
	void *ctx;
};

/* Whether a sample counts. @common is the window's labels. */
typedef bool digest_filter(const void *ctx, const struct labels *common,
			   const struct profile *profile, const struct profile_sample *sample);

/* @name is a sample type or a kind of profile. NR_DIGEST_MEASURES if it stands for none. */
enum digest_measure digest_find_measure(const char *name);
/* Appends the digest of @window, uncompressed. @filter may be NULL. */
void digest_make(const struct stored_window *window, digest_filter *filter, const void *ctx,
		 struct bytes *out);
/* Reads what digest_make() wrote. False if it is malformed. */
MUST_CHECK bool digest_read(const void *data, size_t len, const struct digest_visitor *visitor);

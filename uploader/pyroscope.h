/* Pyroscope's push.v1 protocol: what to send for a profile, and what a reply means. No I/O. */
#pragma once

#include "base/clock.h"
#include "profile/labels.h"
#include "profile/profile.h"

#define PYROSCOPE_PATH "/push.v1.PusherService/Push"
/* The server refuses a profile that started more than an hour ago. */
#define PYROSCOPE_MAX_AGE_NS (3590 * NS_PER_SEC)
#define PYROSCOPE_MAX_SAMPLES 16000
/* Uncompressed. The default rate limit lets nothing above 2 MiB through, ever. */
#define PYROSCOPE_MAX_PROFILE_BYTES ((size_t)1 << 20)

extern const char *const pyroscope_headers[]; /* with a NULL at the end */

enum pyroscope_verdict {
	PYROSCOPE_ACCEPTED,
	PYROSCOPE_REFUSED,     /* this request will never pass */
	PYROSCOPE_FAILED,      /* a fault of the server's, or something about this request */
	PYROSCOPE_THROTTLED,   /* too much at once, or a quota that will not lift */
	PYROSCOPE_UNAVAILABLE, /* nothing would pass now */
	PYROSCOPE_MISDIRECTED, /* nothing will pass until the URL or the credentials are right */
};

struct pyroscope_bodies {
	struct bytes *items;
	size_t len, cap;
};

/*
 * Appends to @out one request body for each service in @profile, or several where one would be
 * over the server's limits. The caller frees them. The service is service_name in @labels, else on
 * the samples, else their comm. The labels of processes and threads are left out.
 */
void pyroscope_encode(const struct profile *profile, const struct labels *labels,
		      struct pyroscope_bodies *out);
/* @status is HTTP's, or 0 if no reply came. */
enum pyroscope_verdict pyroscope_judge(long status);

/* The report of `smolder doctor`, on stdout. Text is escaped, so it may come from a target. */
#pragma once

#include "base/error.h"

enum verdict {
	VERDICT_OK,
	VERDICT_SKIPPED,
	VERDICT_WARNING, /* profiles are taken, but could be better */
	VERDICT_FAILURE,
	NR_VERDICTS,
};

struct findings {
	unsigned int counts[NR_VERDICTS];
};

/* As in an error, a remedy follows the message's first "; ". It gets a line of its own. */
PRINTF_LIKE(4, 5)
void findings_add(struct findings *findings, enum verdict verdict, const char *topic,
		  const char *fmt, ...);

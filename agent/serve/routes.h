/*
 * What --listen serves: metrics, health and profiles. The loop publishes copies, and never waits
 * for a client. All but routes_start() accept NULL, and then do nothing.
 */
#pragma once

#include "agent/recorder.h"
#include "agent/serve/metrics.h"
#include "agent/serve/token.h"

struct routes;

/* Borrows @delivery until routes_free(). */
MUST_CHECK int routes_start(const struct config *config, struct delivery *delivery,
			    const struct metrics_status *status, struct routes **out,
			    struct error *err);
void routes_free(struct routes *routes);

void routes_set_token(struct routes *routes, const struct token *token);
void routes_set_status(struct routes *routes, const struct metrics_status *status);
/* Takes in a finished window. The next one closes at @next_due_mono_ns. */
void routes_publish(struct routes *routes, const struct profile_set *set, const struct stats *stats,
		    uint64_t next_due_mono_ns);

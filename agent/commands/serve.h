/* `smolder serve` */
#pragma once

#include "config/query.h"

/* Returns when SIGINT or SIGTERM comes. */
MUST_CHECK int serve_run(const struct query *query, struct error *err);

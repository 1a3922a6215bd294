/* `smolder incidents` */
#pragma once

#include "config/query.h"

MUST_CHECK int incidents_run(const struct query *query, struct error *err);

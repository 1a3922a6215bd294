/* `smolder changes` */
#pragma once

#include "config/query.h"

MUST_CHECK int changes_run(const struct query *query, struct error *err);

/* What every page of `smolder serve` starts with: its tabs, its form and its timeline. */
#pragma once

#include "report/browse/visit.h"

/* Appends that HTML. report/page/serve.js brings it to life. */
void controls_put(const struct visit *visit, struct bytes *out);
/* Appends a link to @address. @text may come from a profile. */
void controls_put_link(const struct visit_address *address, const char *text, struct bytes *out);

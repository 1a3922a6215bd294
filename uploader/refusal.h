/*
 * Tells a profile that the server will never take from a gateway that refuses everything: both get
 * a 400 or a 413. A refused request is held, and not sent again, until the rest of its window has
 * been answered. If the server was taking others, the fault is the profile's own. If not, a setting
 * is wrong, and the request is kept. Only uploader/ uses this.
 */
#pragma once

#include "uploader/upload.h"

/* Notes a refusal. True if @request was refused both before and after another was accepted. */
bool refusal_is_confirmed(struct upload_request *request, const struct pacing *pacing);
/* @why is copied. */
void refusal_hold(struct upload_request *request, const char *why);
/* Ends the hold, and fills @why with the refusal. */
void refusal_release(struct upload_request *request, struct error *why);
/* Once all that is left of @upload is held: whether the server seems to refuse everything. */
bool refusal_is_blanket(const struct upload *upload);

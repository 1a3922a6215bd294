/* What a reply says, as one line that can be searched and shown. Only uploader/ uses this. */
#pragma once

#include "http/http.h"

/* Printable UTF-8. Of any labels that the server quoted, only the service is left. */
struct reason {
	char text[sizeof(((struct http_reply *)0)->text)];
};

void reason_read(struct reason *reason, const struct http_reply *reply);
/* Leaves out the middle, past @most bytes: servers put the cause of an error last. */
void reason_shorten(struct reason *reason, size_t most);
/* @phrases ends with a NULL. */
bool reason_says(const struct reason *reason, const char *const *phrases);
/* The Unix time in seconds that follows @words as "2030-01-31 07:00:00.5 +0100", or 0. */
int64_t reason_time_after(const struct reason *reason, const char *words);

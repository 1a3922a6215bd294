/*
 * Several POSTs at once to one URL, on kept connections, for one thread at a time. Redirects are
 * not followed, so credentials go to no other host.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "base/vec.h"

#define HTTP_TIMEOUT_MS 15000

struct http;

struct http_reply {
	void *tag;
	long status;	/* 0 if no whole reply came */
	char text[256]; /* the start of the body, or why no reply came */
};

/* @headers ends with NULL. */
MUST_CHECK int http_new(const char *url, const char *const *headers, struct http **out,
			struct error *err);
/* Abandons what is under way. Accepts NULL. */
void http_free(struct http *http);
DEFINE_AUTO(http)

/* @body must stay as it is until the reply, which carries @tag. */
void http_post(struct http *http, const struct bytes *body, void *tag);
/* Posts whose replies have not been taken. */
size_t http_active(const struct http *http);
/* Works until something happens, @wake_fd (or -1) is readable, or @timeout_ms (or -1) has passed.
 */
void http_wait(struct http *http, int wake_fd, int timeout_ms);
bool http_take_reply(struct http *http, struct http_reply *reply);

/*
 * Several requests at once to one server, on kept connections, for one thread at a time. Redirects
 * are not followed, so credentials go to no other host.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "base/vec.h"
#include "http/http_options.h"

#define HTTP_TIMEOUT_MS 15000

struct http;

struct http_request {
	char *query;		    /* without its '?', or NULL */
	const char *const *headers; /* static, with a NULL at the end */
	struct bytes body;
	/* With this, it is a GET, and the body of a 200 goes to @take, which may refuse it. */
	struct http_stream {
		bool (*take)(void *ctx, const char *data, size_t len);
		void *ctx;
		long timeout_ms;
	} stream;
};

/* Why no reply came. */
enum http_failure {
	HTTP_FAILED_NETWORK,
	HTTP_FAILED_TIMEOUT,
	HTTP_FAILED_TLS,
	HTTP_FAILED_PROXY,
	HTTP_FAILED_CREDENTIALS, /* their file could not be read, so nothing was sent */
};

struct http_reply {
	void *tag;
	long status;		   /* 0 if no whole reply came */
	enum http_failure failure; /* only then */
	uint64_t retry_after_ns;   /* what Retry-After asks for, at most a day; 0 without one */
	char media_type[64];	   /* of Content-Type, in lower case and without parameters */
	bool is_cut;		   /* the body was long, and its middle is left out */
	size_t text_len;
	char text[4096]; /* the body, or why no reply came, with secrets starred out */
};

/*
 * Requests go to @path under @url, unless @url ends with it already. @options is copied, and may be
 * NULL. Fails if a file that it names cannot be read. Those files are read again as they change.
 */
MUST_CHECK int http_open(const char *url, const char *path, const struct http_options *options,
			 struct http **out, struct error *err);
/* Abandons what is under way. Accepts NULL. */
void http_free(struct http *http);
DEFINE_AUTO(http)

/* The bytes of @request's body must stay as they are until the reply, which carries @tag. */
void http_send(struct http *http, const struct http_request *request, void *tag);
/* Requests whose replies have not been taken. */
size_t http_active(const struct http *http);
/* Works until something happens, @wake_fd (or -1) is readable, or @timeout_ms (or -1) is up. */
void http_wait(struct http *http, int wake_fd, int timeout_ms);
bool http_take_reply(struct http *http, struct http_reply *reply);

/*
 * An HTTP server for GET and HEAD, on a thread of its own, with one request a connection.
 * libmicrohttpd speaks the protocol. This module adds the limits: on the number of connections, the
 * size of a request, and the time to send a request or read a reply. With no client, it sleeps.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/* How many exchanges may be held at once. */
#define LISTENER_MAX_HELD 4

struct listener;

/* A request and its answer. The request's strings last until the answer is sent. */
struct exchange {
	const char *path;		  /* with its %XX decoded */
	const char *host, *authorization; /* "" if absent */
	int status;			  /* 0 until there is an answer */
	const char *content_type;
	const char *const *headers; /* more for the answer, or NULL: name, value, ..., NULL */
	struct bytes body;
	void *held; /* see listener_hold() */
};

/* Called on the listener's thread. */
struct listener_hooks {
	/* Answers, or holds the exchange to answer later. */
	void (*asked)(void *ctx, struct listener *listener, struct exchange *exchange);
	/* After listener_wake(). Optional. */
	void (*woken)(void *ctx, struct listener *listener);
	/* A held exchange is over, answered or not. */
	void (*ended)(void *ctx, struct exchange *exchange);
	void *ctx;
};

/* Binds @address, which is PORT (on loopback), :PORT (on every address) or IP:PORT. */
MUST_CHECK int listener_new(const char *address, const struct listener_hooks *hooks,
			    struct listener **out, struct error *err);
MUST_CHECK int listener_start(struct listener *listener, struct error *err);
void listener_free(struct listener *listener); /* accepts NULL */

/* "127.0.0.1:7070", with the port that the kernel chose if it was given as 0. */
const char *listener_address(const struct listener *listener);
bool listener_is_loopback(const struct listener *listener);
/* From any thread. */
void listener_wake(struct listener *listener);

/*
 * For a slow or large answer: sets held to @state, and keeps the connection from being closed to
 * make room. False if too many are held.
 */
bool listener_hold(struct listener *listener, struct exchange *exchange, void *state);
/* The held exchange after @previous (or NULL) that has no answer yet; NULL at the end. */
struct exchange *listener_next_waiting(struct listener *listener, struct exchange *previous);
/* The decoded value of the query's @nth parameter called @name, counting from 0, or NULL. */
const char *exchange_parameter(const struct exchange *exchange, const char *name, size_t nth);
/* The value of a header of the request, or NULL. */
const char *exchange_header(const struct exchange *exchange, const char *name);
/*
 * Whether the request names its host as localhost or by an IP address. A web page can reach
 * loopback by pointing its own name there, but cannot hide that name.
 */
bool exchange_names_local_host(const struct exchange *exchange);
/* Answers with one line of text. */
void exchange_say(struct exchange *exchange, int status, const char *line);

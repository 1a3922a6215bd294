/*
 * A small HTTP server for GET and HEAD, on a thread of its own, with one request a connection. The
 * number of connections, the size of a request and the time to send or read one are all bounded.
 * With no client, it sleeps.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/* How many exchanges may be held at once. */
#define LISTENER_MAX_HELD 4

struct listener;

struct exchange {
	const char *path, *query, *host, *authorization; /* "" if absent */
	int status;					 /* 0 until there is an answer */
	const char *content_type;
	struct bytes body;
	void *held; /* see listener_hold() */
};

/* Called on the listener's thread. */
struct listener_hooks {
	/* Answers, or holds the exchange to answer later. */
	void (*asked)(void *ctx, struct listener *listener, struct exchange *exchange);
	/* After listener_wake(). */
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
/* Answers with one line of text. */
void exchange_say(struct exchange *exchange, int status, const char *line);

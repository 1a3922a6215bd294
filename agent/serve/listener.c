#include "agent/serve/listener.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "base/address.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

#define MAX_CONNECTIONS 32
#define MAX_REQUEST_BYTES 8192
#define READ_LIMIT_NS (5 * NS_PER_SEC)
#define WRITE_LIMIT_NS (30 * NS_PER_SEC)
#define LINGER_NS NS_PER_SEC
#define ACCEPT_PAUSE_NS (200 * NS_PER_MS)
#define NEVER UINT64_MAX

enum stage {
	STAGE_READING,
	STAGE_WAITING,
	STAGE_WRITING,
	STAGE_LINGERING, /* closing with input unread would reset the connection, reply and all */
};

struct connection {
	struct exchange exchange;
	int fd;
	enum stage stage;
	bool head_only;
	uint64_t deadline_ns;
	struct bytes reply;
	size_t received, sent;
	char request[MAX_REQUEST_BYTES + 1];
};

struct listener {
	struct listener_hooks hooks;
	struct address address;
	char shown[ADDRESS_TEXT_SIZE];
	int fd, wake_fd;
	pthread_t thread;
	bool started;
	_Atomic bool stopping;
	uint64_t paused_until_ns;
	struct connection *connections[MAX_CONNECTIONS]; /* the oldest first */
	size_t nr_connections;
};

DEFINE_AUTO(listener)

void exchange_say(struct exchange *exchange, int status, const char *line)
{
	exchange->status = status;
	exchange->content_type = "text/plain; charset=utf-8";
	vec_append(&exchange->body, line, strlen(line));
	vec_push(&exchange->body, '\n');
}

bool listener_hold(struct listener *listener, struct exchange *exchange, void *state)
{
	size_t nr_held = 0;

	for (size_t i = 0; i < listener->nr_connections; i++)
		nr_held += listener->connections[i]->exchange.held != NULL;
	if (nr_held < LISTENER_MAX_HELD)
		exchange->held = state;
	return exchange->held;
}

struct exchange *listener_next_waiting(struct listener *listener, struct exchange *previous)
{
	for (size_t i = 0; i < listener->nr_connections; i++) {
		struct exchange *exchange = &listener->connections[i]->exchange;

		if (!previous && exchange->held && !exchange->status)
			return exchange;
		if (exchange == previous)
			previous = NULL;
	}
	return NULL;
}

static void release(struct listener *listener, struct connection *c)
{
	if (c->exchange.held)
		listener->hooks.ended(listener->hooks.ctx, &c->exchange);
	c->exchange.held = NULL;
	vec_fini(&c->exchange.body);
	vec_fini(&c->reply);
}

static void drop(struct listener *listener, size_t index)
{
	struct connection **at = &listener->connections[index];

	release(listener, *at);
	close((*at)->fd);
	free(*at);
	memmove(at, at + 1, (--listener->nr_connections - index) * sizeof(*at));
}

/* Ends the text at *@at at its first @separator, and moves *@at past that. */
static char *cut(char **at, char separator)
{
	char *start = *at, *end = strchrnul(start, separator);

	*at = *end ? end + 1 : end;
	*end = '\0';
	return start;
}

static void answer(struct listener *listener, struct connection *c)
{
	struct exchange *exchange = &c->exchange;
	char *rest = c->request, *line = cut(&rest, '\n');
	const char *method = cut(&line, ' ');
	char *target = cut(&line, ' ');

	exchange->path = cut(&target, '?');
	exchange->query = target;
	exchange->host = exchange->authorization = "";
	while (*rest) {
		char *header = cut(&rest, '\n');
		const char *name = cut(&header, ':');

		header += strspn(header, " \t");
		if (strcasecmp(name, "authorization") == 0)
			exchange->authorization = cut(&header, '\r');
		else if (strcasecmp(name, "host") == 0)
			exchange->host = cut(&header, '\r');
	}
	c->head_only = strcmp(method, "HEAD") == 0;
	if (strncmp(line, "HTTP/1.", strlen("HTTP/1.")) != 0)
		exchange_say(exchange, 400, "this server speaks HTTP/1");
	else if (!c->head_only && strcmp(method, "GET") != 0)
		exchange_say(exchange, 405, "use GET");
	else
		listener->hooks.asked(listener->hooks.ctx, listener, exchange);
}

static const char *reason(int status)
{
	switch (status) {
	case 200:
		return "OK";
	case 400:
		return "Bad Request";
	case 401:
		return "Unauthorized\r\nWWW-Authenticate: Basic realm=\"smolder\"";
	case 403:
		return "Forbidden";
	case 404:
		return "Not Found";
	case 405:
		return "Method Not Allowed\r\nAllow: GET, HEAD";
	case 429:
		return "Too Many Requests";
	case 431:
		return "Request Header Fields Too Large";
	default:
		return "Service Unavailable";
	}
}

static void begin_reply(struct connection *c)
{
	struct exchange *exchange = &c->exchange;
	/* With X-Go-Pprof, pprof shows the text of a refusal. */
	AUTO(free)
	char *head = xasprintf("HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
			       "X-Go-Pprof: 1\r\nConnection: close\r\n\r\n",
			       exchange->status, reason(exchange->status), exchange->content_type,
			       exchange->body.len);

	vec_append(&c->reply, head, strlen(head));
	vec_append(&c->reply, exchange->body.items, c->head_only ? 0 : exchange->body.len);
	vec_fini(&exchange->body);
	c->stage = STAGE_WRITING;
	c->deadline_ns = clock_mono_ns() + WRITE_LIMIT_NS;
}

/* This and the next return whether the connection lives on. */
static bool receive(struct listener *listener, struct connection *c)
{
	char unwanted[4096];
	bool wanted = c->stage == STAGE_READING;
	ssize_t got =
		wanted ? read(c->fd, c->request + c->received, MAX_REQUEST_BYTES - c->received) :
			 read(c->fd, unwanted, sizeof(unwanted));

	if (got <= 0)
		return got < 0 && errno == EAGAIN;
	c->received += (size_t)got;
	if (!wanted)
		return c->stage == STAGE_LINGERING || c->received <= MAX_REQUEST_BYTES;
	if (strstr(c->request, "\n\r\n") || strstr(c->request, "\n\n"))
		answer(listener, c);
	else if (c->received == MAX_REQUEST_BYTES)
		exchange_say(&c->exchange, 431, "the request is too large");
	else
		return true;
	c->stage = STAGE_WAITING;
	c->deadline_ns = NEVER;
	return true;
}

static bool transmit(struct listener *listener, struct connection *c)
{
	ssize_t sent = send(c->fd, c->reply.items + c->sent, c->reply.len - c->sent, MSG_NOSIGNAL);

	if (sent < 0)
		return errno == EAGAIN;
	c->sent += (size_t)sent;
	if (c->sent < c->reply.len)
		return true;
	release(listener, c);
	c->stage = STAGE_LINGERING;
	c->deadline_ns = clock_mono_ns() + LINGER_NS;
	return shutdown(c->fd, SHUT_WR) == 0;
}

static void admit(struct listener *listener)
{
	int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd < 0) {
		if (errno == EAGAIN || errno == ECONNABORTED)
			return;
		log_warn("accept a connection on %s: %s", listener->shown, strerror(errno));
		listener->paused_until_ns = clock_mono_ns() + ACCEPT_PAUSE_NS;
		return;
	}
	/* The oldest makes room, so that idle clients cannot lock a scraper out. */
	for (size_t i = 0; listener->nr_connections == MAX_CONNECTIONS; i++)
		if (!listener->connections[i]->exchange.held)
			drop(listener, i);

	struct connection *c = xcalloc(1, sizeof(*c));

	c->fd = fd;
	c->deadline_ns = clock_mono_ns() + READ_LIMIT_NS;
	listener->connections[listener->nr_connections++] = c;
}

static void turn(struct listener *listener)
{
	uint64_t now_ns = clock_mono_ns();
	bool paused = now_ns < listener->paused_until_ns;
	uint64_t due_ns = paused ? listener->paused_until_ns : NEVER;
	struct pollfd fds[2 + MAX_CONNECTIONS] = { { listener->wake_fd, POLLIN },
						   { paused ? -1 : listener->fd, POLLIN } };
	eventfd_t wakes;

	for (size_t i = 0; i < listener->nr_connections; i++) {
		struct connection *c = listener->connections[i];

		if (c->stage == STAGE_WAITING && c->exchange.status)
			begin_reply(c);
		fds[2 + i] = (struct pollfd){ c->fd, c->stage == STAGE_WRITING ? POLLOUT : POLLIN };
		due_ns = MIN(due_ns, c->deadline_ns);
	}

	struct timespec timeout = timespec_from_ns(due_ns - MIN(due_ns, now_ns));

	ppoll(fds, 2 + listener->nr_connections, due_ns == NEVER ? NULL : &timeout, NULL);
	if (fds[0].revents && eventfd_read(listener->wake_fd, &wakes) == 0)
		listener->hooks.woken(listener->hooks.ctx, listener);
	now_ns = clock_mono_ns();
	for (size_t i = listener->nr_connections; i-- > 0;) {
		struct connection *c = listener->connections[i];
		bool alive = !fds[2 + i].revents ||
			     (c->stage == STAGE_WRITING ? transmit : receive)(listener, c);

		if (!alive || now_ns >= c->deadline_ns)
			drop(listener, i);
	}
	if (fds[1].revents)
		admit(listener);
}

static void *run(void *ctx)
{
	struct listener *listener = ctx;

	while (!listener->stopping)
		turn(listener);
	return NULL;
}

static int bind_socket(struct listener *listener)
{
	struct address *address = &listener->address;
	const int on = 1, off = 0;

	listener->fd =
		socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (listener->fd < 0)
		return -errno;
	setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	if (address->any.sa_family == AF_INET6)
		setsockopt(listener->fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
	if (bind(listener->fd, &address->any, address->len) < 0 ||
	    listen(listener->fd, 4 * MAX_CONNECTIONS) < 0 ||
	    getsockname(listener->fd, &address->any, &address->len) < 0)
		return -errno;
	return 0;
}

int listener_new(const char *address, const struct listener_hooks *hooks, struct listener **out,
		 struct error *err)
{
	AUTO(listener) struct listener *listener = xmalloc(sizeof(*listener));

	*listener = (struct listener){ .hooks = *hooks,
				       .fd = -1,
				       .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	if (listener->wake_fd < 0)
		return error_set(err, -errno, "create an eventfd");
	if (address_parse(address, &listener->address, err) < 0)
		return error_code(err);

	int code = bind_socket(listener);

	address_format(&listener->address, listener->shown);
	if (code < 0) {
		error_format(err, code, true, "listen on %s", listener->shown);
		return error_remedy(err, "choose another address or port with --listen");
	}
	*out = TAKE(listener);
	return 0;
}

int listener_start(struct listener *listener, struct error *err)
{
	int code = thread_start(&listener->thread, "smolder-listen", run, listener);

	if (code < 0)
		return error_set(err, code, "start the listener's thread");
	listener->started = true;
	return 0;
}

void listener_free(struct listener *listener)
{
	if (!listener)
		return;
	if (listener->started) {
		listener->stopping = true;
		listener_wake(listener);
		pthread_join(listener->thread, NULL);
	}
	while (listener->nr_connections)
		drop(listener, 0);
	cleanup_fd(&listener->fd);
	cleanup_fd(&listener->wake_fd);
	free(listener);
}

const char *listener_address(const struct listener *listener)
{
	return listener->shown;
}

bool listener_is_loopback(const struct listener *listener)
{
	return address_is_loopback(&listener->address);
}

void listener_wake(struct listener *listener)
{
	eventfd_write(listener->wake_fd, 1);
}

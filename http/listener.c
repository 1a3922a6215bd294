#include "http/listener.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "base/address.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "http/libmicrohttpd.h"

#define MAX_CONNECTIONS 32
/* One more comes in while the oldest is being closed to make room for it. */
#define MAX_OPEN (MAX_CONNECTIONS + 1)
#define MAX_REQUEST_BYTES ((size_t)8192)
/* The library keeps a request, its parsed headers and the reply's headers in this. */
#define CONNECTION_BYTES (2 * MAX_REQUEST_BYTES)
#define READ_LIMIT_NS (5 * NS_PER_SEC)
#define WRITE_LIMIT_NS (30 * NS_PER_SEC)
#define ACCEPT_PAUSE_NS (200 * NS_PER_MS)
#define NEVER UINT64_MAX

struct connection {
	struct exchange exchange;
	struct listener *listener;
	struct MHD_Connection *handle;
	int fd; /* the library's */
	bool is_asked, is_suspended, is_cut;
	/*
	 * The library's own timeout starts again at each byte, so a slow client could outlast it.
	 */
	uint64_t deadline_ns;
};

struct listener {
	struct listener_hooks hooks;
	struct libmicrohttpd mhd;
	struct MHD_Daemon *daemon;
	struct address address;
	char shown[ADDRESS_TEXT_SIZE];
	int fd, wake_fd;
	int events_fd; /* the library's epoll descriptor */
	pthread_t thread;
	bool started;
	_Atomic bool stopping;
	uint64_t paused_until_ns;
	struct connection *connections[MAX_OPEN]; /* the oldest first */
	size_t nr_connections;
};

struct parameter_search {
	const char *name, *value;
	size_t to_skip;
};

_Static_assert(offsetof(struct connection, exchange) == 0, "an exchange leads to its connection");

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

static enum MHD_Result match_parameter(void *ctx, enum MHD_ValueKind kind, const char *name,
				       const char *value)
{
	struct parameter_search *search = ctx;

	if (strcmp(name, search->name) != 0 || search->to_skip--)
		return MHD_YES;
	search->value = value ?: "";
	return MHD_NO;
}

const char *exchange_parameter(const struct exchange *exchange, const char *name, size_t nth)
{
	const struct connection *c = (const struct connection *)exchange;
	struct parameter_search search = { .name = name, .to_skip = nth };

	c->listener->mhd.get_connection_values(c->handle, MHD_GET_ARGUMENT_KIND, match_parameter,
					       &search);
	return search.value;
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
	const struct connection *c = (const struct connection *)exchange;

	return c->listener->mhd.lookup_connection_value(c->handle, MHD_HEADER_KIND, name);
}

bool exchange_names_local_host(const struct exchange *exchange)
{
	AUTO(free) char *name = xstrndup(exchange->host, strcspn(exchange->host, ":"));

	return *name == '[' || !name[strspn(name, "0123456789.")] ||
	       strcasecmp(name, "localhost") == 0;
}

static union MHD_ConnectionInfo info_of(struct listener *listener, struct MHD_Connection *handle,
					enum MHD_ConnectionInfoType type)
{
	const union MHD_ConnectionInfo *info = listener->mhd.get_connection_info(handle, type);

	return info ? *info : (union MHD_ConnectionInfo){};
}

static void resume(struct connection *c)
{
	if (c->is_suspended)
		c->listener->mhd.resume_connection(c->handle);
	c->is_suspended = false;
}

/* Has the library close the connection on its next run. */
static void cut(struct connection *c)
{
	shutdown(c->fd, SHUT_RDWR);
	c->is_cut = true;
	c->deadline_ns = NEVER;
	resume(c);
}

static struct connection *remember(struct listener *listener, struct MHD_Connection *handle)
{
	struct connection *c = xmalloc(sizeof(*c));

	*c = (struct connection){
		.listener = listener,
		.handle = handle,
		.fd = info_of(listener, handle, MHD_CONNECTION_INFO_CONNECTION_FD).connect_fd,
		.deadline_ns = clock_mono_ns() + READ_LIMIT_NS,
	};
	listener->connections[listener->nr_connections++] = c;
	return c;
}

static void forget(struct listener *listener, struct connection *c)
{
	size_t kept = 0;

	for (size_t i = 0; i < listener->nr_connections; i++)
		if (listener->connections[i] != c)
			listener->connections[kept++] = listener->connections[i];
	listener->nr_connections = kept;
	if (c->exchange.held)
		listener->hooks.ended(listener->hooks.ctx, &c->exchange);
	vec_fini(&c->exchange.body);
	free(c);
}

static void on_connection(void *ctx, struct MHD_Connection *handle, void **state,
			  enum MHD_ConnectionNotificationCode code)
{
	if (code == MHD_CONNECTION_NOTIFY_STARTED)
		*state = remember(ctx, handle);
	else
		forget(ctx, *state);
}

static void ask(struct connection *c, const char *method, const char *path)
{
	static const char *const allowed[] = { "Allow", "GET, HEAD", NULL };
	struct listener *listener = c->listener;
	struct exchange *exchange = &c->exchange;

	c->is_asked = true;
	c->deadline_ns = NEVER;
	exchange->path = path;
	exchange->host = exchange_header(exchange, "Host") ?: "";
	exchange->authorization = exchange_header(exchange, "Authorization") ?: "";
	if (info_of(listener, c->handle, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE).header_size >
	    MAX_REQUEST_BYTES) {
		exchange_say(exchange, 431, "the request is too large");
	} else if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
		exchange_say(exchange, 405, "use GET");
		exchange->headers = allowed;
	} else {
		listener->hooks.asked(listener->hooks.ctx, listener, exchange);
	}
}

static enum MHD_Result reply(struct connection *c)
{
	const struct libmicrohttpd *mhd = &c->listener->mhd;
	const struct exchange *exchange = &c->exchange;
	struct MHD_Response *response = mhd->create_response_from_buffer(
		exchange->body.len, exchange->body.items, MHD_RESPMEM_PERSISTENT);

	if (!response)
		return MHD_NO;
	mhd->add_response_header(response, "Content-Type", exchange->content_type);
	mhd->add_response_header(response, "Connection", "close");
	/* With this, pprof shows the text of a refusal. */
	mhd->add_response_header(response, "X-Go-Pprof", "1");
	if (exchange->status == 401)
		mhd->add_response_header(response, "WWW-Authenticate", "Basic realm=\"smolder\"");
	for (const char *const *it = exchange->headers; it && *it; it += 2)
		mhd->add_response_header(response, it[0], it[1]);

	enum MHD_Result queued =
		mhd->queue_response(c->handle, (unsigned int)exchange->status, response);

	mhd->destroy_response(response);
	c->deadline_ns = clock_mono_ns() + WRITE_LIMIT_NS;
	return queued;
}

/* Called when the headers are in, and again after resume(). MHD_NO closes the connection. */
static enum MHD_Result on_request(void *ctx, struct MHD_Connection *handle, const char *path,
				  const char *method, const char *version, const char *upload,
				  size_t *upload_len, /* NOLINT(readability-non-const-parameter) */
				  void **state)
{
	struct listener *listener = ctx;
	struct connection *c =
		info_of(listener, handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT).socket_context;

	if (c->is_cut)
		return MHD_NO;
	if (!c->is_asked)
		ask(c, method, path);
	if (c->exchange.status)
		return reply(c);
	c->is_suspended = true;
	listener->mhd.suspend_connection(handle);
	return MHD_YES;
}

/* We accept for the library, which would stop at its limit and let idle clients lock others out. */
static void admit(struct listener *listener)
{
	struct address peer = { .len = sizeof(peer.v6) };
	int fd = accept4(listener->fd, &peer.any, &peer.len, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd < 0) {
		if (errno == EAGAIN || errno == ECONNABORTED)
			return;
		log_warn("accept a connection on %s: %s", listener->shown, strerror(errno));
		listener->paused_until_ns = clock_mono_ns() + ACCEPT_PAUSE_NS;
		return;
	}
	for (size_t i = 0; listener->nr_connections >= MAX_CONNECTIONS; i++) {
		if (!listener->connections[i]->exchange.held) {
			cut(listener->connections[i]);
			break;
		}
	}
	/* The library closes the descriptor, on failure too. */
	listener->mhd.add_connection(listener->daemon, fd, &peer.any, peer.len);
}

/* Resumes the connections that have an answer, cuts the late ones, and says when to look again. */
static uint64_t tend(struct listener *listener, uint64_t now_ns)
{
	uint64_t due_ns = NEVER;
	MHD_UNSIGNED_LONG_LONG wait_ms;

	for (size_t i = 0; i < listener->nr_connections; i++) {
		struct connection *c = listener->connections[i];

		if (now_ns >= c->deadline_ns)
			cut(c);
		if (c->is_suspended && c->exchange.status) {
			resume(c);
			due_ns = now_ns;
		}
		due_ns = MIN(due_ns, c->deadline_ns);
	}
	if (listener->mhd.get_timeout(listener->daemon, &wait_ms) == MHD_YES)
		due_ns = MIN(due_ns, now_ns + wait_ms * NS_PER_MS);
	return due_ns;
}

static void turn(struct listener *listener)
{
	enum {
		WAKE,
		SOCKET,
		LIBRARY,
		CONNECTIONS
	};
	uint64_t now_ns = clock_mono_ns(), due_ns = tend(listener, now_ns);
	bool paused = now_ns < listener->paused_until_ns;
	bool accepting = !paused && listener->nr_connections < MAX_OPEN;
	struct pollfd fds[CONNECTIONS + MAX_OPEN] = {
		[WAKE] = { listener->wake_fd, POLLIN },
		[SOCKET] = { accepting ? listener->fd : -1, POLLIN },
		[LIBRARY] = { listener->events_fd, POLLIN },
	};
	eventfd_t wakes;

	if (paused)
		due_ns = MIN(due_ns, listener->paused_until_ns);
	/* The library does not notice when the client of a suspended connection leaves. */
	for (size_t i = 0; i < listener->nr_connections; i++) {
		const struct connection *c = listener->connections[i];

		fds[CONNECTIONS + i] = (struct pollfd){ c->is_suspended ? c->fd : -1, POLLRDHUP };
	}

	struct timespec timeout = timespec_from_ns(due_ns - MIN(due_ns, now_ns));

	ppoll(fds, CONNECTIONS + listener->nr_connections, due_ns == NEVER ? NULL : &timeout, NULL);
	for (size_t i = 0; i < listener->nr_connections; i++)
		if (fds[CONNECTIONS + i].revents)
			cut(listener->connections[i]);
	if (fds[WAKE].revents && eventfd_read(listener->wake_fd, &wakes) == 0 &&
	    listener->hooks.woken)
		listener->hooks.woken(listener->hooks.ctx, listener);
	if (fds[SOCKET].revents)
		admit(listener);
	listener->mhd.run(listener->daemon);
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

static int start_library(struct listener *listener, struct error *err)
{
	if (libmicrohttpd_load(&listener->mhd, err) < 0)
		return error_code(err);
	listener->daemon = listener->mhd.start_daemon(
		MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
		on_request, listener, MHD_OPTION_NOTIFY_CONNECTION, on_connection, listener,
		MHD_OPTION_CONNECTION_LIMIT, (unsigned int)MAX_OPEN,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, MHD_OPTION_END);
	if (!listener->daemon)
		return error_set(err, errno ? -errno : -EIO, "start libmicrohttpd");
	listener->events_fd =
		listener->mhd.get_daemon_info(listener->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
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
	if (start_library(listener, err) < 0)
		return error_code(err);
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
	/* The library aborts if it is stopped with a connection suspended. */
	for (size_t i = 0; i < listener->nr_connections; i++)
		cut(listener->connections[i]);
	if (listener->daemon) {
		listener->mhd.run(listener->daemon);
		listener->mhd.stop_daemon(listener->daemon);
	}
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

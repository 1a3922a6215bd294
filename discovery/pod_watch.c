#include "discovery/pod_watch.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/capabilities.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/url.h"
#include "discovery/json_stream.h"
#include "http/http.h"

#define PAGE_PODS 100
#define MAX_PAGES 1000
#define LEAST_WATCH_S 300
#define LIST_TIMEOUT_MS 60000
#define FIRST_BACKOFF_MS 800
#define MAX_BACKOFF_MS 30000
/* A watch that ends sooner than this, even without an error, is not started again at once. */
#define HEALTHY_WATCH_NS NS_PER_SEC
#define REMINDER_NS (300 * NS_PER_SEC)
#define STOP_LIMIT_NS (200 * NS_PER_MS)
#define STATUS_GONE 410

struct news {
	enum {
		NEWS_POD,
		NEWS_LIST_BEGINS,
		NEWS_LIST_ENDS
	} type;
	struct pod *pod;
};

struct news_list {
	struct news *items;
	size_t len, cap;
};

struct pod_watch {
	pthread_t thread;
	int stop_fd, news_fd;

	/* The thread's alone. */
	struct http *http;
	char *selector;
	char *version;	   /* to watch from; NULL if the pods must be listed */
	bool may_be_stale; /* whether the server's cache will do for the next list */
	int stream_code;   /* of an error that came within a watch */
	uint64_t warned_ns;

	pthread_mutex_t lock; /* for the rest */
	struct news_list news;
	struct pod_watch_stats stats;
};

/* True once we are to stop. */
static bool pause_ms(const struct pod_watch *watch, int ms)
{
	return poll(&(struct pollfd){ .fd = watch->stop_fd, .events = POLLIN }, 1, ms) > 0;
}

static void tell(struct pod_watch *watch, struct news news)
{
	pthread_mutex_lock(&watch->lock);
	vec_push(&watch->news, news);
	bool is_full = watch->news.len >= PODS_MAX;

	pthread_mutex_unlock(&watch->lock);
	eventfd_write(watch->news_fd, 1);
	if (is_full)
		pause_ms(watch, FIRST_BACKOFF_MS);
}

static void tell_of_pod(struct pod_watch *watch, const json_t *object, bool deleted)
{
	struct pod *pod = pod_parse(object);

	if (!pod)
		return;
	pod->deleted = deleted;
	tell(watch, (struct news){ NEWS_POD, pod });
}

static void set_version(struct pod_watch *watch, const char *version)
{
	free(watch->version);
	watch->version = version ? url_percent_encode(version) : NULL;
}

static void take_item(void *watch, const char *text, size_t len)
{
	AUTO(json) json_t *object = json_loadb(text, len, JSON_ALLOW_NUL, NULL);

	tell_of_pod(watch, object, false);
}

static void take_event(void *ctx, const char *text, size_t len)
{
	struct pod_watch *watch = ctx;
	AUTO(json) json_t *event = json_loadb(text, len, JSON_ALLOW_NUL, NULL);
	const json_t *object = json_object_get(event, "object");
	const char *type = json_text_of(event, "type") ?: "";
	const char *version = json_text_at(object, "metadata.resourceVersion");

	if (strcmp(type, "ERROR") == 0) {
		watch->stream_code =
			(int)json_integer_value(json_object_get(object, "code")) ?: 500;
		return;
	}
	if (strcmp(type, "BOOKMARK") != 0)
		tell_of_pod(watch, object, strcmp(type, "DELETED") == 0);
	if (version)
		set_version(watch, version);
}

static bool feed(void *stream, const char *data, size_t len)
{
	return json_stream_feed(stream, data, len);
}

static int explain(const struct http_reply *reply, struct error *err)
{
	AUTO(json) json_t *status = json_loadb(reply->text, reply->text_len, 0, NULL);

	if (!reply->status)
		return error_msg(err, -ECOMM, "%.300s; check --kube-api and the network policy",
				 reply->text);
	(void)error_msg(err, reply->status == STATUS_GONE ? -ESTALE : -EPROTO, "HTTP %ld %.300s",
			reply->status, json_text_of(status, "message") ?: "");
	if (reply->status == 401 || reply->status == 403)
		return error_remedy(err, "the service account needs a valid token, and list and "
					 "watch on pods");
	return error_code(err);
}

/* -ESTALE for 410 Gone, and -ECANCELED if we are to stop. */
static int get(struct pod_watch *watch, char *query, long timeout_ms, struct json_stream *stream,
	       struct error *err)
{
	static const char *const headers[] = { "Accept: application/json", NULL };
	const struct http_request request = { .query = query,
					      .headers = headers,
					      .stream = { feed, stream, timeout_ms } };
	struct http_reply reply;

	http_send(watch->http, &request, NULL);
	do {
		if (pause_ms(watch, 0))
			return error_set(err, -ECANCELED, "stop");
		http_wait(watch->http, watch->stop_fd, -1);
	} while (!http_take_reply(watch->http, &reply));
	return reply.status == 200 ? 0 : explain(&reply, err);
}

/* *@next is the token for this page, and then for the next or NULL. */
static int list_page(struct pod_watch *watch, char **next, struct error *err)
{
	AUTO(json_stream) struct json_stream stream = { 2, take_item, watch };
	/* Anything but the cache makes the server read every pod of the cluster. */
	const char *from = *next ? "&continue=" : watch->may_be_stale ? "&resourceVersion=0" : "";
	AUTO(free)
	char *query = xasprintf("%s&limit=%d%s%s", watch->selector, PAGE_PODS, from, *next ?: "");

	free(TAKE(*next));
	if (get(watch, query, LIST_TIMEOUT_MS, &stream, err) < 0)
		return error_code(err);

	AUTO(json) json_t *list = json_loadb((char *)stream.frame.items, stream.frame.len, 0, NULL);
	const char *version = json_text_at(list, "metadata.resourceVersion");
	const char *token = json_text_at(list, "metadata.continue");

	if (!version)
		return error_msg(err, -EBADMSG,
				 "the reply is not a list of pods; check --kube-api");
	if (token)
		*next = url_percent_encode(token);
	else
		set_version(watch, version);
	return 0;
}

static int list(struct pod_watch *watch, struct error *err)
{
	AUTO(free) char *next = NULL;

	tell(watch, (struct news){ NEWS_LIST_BEGINS });
	for (int page = 0; !watch->version; page++) {
		if (page == MAX_PAGES)
			return error_msg(err, -E2BIG, "the list has no end; check --kube-api");
		if (list_page(watch, &next, err) < 0)
			return error_code(err);
	}
	tell(watch, (struct news){ NEWS_LIST_ENDS });
	return 0;
}

static void set_connected(struct pod_watch *watch, bool connected, bool listed)
{
	pthread_mutex_lock(&watch->lock);
	watch->stats.connected = connected;
	watch->stats.failures += !connected;
	watch->stats.lists += listed;
	pthread_mutex_unlock(&watch->lock);
	eventfd_write(watch->news_fd, 1);
	if (connected && watch->warned_ns)
		log_info("the Kubernetes API is answering again");
	if (connected)
		watch->warned_ns = 0;
}

static int follow(struct pod_watch *watch, struct error *err)
{
	AUTO(json_stream) struct json_stream stream = { 0, take_event, watch };
	long seconds = LEAST_WATCH_S + (long)(hash_u64(clock_mono_ns()) % LEAST_WATCH_S);
	AUTO(free)
	char *query = xasprintf("%s&watch=1&allowWatchBookmarks=true&timeoutSeconds=%ld"
				"&resourceVersion=%s",
				watch->selector, seconds, watch->version);

	watch->stream_code = 0;
	if (get(watch, query, seconds * 1000 + LIST_TIMEOUT_MS, &stream, err) < 0)
		return error_code(err);
	if (watch->stream_code)
		return error_msg(err, watch->stream_code == STATUS_GONE ? -ESTALE : -EPROTO,
				 "the watch ended with error %d", watch->stream_code);
	return 0;
}

static void report(struct pod_watch *watch, const struct error *err)
{
	uint64_t now_ns = clock_mono_ns();

	if (!watch->warned_ns || now_ns - watch->warned_ns >= REMINDER_NS) {
		watch->warned_ns = now_ns;
		log_warn("profiling goes on, but new pods lack labels: ask the Kubernetes API: %s",
			 err->text);
	}
	set_connected(watch, false, false);
}

/* A watch that works may say nothing for minutes, so only a list shows that all is well again. */
static int list_and_follow(struct pod_watch *watch, struct error *err)
{
	if (!watch->version) {
		if (list(watch, err) < 0)
			return error_code(err);
		watch->may_be_stale = true;
		set_connected(watch, true, true);
	}
	return follow(watch, err);
}

static void *run(void *ctx)
{
	struct pod_watch *watch = ctx;
	struct error err;

	/* It reads what a server sends, and it starts while the daemon may still load BPF. */
	if (capabilities_keep(CAPABILITY(DAC_READ_SEARCH) | CAPABILITY(DAC_OVERRIDE)) < 0)
		log_warn("the thread that watches pods cannot drop its capabilities");
	for (int backoff_ms = 0, wait_ms = 0; !pause_ms(watch, wait_ms);) {
		uint64_t start_ns = clock_mono_ns();
		int code = list_and_follow(watch, &err);
		bool was_healthy = watch->version && clock_mono_ns() - start_ns >= HEALTHY_WATCH_NS;

		if (code == -ECANCELED)
			break;
		if (code == -ESTALE)
			watch->may_be_stale = false;
		else if (code < 0)
			report(watch, &err);
		if (code < 0)
			set_version(watch, NULL);
		backoff_ms = was_healthy ? 0 : backoff_ms;
		if (code < 0 || !was_healthy)
			backoff_ms = MIN(MAX(2 * backoff_ms, FIRST_BACKOFF_MS), MAX_BACKOFF_MS);
		wait_ms = backoff_ms - (int)(hash_u64(start_ns) % (uint64_t)(backoff_ms / 2 + 1));
	}
	return NULL;
}

/* Only while the thread is not running. */
static void release(struct pod_watch *watch)
{
	vec_for_each(news, &watch->news)
		pod_free(news->pod);
	vec_fini(&watch->news);
	http_free(watch->http);
	cleanup_fd(&watch->stop_fd);
	cleanup_fd(&watch->news_fd);
	free(watch->selector);
	free(watch->version);
	free(watch);
}

static char *url_in_cluster(void)
{
	const char *host = getenv("KUBERNETES_SERVICE_HOST") ?: "";
	bool is_ipv6 = strchr(host, ':');

	return *host ? xasprintf("https://%s%s%s:%s", is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "",
				 getenv("KUBERNETES_SERVICE_PORT") ?: "443") :
		       NULL;
}

static int open_watch(struct pod_watch *watch, const struct pod_watch_options *options,
		      struct error *err)
{
	AUTO(free) char *url = options->url ? xstrdup(options->url) : url_in_cluster();
	AUTO(free) char *token = xasprintf("%s/token", options->credentials);
	AUTO(free) char *ca = xasprintf("%s/ca.crt", options->credentials);
	AUTO(free) char *node = url_percent_encode(options->node);
	const struct http_options http = { .token_file = token,
					   .ca_file = access(ca, F_OK) == 0 ? ca : NULL,
					   .no_proxy = "*" };

	if (watch->stop_fd < 0 || watch->news_fd < 0)
		return error_set(err, -errno, "create an eventfd");
	if (!url)
		return error_msg(err, -EINVAL,
				 "--node-name is set, but this is not a pod; give the API server "
				 "with --kube-api and its token with --kube-credentials");
	watch->selector = xasprintf("fieldSelector=spec.nodeName%%3D%s", node);
	if (http_open(url, "/api/v1/pods", &http, &watch->http, err) < 0)
		return error_wrap(err, "--kube-credentials");

	int code = thread_start(&watch->thread, "smolder-pods", run, watch);

	return code < 0 ? error_set(err, code, "start the thread that watches pods") : 0;
}

int pod_watch_start(const struct pod_watch_options *options, struct pod_watch **out,
		    struct error *err)
{
	struct pod_watch *watch = xmalloc(sizeof(*watch));

	*watch = (struct pod_watch){ .stop_fd = eventfd(0, EFD_CLOEXEC),
				     .news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				     .may_be_stale = true,
				     .lock = PTHREAD_MUTEX_INITIALIZER };
	if (open_watch(watch, options, err) < 0) {
		release(watch);
		return error_code(err);
	}
	*out = watch;
	return 0;
}

void pod_watch_free(struct pod_watch *watch)
{
	if (!watch)
		return;

	const struct timespec deadline = timespec_from_ns(clock_mono_ns() + STOP_LIMIT_NS);

	eventfd_write(watch->stop_fd, 1);
	/* One that is stuck still uses @watch, so both are left for exit to clear. */
	if (pthread_clockjoin_np(watch->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
		release(watch);
	else
		pthread_detach(watch->thread);
}

int pod_watch_fd(const struct pod_watch *watch)
{
	return watch->news_fd;
}

bool pod_watch_collect(struct pod_watch *watch, struct pods *pods)
{
	eventfd_t count;
	bool matters = false;

	eventfd_read(watch->news_fd, &count);
	pthread_mutex_lock(&watch->lock);
	struct news_list all = watch->news;

	watch->news = (struct news_list){};
	pthread_mutex_unlock(&watch->lock);
	vec_for_each(news, &all) {
		if (news->type == NEWS_POD)
			matters |= pods_put(pods, news->pod);
		else if (news->type == NEWS_LIST_BEGINS)
			pods_begin_list(pods);
		else
			pods_end_list(pods);
	}
	vec_fini(&all);
	return matters;
}

struct pod_watch_stats pod_watch_get_stats(struct pod_watch *watch)
{
	pthread_mutex_lock(&watch->lock);
	struct pod_watch_stats stats = watch->stats;

	pthread_mutex_unlock(&watch->lock);
	return stats;
}

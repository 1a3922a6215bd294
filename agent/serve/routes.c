#include "agent/serve/routes.h"

#include <pthread.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/health.h"
#include "base/memory.h"
#include "http/listener.h"
#include "profile/pprof/pprof.h"
#include "profile/transform.h"

#define DEFAULT_SECONDS 30
#define MAX_SECONDS 600
/* A merged profile is sent early, with its true duration, at this size or when memory is short. */
#define MAX_MERGED_SAMPLES 100000
#define MAX_PENDING 8
/* A window that is this late means that the loop is stuck. */
#define STALL_NS (60 * NS_PER_SEC)

/* A request for a profile. */
struct order {
	enum profile_kind kind;
	uint64_t duration_ns;
	struct profile *merged;
};

struct routes {
	struct listener *listener;
	struct delivery *delivery;
	unsigned int kinds;
	_Atomic unsigned int nr_orders[NR_PROFILE_KINDS];

	/* The listener's thread's alone. */
	struct profile *heap;
	bool has_window;

	pthread_mutex_t lock; /* for the rest */
	struct token token;
	struct stats stats;
	struct metrics_status status;
	uint64_t due_mono_ns;
	struct profile_set pending[MAX_PENDING];
	size_t nr_pending;
};

DEFINE_AUTO(routes)

static void serve_metrics(struct routes *routes, struct exchange *exchange)
{
	pthread_mutex_lock(&routes->lock);
	struct stats stats = routes->stats;
	struct metrics_status status = routes->status;

	pthread_mutex_unlock(&routes->lock);
	stats.delivery = delivery_get_stats(routes->delivery);
	metrics_render(&stats, &status, &exchange->body);
	exchange->content_type = METRICS_CONTENT_TYPE;
	exchange->status = 200;
}

static void serve_health(struct routes *routes, struct exchange *exchange)
{
	pthread_mutex_lock(&routes->lock);
	bool stalled = clock_mono_ns() > routes->due_mono_ns + STALL_NS;

	pthread_mutex_unlock(&routes->lock);

	char fault[1024];

	if (!health_check(fault, sizeof(fault)))
		exchange_say(exchange, 503, fault);
	else
		exchange_say(exchange, stalled ? 503 : 200, stalled ? "a window is overdue" : "ok");
}

static void serve_readiness(struct routes *routes, struct exchange *exchange)
{
	if (routes->has_window)
		serve_health(routes, exchange);
	else
		exchange_say(exchange, 503, "the first window is still open");
}

static void send_profile(struct exchange *exchange, const struct profile *profile)
{
	pprof_encode(profile, &exchange->body);
	exchange->content_type = "application/octet-stream";
	exchange->status = 200;
}

static bool take_order(struct routes *routes, struct exchange *exchange, struct order order)
{
	AUTO(free) struct order *held = xmemdup(&order, sizeof(order));

	if (!listener_hold(routes->listener, exchange, held)) {
		exchange_say(exchange, 429, "too many profiles are being served; try again later");
		return false;
	}
	routes->nr_orders[TAKE(held)->kind]++;
	return true;
}

static void end_order(void *ctx, struct exchange *exchange)
{
	struct routes *routes = ctx;
	struct order *order = exchange->held;

	routes->nr_orders[order->kind]--;
	profile_free(order->merged);
	free(order);
}

/* 0 if it is not a number. */
static unsigned long seconds_of(const struct exchange *exchange)
{
	const char *text = exchange_parameter(exchange, "seconds", 0);
	char *end;

	if (!text)
		return DEFAULT_SECONDS;

	unsigned long seconds = strtoul(text, &end, 10);

	return *end ? 0 : seconds;
}

static void serve_time(struct routes *routes, struct exchange *exchange, enum profile_kind kind,
		       const char *if_off)
{
	unsigned long seconds = seconds_of(exchange);

	if (!(routes->kinds & PROFILE_KIND_BIT(kind)))
		exchange_say(exchange, 404, if_off);
	else if (!seconds || seconds > MAX_SECONDS)
		exchange_say(exchange, 400, "seconds must be a whole number from 1 to 600");
	else
		take_order(routes, exchange, (struct order){ kind, seconds * NS_PER_SEC });
}

static void serve_cpu(struct routes *routes, struct exchange *exchange)
{
	serve_time(routes, exchange, PROFILE_CPU,
		   "CPU is not being profiled; add cpu to --profile");
}

static void serve_offcpu(struct routes *routes, struct exchange *exchange)
{
	serve_time(routes, exchange, PROFILE_OFFCPU,
		   "waits are not being profiled; add offcpu to --profile");
}

static void answer_with_heap(struct routes *routes, struct exchange *exchange)
{
	if (routes->heap)
		send_profile(exchange, routes->heap);
	else
		exchange_say(exchange, 404, "no heap is being profiled; add memory to --profile");
}

static void serve_heap(struct routes *routes, struct exchange *exchange)
{
	if (take_order(routes, exchange, (struct order){ PROFILE_MEMORY }) && routes->has_window)
		answer_with_heap(routes, exchange);
}

static bool authorize(struct routes *routes, struct exchange *exchange)
{
	pthread_mutex_lock(&routes->lock);
	struct token token = routes->token;

	pthread_mutex_unlock(&routes->lock);
	if (*token.text && !token_admits(&token, exchange->authorization))
		exchange_say(exchange, 401, "give the token, as a bearer token or a password");
	if (!*token.text &&
	    !(listener_is_loopback(routes->listener) && exchange_names_local_host(exchange)))
		exchange_say(exchange, 403,
			     "by this address or name, profiles need --listen-token-file");
	return !exchange->status;
}

static void route(void *ctx, struct listener *listener, struct exchange *exchange)
{
	static const struct {
		const char *path;
		void (*serve)(struct routes *routes, struct exchange *exchange);
		bool is_guarded;
	} table[] = {
		{ "/metrics", serve_metrics },
		{ "/healthz", serve_health },
		{ "/readyz", serve_readiness },
		{ "/debug/pprof/profile", serve_cpu, true },
		{ "/debug/pprof/heap", serve_heap, true },
		{ "/debug/pprof/offcpu", serve_offcpu, true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		if (strcmp(exchange->path, table[i].path) != 0)
			continue;
		if (!table[i].is_guarded || authorize(ctx, exchange))
			table[i].serve(ctx, exchange);
		return;
	}
	exchange_say(
		exchange, 404,
		"try /metrics, /healthz, /readyz, /debug/pprof/profile, /debug/pprof/heap or /debug/pprof/offcpu");
}

/* The answer has the whole number of windows that comes nearest to what was asked for. */
static void add_to_order(struct exchange *exchange, const struct profile *window)
{
	struct order *order = exchange->held;
	struct error err;

	if (!order->merged) {
		order->merged = profile_normalize(window);
	} else if (profile_merge(order->merged, window, &err) < 0) {
		exchange_say(exchange, 503, err.text);
		return;
	}
	if (order->merged->duration_ns + window->duration_ns / 2 < order->duration_ns &&
	    profile_nr_samples(order->merged) < MAX_MERGED_SAMPLES &&
	    memory_has_room(MEMORY_FOR_STACKS, 0))
		return;
	send_profile(exchange, order->merged);
	profile_free(TAKE(order->merged));
}

static void take_window(struct routes *routes, struct profile_set *set)
{
	profile_free(routes->heap);
	routes->heap = TAKE(set->of[PROFILE_MEMORY]);
	routes->has_window = true;
	for (struct exchange *it = NULL; (it = listener_next_waiting(routes->listener, it));) {
		enum profile_kind kind = ((struct order *)it->held)->kind;

		if (kind == PROFILE_MEMORY)
			answer_with_heap(routes, it);
		else if (set->of[kind])
			add_to_order(it, set->of[kind]);
	}
	cleanup_profile_set(set);
}

static void take_pending(void *ctx, struct listener *listener)
{
	struct routes *routes = ctx;
	struct profile_set sets[MAX_PENDING];

	pthread_mutex_lock(&routes->lock);
	size_t count = routes->nr_pending;

	memcpy(sets, routes->pending, sizeof(sets));
	routes->nr_pending = 0;
	pthread_mutex_unlock(&routes->lock);
	for (size_t i = 0; i < count; i++)
		take_window(routes, &sets[i]);
}

void routes_publish(struct routes *routes, const struct profile_set *set, const struct stats *stats,
		    uint64_t next_due_mono_ns)
{
	AUTO(profile_set) struct profile_set copy = {};

	if (!routes)
		return;
	for (enum profile_kind kind = 0; kind < NR_PROFILE_KINDS; kind++)
		if (set->of[kind] && (kind == PROFILE_MEMORY || routes->nr_orders[kind]))
			copy.of[kind] = profile_normalize(set->of[kind]);
	pthread_mutex_lock(&routes->lock);
	routes->stats = *stats;
	routes->due_mono_ns = next_due_mono_ns;
	if (routes->nr_pending < MAX_PENDING) {
		routes->pending[routes->nr_pending++] = copy;
		copy = (struct profile_set){};
	}
	pthread_mutex_unlock(&routes->lock);
	listener_wake(routes->listener);
}

void routes_set_token(struct routes *routes, const struct token *token)
{
	if (!routes)
		return;
	pthread_mutex_lock(&routes->lock);
	routes->token = *token;
	pthread_mutex_unlock(&routes->lock);
}

void routes_set_status(struct routes *routes, const struct metrics_status *status)
{
	if (!routes)
		return;
	pthread_mutex_lock(&routes->lock);
	routes->status = *status;
	pthread_mutex_unlock(&routes->lock);
}

int routes_start(const struct config *config, struct delivery *delivery,
		 const struct metrics_status *status, struct routes **out, struct error *err)
{
	AUTO(routes) struct routes *routes = xmalloc(sizeof(*routes));
	const struct listener_hooks hooks = { route, take_pending, end_order, routes };

	*routes = (struct routes){ .delivery = delivery,
				   .kinds = config->kinds,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .status = *status,
				   .due_mono_ns = clock_mono_ns() + config->interval_ns };
	if (token_load(config->listen_token_file, &routes->token, err) < 0 ||
	    listener_new(config->listen, &hooks, &routes->listener, err) < 0 ||
	    listener_start(routes->listener, err) < 0)
		return error_code(err);
	log_info("listening on http://%s%s", listener_address(routes->listener),
		 config->listen_token_file || listener_is_loopback(routes->listener) ?
			 "" :
			 " without profiles, which need --listen-token-file there");
	*out = TAKE(routes);
	return 0;
}

void routes_free(struct routes *routes)
{
	if (!routes)
		return;
	listener_free(routes->listener);
	for (size_t i = 0; i < routes->nr_pending; i++)
		cleanup_profile_set(&routes->pending[i]);
	profile_free(routes->heap);
	free(routes);
}

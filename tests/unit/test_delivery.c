#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>

#include "agent/delivery/delivery.h"
#include "base/clock.h"
#include "base/log.h"
#include "tests/unit/check.h"
#include "tests/unit/sample_profile.h"

#define HANG 0
#define LAST_FOREVER (-1)

/* A loopback server that answers one request a connection, from a list of statuses. */
static struct {
	int fd;
	const int *statuses;
	_Atomic int nr_requests;
	char url[64];
} server;

static struct labels labels;
static struct error err;

static void read_request(FILE *stream)
{
	char line[256];
	long length = 0;

	if (!fgets(line, sizeof(line), stream))
		return; /* the client gave up */
	CHECK_STR(line, "POST /push.v1.PusherService/Push HTTP/1.1\r\n");
	while (fgets(line, sizeof(line), stream) && *line != '\r')
		if (strncmp(line, "Content-Length:", 15) == 0)
			length = strtol(line + 15, NULL, 10);
	while (length > 0 && fgetc(stream) != EOF)
		length--;
}

static void *serve(void *unused)
{
	for (int fd; (fd = accept(server.fd, NULL, NULL)) >= 0;) {
		AUTO(file) FILE *stream = fdopen(dup(fd), "r");
		int status = *server.statuses;

		read_request(stream);
		server.statuses += server.statuses[1] != LAST_FOREVER;
		server.nr_requests++;
		if (status == HANG)
			continue;
		dprintf(fd,
			"HTTP/1.1 %d X\r\nConnection: close\r\nContent-Type: application/proto\r\n%s\r\n\r\n%s",
			status, status == 429 ? "Retry-After: 1" : "Location: /other",
			status == 200 ? "" : "why");
		close(fd);
	}
	return NULL;
}

#define SERVE(...) start_server((const int[]){ __VA_ARGS__, LAST_FOREVER })

static struct delivery_options start_server(const int *statuses)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t len = sizeof(address);
	pthread_t thread;

	log_set_level(LOG_LEVEL_ERROR);
	setenv("no_proxy", "*", 1);
	server.statuses = statuses;
	server.fd = socket(AF_INET, SOCK_STREAM, 0);
	CHECK_EQ(bind(server.fd, (struct sockaddr *)&address, len), 0);
	CHECK_EQ(listen(server.fd, 16), 0);
	CHECK_EQ(getsockname(server.fd, (struct sockaddr *)&address, &len), 0);
	snprintf(server.url, sizeof(server.url), "http://me:secret@127.0.0.1:%d/",
		 ntohs(address.sin_port));
	CHECK_EQ(pthread_create(&thread, NULL, serve, NULL), 0);
	pthread_detach(thread);
	labels_set(&labels, "service_name", "one");
	return (struct delivery_options){ server.url, &labels, check_tmp_dir(), UINT64_MAX,
					  UINT64_MAX };
}

static struct delivery *start(const struct delivery_options *options)
{
	struct delivery *delivery = NULL;

	CHECK_EQ(delivery_start(options, &delivery, &err), 0);
	return delivery;
}

static void submit(struct delivery *delivery, uint64_t age_sec)
{
	struct profile *profiles[] = {
		NULL, sample_profile_new(PROFILE_CPU, clock_unix_ns() - age_sec * NS_PER_SEC)
	};

	delivery_submit(delivery, profiles, ARRAY_SIZE(profiles));
}

#define WAIT_UNTIL(condition)                          \
	for (int waited = 0; !(condition); waited++) { \
		CHECK(waited < 2000 && #condition);    \
		poll(NULL, 0, 10);                     \
	}

TEST(delivery_stores_without_a_server)
{
	const struct delivery_options options = { NULL, NULL, check_tmp_dir(), UINT64_MAX,
						  UINT64_MAX };
	struct delivery *delivery = start(&options);
	struct delivery_stats stats;

	submit(delivery, 20);
	submit(delivery, 10);
	delivery_stop(delivery, 10000, &stats);
	CHECK_EQ(stats.windows_stored, 2);
	CHECK_EQ(stats.windows_unsent, 0);
}

TEST(delivery_retries_what_can_pass_and_nothing_else)
{
	struct delivery_options options = SERVE(503, 500, 200, 200, 400, 200);

	options.labels = NULL; /* so that a window is two requests */

	struct delivery *delivery = start(&options);
	struct delivery_stats stats;

	submit(delivery, 7200);
	WAIT_UNTIL(delivery_get_stats(delivery).windows_sent == 1);
	submit(delivery, 10);
	delivery_stop(delivery, 10000, &stats);
	CHECK_EQ(server.nr_requests, 6);
	CHECK_EQ(stats.retries, 2);
	CHECK_EQ(stats.profiles_accepted, 3);
	CHECK_EQ(stats.profiles_refused, 1);
	CHECK_EQ(stats.windows_given_up, 0);
	CHECK_EQ(stats.windows_unsent, 0);
}

TEST(delivery_keeps_what_a_gateway_refuses_in_the_middle_of_a_window)
{
	struct delivery_options options = SERVE(200, 400, 400, 400, 400, 400, 400, 400, 400, 200);
	struct profile *profile = profile_new(PROFILE_CPU);
	struct delivery_stats stats;

	options.labels = NULL;
	options.max_requests = 1;
	for (int i = 0; i < 10; i++)
		sample_profile_add(profile, (char[]){ (char)('a' + i), 0 }, i, "main", 1);

	struct delivery *delivery = start(&options);

	delivery_submit(delivery, &profile, 1);
	WAIT_UNTIL(delivery_get_stats(delivery).windows_sent == 1);
	delivery_stop(delivery, 10000, &stats);
	CHECK_EQ(stats.profiles_accepted, 10);
}

TEST(delivery_waits_as_long_as_the_server_asks)
{
	const struct delivery_options options = SERVE(429, 200);
	struct delivery *delivery = start(&options);
	uint64_t start_ns = clock_mono_ns();
	struct delivery_stats stats;

	submit(delivery, 10);
	WAIT_UNTIL(delivery_get_stats(delivery).windows_sent == 1);
	CHECK(clock_mono_ns() - start_ns >= NS_PER_SEC);
	delivery_stop(delivery, 10000, &stats);
	CHECK_CONTAINS(stats.last_error, "HTTP 429");
	CHECK(stats.last_error_unix_ns && stats.last_error_unix_ns < stats.last_success_unix_ns);
	CHECK(stats.store_bytes && !stats.spool_bytes);
}

TEST(delivery_goes_on_under_new_settings_without_repeating_itself)
{
	struct delivery_options options = SERVE(200, HANG, 200);

	options.labels = NULL; /* so that a window is two requests */

	struct delivery *delivery = start(&options);
	struct delivery_options bad = options;
	struct delivery_stats stats;

	submit(delivery, 10);
	WAIT_UNTIL(server.nr_requests == 2 && delivery_get_stats(delivery).profiles_accepted == 1);
	CHECK(delivery_get_stats(delivery).spool_bytes > 0);
	bad.http = &(struct http_options){ .token_file = (char *)"no-such-file" };
	CHECK(delivery_reconfigure(delivery, &bad, &err) < 0);
	CHECK_EQ(delivery_reconfigure(delivery, &options, &err), 0);
	WAIT_UNTIL(delivery_get_stats(delivery).windows_sent == 1);
	CHECK_EQ(server.nr_requests, 3);

	options.url = NULL;
	CHECK_EQ(delivery_reconfigure(delivery, &options, &err), 0);
	submit(delivery, 0);
	delivery_stop(delivery, 10000, &stats);
	CHECK_EQ(stats.windows_stored, 2);
	CHECK_EQ(stats.windows_unsent, 0);
	CHECK_EQ(server.nr_requests, 3);
}

TEST(delivery_stops_on_time_and_a_restart_sends_the_rest)
{
	const struct delivery_options options = SERVE(HANG, HANG, HANG, HANG, 200);
	struct delivery *delivery = start(&options);
	struct delivery_stats stats;

	for (uint64_t age_sec = 50; age_sec > 10; age_sec -= 10)
		submit(delivery, age_sec);
	WAIT_UNTIL(server.nr_requests == 4);
	submit(delivery, 10);

	uint64_t start_ns = clock_mono_ns();

	delivery_stop(delivery, 1500, &stats);
	CHECK(clock_mono_ns() - start_ns < 3 * NS_PER_SEC);
	CHECK_EQ(stats.windows_sent, 1);
	CHECK_EQ(stats.windows_unsent, 4);

	delivery_stop(start(&options), 10000, &stats);
	CHECK_EQ(stats.windows_sent, 4);
}

TEST(delivery_push_says_what_went_wrong_without_the_password)
{
	const struct delivery_options options = SERVE(503, 200, 307, 401, 400, HANG);
	AUTO(profile) struct profile *profile = sample_profile_new(PROFILE_CPU, clock_unix_ns());

	CHECK_EQ(delivery_push(&options, &profile, 1, 10000, &err), 0);
	CHECK_EQ(delivery_push(&options, &profile, 1, 10000, &err), -EPROTO);
	CHECK_CONTAINS(err.text, "push to http://***@127.0.0.1:");
	CHECK_CONTAINS(err.text, "HTTP 307 why; redirects are not followed");
	CHECK_EQ(delivery_push(&options, &profile, 1, 10000, &err), -EPROTO);
	CHECK_CONTAINS(err.text, "check the user and password");
	CHECK_EQ(delivery_push(&options, &profile, 1, 10000, &err), -EPROTO);
	CHECK_CONTAINS(err.text, "HTTP 400");
	CHECK_EQ(delivery_push(&options, &profile, 1, 300, &err), -ETIMEDOUT);
	CHECK_CONTAINS(err.text, "no answer in 0.3 s");
}

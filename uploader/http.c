#include "uploader/http.h"

#include <limits.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/log.h"
#include "uploader/libcurl.h"

/* From 7.87: do not wait for a name lookup that has been given up. Older versions refuse it. */
#define OPTION_QUICK_EXIT ((CURLoption)322)

struct transfer {
	CURL *easy;
	struct http_reply reply;
	size_t text_len;
	char failure[CURL_ERROR_SIZE];
};

struct http {
	const struct libcurl *curl;
	CURLM *multi;
	char *url;
	struct curl_slist *headers;
	VEC(struct transfer *) transfers;
};

/* libcurl fails these calls only for want of memory, which we treat as base/alloc.h does. */
static void require(bool succeeded)
{
	if (succeeded)
		return;
	log_error("out of memory in libcurl");
	abort();
}

static void add_header(struct http *http, const char *header)
{
	http->headers = http->curl->slist_append(http->headers, header);
	require(http->headers);
}

int http_new(const char *url, const char *const *headers, struct http **out, struct error *err)
{
	AUTO(http) struct http *http = xcalloc(1, sizeof(*http));

	if (libcurl_load(&http->curl, err) < 0)
		return error_code(err);
	http->multi = http->curl->multi_init();
	if (!http->multi)
		return error_msg(err, -ENOMEM, "libcurl could not start");
	http->url = xstrdup(url);
	for (; *headers; headers++)
		add_header(http, *headers);
	add_header(http, "Expect:"); /* no round trip before a large body */
	*out = TAKE(http);
	return 0;
}

static void end_transfer(struct http *http, size_t index)
{
	struct transfer *transfer = http->transfers.items[index];

	http->transfers.items[index] = http->transfers.items[--http->transfers.len];
	http->curl->multi_remove_handle(http->multi, transfer->easy);
	http->curl->easy_cleanup(transfer->easy);
	free(transfer);
}

void http_free(struct http *http)
{
	if (!http)
		return;
	while (http->transfers.len)
		end_transfer(http, http->transfers.len - 1);
	if (http->multi) {
		http->curl->multi_cleanup(http->multi);
		http->curl->slist_free_all(http->headers);
	}
	vec_fini(&http->transfers);
	free(http->url);
	free(http);
}

static size_t keep_start_of_body(char *data, size_t size, size_t count, void *ctx)
{
	struct transfer *transfer = ctx;
	size_t len = MIN(size * count, sizeof(transfer->reply.text) - 1 - transfer->text_len);

	memcpy(transfer->reply.text + transfer->text_len, data, len);
	transfer->text_len += len;
	return size * count;
}

void http_post(struct http *http, const struct bytes *body, void *tag)
{
	struct transfer *transfer = xcalloc(1, sizeof(*transfer));
	CURL *easy = http->curl->easy_init();
	typeof(http->curl->easy_setopt) set = http->curl->easy_setopt;

	require(easy);
	transfer->easy = easy;
	transfer->reply.tag = tag;
	set(easy, CURLOPT_URL, http->url);
	set(easy, CURLOPT_HTTPHEADER, http->headers);
	set(easy, CURLOPT_USERAGENT, "smolder/" SMOLDER_VERSION);
	set(easy, CURLOPT_POSTFIELDS, body->items);
	set(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->len);
	set(easy, CURLOPT_WRITEFUNCTION, keep_start_of_body);
	set(easy, CURLOPT_WRITEDATA, transfer);
	set(easy, CURLOPT_ERRORBUFFER, transfer->failure);
	set(easy, CURLOPT_TIMEOUT_MS, (long)HTTP_TIMEOUT_MS);
	set(easy, CURLOPT_FOLLOWLOCATION, 0L);
	set(easy, CURLOPT_NOSIGNAL, 1L);
	set(easy, OPTION_QUICK_EXIT, 1L);
	require(http->curl->multi_add_handle(http->multi, easy) == CURLM_OK);
	vec_push(&http->transfers, transfer);
}

size_t http_active(const struct http *http)
{
	return http->transfers.len;
}

void http_wait(struct http *http, int wake_fd, int timeout_ms)
{
	struct curl_waitfd wake = { .fd = wake_fd, .events = CURL_WAIT_POLLIN };
	int running;

	if (!http->transfers.len) {
		poll(&(struct pollfd){ .fd = wake_fd, .events = POLLIN }, 1, timeout_ms);
		return;
	}
	/* This returns sooner if libcurl has work of its own, as it has after a new post. */
	http->curl->multi_poll(http->multi, &wake, wake_fd >= 0,
			       timeout_ms < 0 ? INT_MAX : timeout_ms, NULL);
	http->curl->multi_perform(http->multi, &running);
}

bool http_take_reply(struct http *http, struct http_reply *reply)
{
	int left;
	const CURLMsg *done = http->curl->multi_info_read(http->multi, &left);

	for (size_t i = 0; done && i < http->transfers.len; i++) {
		const struct transfer *transfer = http->transfers.items[i];

		if (transfer->easy != done->easy_handle)
			continue;
		*reply = transfer->reply;
		if (done->data.result == CURLE_OK)
			http->curl->easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE,
						 &reply->status);
		else
			snprintf(reply->text, sizeof(reply->text), "%s",
				 *transfer->failure ? transfer->failure :
						      http->curl->easy_strerror(done->data.result));
		end_transfer(http, i);
		return true;
	}
	return false;
}

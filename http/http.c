#include "http/http.h"

#include <ctype.h>
#include <limits.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/url.h"
#include "http/credentials.h"
#include "http/libcurl.h"
#include "http/proxy.h"

/* Options that are newer than the oldest libcurl that we run with, which refuses them. */
#define OPTION_MAXLIFETIME_CONN ((CURLoption)314) /* 7.80 */
#define OPTION_CA_CACHE_TIMEOUT ((CURLoption)321) /* 7.87 */
#define OPTION_QUICK_EXIT ((CURLoption)322) /* 7.87: do not wait for a lookup that was given up */

#define MAX_KEPT_CONNECTIONS 64L
/* A connection goes on with the certificate that it began with, and the backend that it got. */
#define MAX_CONNECTION_AGE_S 300L
#define MAX_RETRY_AFTER_S 86400
/* An error may quote every label, at 2 KiB each, before it gives its reason. */
#define MAX_BODY_BYTES ((size_t)128 << 10)

struct transfer {
	const struct libcurl *curl;
	CURL *easy; /* NULL if it failed before it started */
	struct http_stream stream;
	struct curl_slist *headers;
	struct credentials credentials;
	struct bytes body;
	struct http_reply reply;
	char failure[CURL_ERROR_SIZE];
};

struct http {
	const struct libcurl *curl;
	CURLM *multi;
	char *url;
	struct http_options options;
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

static char *endpoint_of(const char *url, const char *path)
{
	size_t len = strlen(url);

	while (len && url[len - 1] == '/')
		len--;

	AUTO(free) char *base = xstrndup(url, len);
	const char *authority = strstr(base, "://");
	const char *given_path = strchrnul(authority ? authority + 3 : base, '/');

	return xasprintf("%s%s", base, text_ends_with(given_path, path) ? "" : path);
}

static int check_files(const struct http *http, struct error *err)
{
	const char *paths[] = { http->options.ca_file, http->options.cert_file,
				http->options.key_file };
	AUTO(credentials) struct credentials credentials = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (paths[i] && eaccess(paths[i], R_OK) < 0)
			return error_set(err, -errno, "read the TLS file %s", paths[i]);
	return credentials_load(&http->options, http->url, &credentials, err);
}

int http_open(const char *url, const char *path, const struct http_options *options,
	      struct http **out, struct error *err)
{
	AUTO(http) struct http *http = xcalloc(1, sizeof(*http));

	http->url = endpoint_of(url, path);
	http->options = http_options_copy(options);
	if (check_files(http, err) < 0)
		return error_remedy(err, "correct that file, or the setting that names it");
	if (libcurl_load(&http->curl, err) < 0)
		return error_code(err);
	http->multi = http->curl->multi_init();
	if (!http->multi)
		return error_msg(err, -ENOMEM, "libcurl could not start");
	/* By default the pool shrinks with the number of requests under way. */
	(http->curl->multi_setopt)(http->multi, CURLMOPT_MAXCONNECTS, MAX_KEPT_CONNECTIONS);
	*out = TAKE(http);
	return 0;
}

static void end_transfer(struct http *http, size_t index)
{
	struct transfer *transfer = http->transfers.items[index];

	http->transfers.items[index] = http->transfers.items[--http->transfers.len];
	if (transfer->easy) {
		http->curl->multi_remove_handle(http->multi, transfer->easy);
		http->curl->easy_cleanup(transfer->easy);
		http->curl->slist_free_all(transfer->headers);
	}
	credentials_fini(&transfer->credentials);
	vec_fini(&transfer->body);
	free(transfer);
}

void http_free(struct http *http)
{
	if (!http)
		return;
	while (http->transfers.len)
		end_transfer(http, http->transfers.len - 1);
	if (http->multi)
		http->curl->multi_cleanup(http->multi);
	vec_fini(&http->transfers);
	http_options_fini(&http->options);
	free(http->url);
	free(http);
}

static size_t take_body(char *data, size_t size, size_t count, void *ctx)
{
	struct transfer *transfer = ctx;
	long status = 0;

	transfer->curl->easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
	if (transfer->stream.take && status == 200)
		return transfer->stream.take(transfer->stream.ctx, data, size * count) ?
			       size * count :
			       0;
	vec_append(&transfer->body, data, MIN(size * count, MAX_BODY_BYTES - transfer->body.len));
	return size * count;
}

static void add_header(const struct http *http, struct transfer *transfer, const char *header)
{
	transfer->headers = http->curl->slist_append(transfer->headers, header);
	require(transfer->headers);
}

static void add_named_header(const struct http *http, struct transfer *transfer, const char *name,
			     const char *value)
{
	AUTO(free) char *header = xasprintf("%s: %s", name, value);

	add_header(http, transfer, header);
}

static void set_headers(const struct http *http, struct transfer *transfer,
			const char *const *headers)
{
	for (; headers && *headers; headers++)
		add_header(http, transfer, *headers);
	add_header(http, transfer, "Expect:"); /* no round trip before a large body */
	if (transfer->credentials.authorization)
		add_header(http, transfer, transfer->credentials.authorization);
	if (http->options.tenant)
		add_named_header(http, transfer, HTTP_TENANT_HEADER, http->options.tenant);
	vec_for_each(header, &http->options.headers)
		add_named_header(http, transfer, header->key, header->value);
	http->curl->easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
}

/* libcurl reads the TLS files for each connection, so long as nothing is cached from the last. */
static void set_route(const struct http *http, CURL *easy)
{
	const struct http_options *options = &http->options;
	typeof(http->curl->easy_setopt) set = http->curl->easy_setopt;

	if (options->ca_file) {
		set(easy, CURLOPT_CAINFO, options->ca_file);
		set(easy, CURLOPT_CAPATH, NULL);
		set(easy, OPTION_CA_CACHE_TIMEOUT, 0L);
	}
	if (options->cert_file) {
		set(easy, CURLOPT_SSLCERT, options->cert_file);
		set(easy, CURLOPT_SSLKEY, options->key_file ?: options->cert_file);
		set(easy, CURLOPT_KEYPASSWD, ""); /* or an encrypted key prompts on the terminal */
		set(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
	}
	set(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	/* The first handshake tells whether one connection can carry every request. */
	set(easy, CURLOPT_PIPEWAIT, (long)(strncasecmp(http->url, "https:", 6) == 0));
	set(easy, OPTION_MAXLIFETIME_CONN, MAX_CONNECTION_AGE_S);
	set(easy, CURLOPT_PROXY, options->proxy);
	set(easy, CURLOPT_NOPROXY, options->no_proxy);
	set(easy, CURLOPT_FOLLOWLOCATION, 0L);
}

static void set_failure(struct http_reply *reply, enum http_failure failure, const char *text)
{
	reply->failure = failure;
	snprintf(reply->text, sizeof(reply->text), "%s", text);
	reply->text_len = strlen(reply->text);
}

void http_send(struct http *http, const struct http_request *request, void *tag)
{
	struct transfer *transfer = xcalloc(1, sizeof(*transfer));
	struct error err;

	transfer->curl = http->curl;
	transfer->stream = request->stream;
	transfer->reply.tag = tag;
	vec_push(&http->transfers, transfer);
	if (credentials_load(&http->options, http->url, &transfer->credentials, &err) < 0) {
		set_failure(&transfer->reply, HTTP_FAILED_CREDENTIALS, err.text);
		return;
	}

	AUTO(free)
	char *url = xasprintf("%s%s%s", http->url, request->query ? "?" : "", request->query ?: "");
	CURL *easy = http->curl->easy_init();
	typeof(http->curl->easy_setopt) set = http->curl->easy_setopt;

	require(easy);
	transfer->easy = easy;
	set_headers(http, transfer, request->headers);
	set_route(http, easy);
	set(easy, CURLOPT_URL, url);
	set(easy, CURLOPT_USERAGENT, "smolder/" SMOLDER_VERSION);
	if (request->stream.take) {
		set(easy, CURLOPT_TCP_KEEPALIVE, 1L);
		set(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)HTTP_TIMEOUT_MS);
	} else {
		set(easy, CURLOPT_POSTFIELDS, request->body.items ?: (const uint8_t *)"");
		set(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
	}
	set(easy, CURLOPT_WRITEFUNCTION, take_body);
	set(easy, CURLOPT_WRITEDATA, transfer);
	set(easy, CURLOPT_ERRORBUFFER, transfer->failure);
	set(easy, CURLOPT_TIMEOUT_MS, request->stream.timeout_ms ?: HTTP_TIMEOUT_MS);
	set(easy, CURLOPT_NOSIGNAL, 1L);
	set(easy, OPTION_QUICK_EXIT, 1L);
	require(http->curl->multi_add_handle(http->multi, easy) == CURLM_OK);
}

size_t http_active(const struct http *http)
{
	return http->transfers.len;
}

void http_wait(struct http *http, int wake_fd, int timeout_ms)
{
	struct curl_waitfd wake = { .fd = wake_fd, .events = CURL_WAIT_POLLIN };
	int running;

	vec_for_each(transfer, &http->transfers)
		if (!(*transfer)->easy)
			return;
	if (!http->transfers.len) {
		poll(&(struct pollfd){ .fd = wake_fd, .events = POLLIN }, 1, timeout_ms);
		return;
	}
	/* This returns sooner if libcurl has work of its own, as it has after a new post. */
	http->curl->multi_poll(http->multi, &wake, wake_fd >= 0,
			       timeout_ms < 0 ? INT_MAX : timeout_ms, NULL);
	http->curl->multi_perform(http->multi, &running);
}

static enum http_failure classify(const struct http *http, const struct transfer *transfer,
				  CURLcode result)
{
	long tunnel_status = 0;
	curl_off_t sent = 0;

	http->curl->easy_getinfo(transfer->easy, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
	http->curl->easy_getinfo(transfer->easy, CURLINFO_SIZE_UPLOAD_T, &sent);
	/* With no tunnel open and no body sent, the server has had no part in it. */
	if (proxy_for(&http->options, http->url) && tunnel_status / 100 != 2 && !sent)
		return HTTP_FAILED_PROXY;
	if (result == CURLE_OPERATION_TIMEDOUT)
		return HTTP_FAILED_TIMEOUT;
	if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CERTPROBLEM ||
	    result == CURLE_SSL_CACERT_BADFILE)
		return HTTP_FAILED_TLS;
	/* TLS 1.3 refuses a client's certificate after the handshake, so the code is a read's. */
	return strstr(transfer->failure, " alert ") ? HTTP_FAILED_TLS : HTTP_FAILED_NETWORK;
}

static void describe_failure(const struct http *http, struct transfer *transfer, CURLcode result)
{
	struct http_reply *reply = &transfer->reply;
	enum http_failure failure = classify(http, transfer, result);
	size_t len = strlen(transfer->failure);
	const char *cause = len ? transfer->failure : http->curl->easy_strerror(result);

	credentials_hide(&transfer->credentials, transfer->failure, len,
			 len == CURL_ERROR_SIZE - 1);
	if (failure != HTTP_FAILED_PROXY) {
		set_failure(reply, failure, cause);
		return;
	}

	AUTO(free) char *proxy = url_redact(proxy_for(&http->options, http->url));
	AUTO(free) char *text = xasprintf("the proxy %s failed: %s", proxy, cause);

	set_failure(reply, failure, text);
}

static void keep_body(struct transfer *transfer)
{
	struct http_reply *reply = &transfer->reply;
	char *body = (char *)transfer->body.items;
	size_t len = transfer->body.len;

	if (!len)
		return;
	credentials_hide(&transfer->credentials, body, len, len == MAX_BODY_BYTES);
	reply->text_len = MIN(len, sizeof(reply->text) - 1);
	reply->is_cut = reply->text_len < len;

	size_t tail = reply->text_len / 2, head = reply->text_len - tail;

	memcpy(reply->text, body, head);
	memcpy(reply->text + head, body + len - tail, tail);
}

static void finish_reply(const struct http *http, struct transfer *transfer, CURLcode result)
{
	struct http_reply *reply = &transfer->reply;
	const char *type = NULL;
	curl_off_t wait_s = 0;

	if (result != CURLE_OK) {
		describe_failure(http, transfer, result);
		return;
	}
	http->curl->easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &reply->status);
	http->curl->easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &wait_s);
	http->curl->easy_getinfo(transfer->easy, CURLINFO_CONTENT_TYPE, &type);
	if (wait_s > 0)
		reply->retry_after_ns = (uint64_t)MIN(wait_s, MAX_RETRY_AFTER_S) * NS_PER_SEC;
	for (size_t i = 0; type && i < sizeof(reply->media_type) - 1 &&
			   isgraph((unsigned char)type[i]) && type[i] != ';';
	     i++)
		reply->media_type[i] = (char)tolower((unsigned char)type[i]);
	keep_body(transfer);
}

bool http_take_reply(struct http *http, struct http_reply *reply)
{
	int left;
	const CURLMsg *done = http->curl->multi_info_read(http->multi, &left);

	/* Once libcurl has no more, those that never started. */
	for (size_t i = 0; i < http->transfers.len; i++) {
		struct transfer *transfer = http->transfers.items[i];

		if (transfer->easy != (done ? done->easy_handle : NULL))
			continue;
		if (done)
			finish_reply(http, transfer, done->data.result);
		*reply = transfer->reply;
		end_transfer(http, i);
		return true;
	}
	return false;
}

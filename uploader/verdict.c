/* What a reply means, to the uploader and to a person. */
#include "uploader/protocol.h"

#include <ctype.h>

#include "base/text.h"
#include "uploader/wire.h"

#define MAX_SHOWN_BYTES 400

/* Servers give one status for many causes, so only their words tell these from the rest. */
static const char *const too_large[] = { "exceeds the size limit",
					 "exceeds the samples count limit",
					 "exceeds maximum allowed size",
					 "larger than configured max",
					 "larger than max",
					 "body too large",
					 NULL };
static const char *const wants_tls[] = { "HTTP request to an HTTPS server", NULL };
static const char *const read_timed_out[] = { "i/o timeout", NULL };
static const char *const out_of_time[] = { "outside of ingestion window", NULL };

static bool says(const struct http_reply *reply, const char *const *phrases)
{
	for (; *phrases; phrases++)
		if (memmem(reply->text, reply->text_len, *phrases, strlen(*phrases)))
			return true;
	return false;
}

/* Pyroscope has one message for both ends of its window. Its times sort as text. */
static bool is_from_the_future(const struct http_reply *reply)
{
	static const char before_ours[] = "profile timestamp: ", before_end[] = "ends at ";
	const char *ours = strstr(reply->text, before_ours);
	const char *end = ours ? strstr(ours, before_end) : NULL;

	return end && strncmp(ours + strlen(before_ours), end + strlen(before_end),
			      strlen("2000-01-01 00:00:00")) >= 0;
}

/* A login page, or a web interface that answers every path, has stored nothing. */
static bool is_web_page(const struct http_reply *reply)
{
	const char *start = reply->text + strspn(reply->text, " \t\r\n");

	return strncasecmp(start, "<!doctype html", 14) == 0 || strncasecmp(start, "<html", 5) == 0;
}

static enum protocol_verdict judge_success(const struct protocol_wire *wire,
					   const struct http_reply *reply)
{
	if (is_web_page(reply))
		return PROTOCOL_MISDIRECTED;
	return wire->is_rejection && wire->is_rejection(reply) ? PROTOCOL_REFUSED :
								 PROTOCOL_ACCEPTED;
}

enum protocol_verdict protocol_judge(const struct protocol *protocol,
				     const struct http_reply *reply)
{
	long status = reply->status;

	if (!status &&
	    (reply->failure == HTTP_FAILED_CREDENTIALS || reply->failure == HTTP_FAILED_TLS))
		return PROTOCOL_NEEDS_CREDENTIALS;
	if (status / 100 == 2)
		return judge_success(protocol->wire, reply);
	if (status < 200 || status == 408 || status == 409 || status == 499 || status > 501)
		return PROTOCOL_UNAVAILABLE;
	/* Parca answers 400, not 408, when a body takes longer to arrive than it will wait. */
	if (status == 400 && says(reply, read_timed_out))
		return PROTOCOL_UNAVAILABLE;
	if (status == 401 || status == 403 || status == 407)
		return PROTOCOL_NEEDS_CREDENTIALS;
	if (status == 413 || says(reply, too_large))
		return PROTOCOL_TOO_LARGE;
	if (says(reply, out_of_time))
		return is_from_the_future(reply) ? PROTOCOL_FAILED : PROTOCOL_TOO_OLD;
	if (status == 429)
		return PROTOCOL_THROTTLED;
	if (status == 500 || (status == 422 && protocol->wire->outage_is_422))
		return PROTOCOL_FAILED;
	/* A proxy in front answers 400 to a wrong scheme or client certificate, which can be
	 * mended. */
	if ((status == 400 || status == 422) && !is_web_page(reply) && !says(reply, wants_tls))
		return PROTOCOL_REFUSED;
	return PROTOCOL_MISDIRECTED;
}

/* The body may be binary, as OTLP's is, or of many lines. */
static void make_printable(const struct http_reply *reply, char out[MAX_SHOWN_BYTES + 1])
{
	size_t len = 0;

	for (size_t at = 0; at < reply->text_len;) {
		size_t size = utf8_char_len(reply->text + at, reply->text_len - at);

		if (len + MAX(size, 1) > MAX_SHOWN_BYTES)
			break;
		if (size > 1 || isgraph((unsigned char)reply->text[at])) {
			memcpy(out + len, reply->text + at, size);
			len += size;
		} else if (len && out[len - 1] != ' ') {
			out[len++] = ' ';
		}
		at += MAX(size, 1);
	}
	out[len - (len && out[len - 1] == ' ')] = '\0';
}

static const char *remedy_for(const struct http_reply *reply)
{
	static const char *const for_silence[] = {
		[HTTP_FAILED_NETWORK] = "check --url, and that the server is up",
		[HTTP_FAILED_TIMEOUT] = "check --url, and that the server is up",
		[HTTP_FAILED_TLS] =
			"check --url, --tls-ca-file, --tls-cert-file and --tls-key-file",
		[HTTP_FAILED_PROXY] = "check --proxy and --no-proxy, or their variables",
		[HTTP_FAILED_CREDENTIALS] = "sending resumes once that file is right",
	};

	if (!reply->status)
		return for_silence[reply->failure];
	if (reply->status == 401 || reply->status == 403)
		return "check the user and password, the token and --tenant";
	if (reply->status == 407)
		return "check the user and password in --proxy";
	if (reply->status / 100 == 3)
		return "redirects are not followed, so give --url the final address";
	return is_from_the_future(reply) ? "check this host's clock" : NULL;
}

void protocol_explain(const struct protocol *protocol, const char *shown_url,
		      const struct http_reply *reply, struct error *err)
{
	const char *remedy = remedy_for(reply);
	char text[MAX_SHOWN_BYTES + 1];

	make_printable(reply, text);
	if (reply->status)
		error_format(err, -EPROTO, false, "push to %s: HTTP %ld%s%s", shown_url,
			     reply->status, *text ? " " : "",
			     is_web_page(reply) ? "with a web page" : text);
	else
		error_format(err, -ECOMM, false, "push to %s: %s", shown_url, text);

	if (remedy)
		error_append(err, "%s", remedy);
	else if (protocol_judge(protocol, reply) == PROTOCOL_MISDIRECTED)
		error_append(err, "check that --url is %s's base address, and --protocol",
			     protocol->server);
}

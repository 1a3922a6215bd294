/* What a reply means, to the uploader and to a person. */
#include "uploader/protocol.h"

#include "base/clock.h"
#include "base/text.h"
#include "uploader/reason.h"
#include "uploader/wire.h"

#define MAX_SHOWN_BYTES 400
#define BEFORE_OUR_TIME "profile timestamp: "
#define MAX_AGE_S (100 * 366 * 86400LL)

/* Servers give one status for many causes, so only their words tell these from the rest. */
static const char *const too_large[] = { "exceeds the size limit",
					 "exceeds the samples count limit",
					 "payload size exceeds limit of",
					 "exceeds maximum allowed size",
					 "larger than configured max",
					 "larger than max",
					 "body too large",
					 NULL };
static const char *const wants_tls[] = { "HTTP request to an HTTPS server", NULL };
static const char *const read_timed_out[] = { "i/o timeout", NULL };
static const char *const out_of_time[] = { "outside of ingestion window", NULL };

/* Pyroscope has one message for both ends of its window. */
static bool is_from_the_future(const struct reason *reason)
{
	int64_t end_s = reason_time_after(reason, "ends at ");

	return end_s && reason_time_after(reason, BEFORE_OUR_TIME) >= end_s;
}

uint64_t protocol_too_old_by_ns(const struct http_reply *reply)
{
	struct reason reason;

	reason_read(&reason, reply);

	int64_t ours_s = reason_time_after(&reason, BEFORE_OUR_TIME);
	/* Less one, for the fractions that are not read. */
	int64_t by_s = reason_time_after(&reason, "starts at ") - ours_s - 1;

	return ours_s && by_s > 0 && by_s < MAX_AGE_S ? (uint64_t)by_s * NS_PER_SEC : 0;
}

/* No protocol of ours answers in markup. */
static bool is_web_page(const struct http_reply *reply)
{
	static const char bom_and_blanks[] = "\xef\xbb\xbf \t\r\n";

	return strstr(reply->media_type, "html") ||
	       (!strstr(reply->media_type, "proto") &&
		reply->text[strspn(reply->text, bom_and_blanks)] == '<');
}

static enum protocol_verdict judge_error(const struct protocol_wire *wire,
					 const struct http_reply *reply)
{
	long status = reply->status;
	struct reason reason;

	reason_read(&reason, reply);
	if (status == 502 || status == 503 || status == 504)
		return PROTOCOL_UNAVAILABLE;
	if (status == 401 || status == 403 || status == 407)
		return PROTOCOL_NEEDS_CREDENTIALS;
	if (status == 408 || status == 409 || status == 499 || status > 501)
		return wire->retries_as_otlp ? PROTOCOL_NOT_AGAIN : PROTOCOL_UNAVAILABLE;
	/* Parca answers 400, not 408, when a body takes longer to arrive than it will wait. */
	if (status == 400 && reason_says(&reason, read_timed_out) && !wire->retries_as_otlp)
		return PROTOCOL_UNAVAILABLE;
	if (status == 413 || reason_says(&reason, too_large))
		return PROTOCOL_TOO_LARGE;
	if (reason_says(&reason, out_of_time) && is_from_the_future(&reason))
		return wire->retries_as_otlp ? PROTOCOL_REFUSED : PROTOCOL_FAILED;
	if (reason_says(&reason, out_of_time))
		return PROTOCOL_TOO_OLD;
	if (status == 429)
		return PROTOCOL_THROTTLED;
	if (status == 500 || (status == 422 && wire->outage_is_422))
		return wire->retries_as_otlp ? PROTOCOL_NOT_AGAIN : PROTOCOL_FAILED;
	/* A proxy in front answers 400 to a wrong scheme or client certificate. */
	if ((status == 400 || status == 422) && !is_web_page(reply) &&
	    !reason_says(&reason, wants_tls))
		return PROTOCOL_REFUSED;
	return PROTOCOL_MISDIRECTED;
}

enum protocol_verdict protocol_judge(const struct protocol *protocol,
				     const struct http_reply *reply)
{
	if (!reply->status &&
	    (reply->failure == HTTP_FAILED_CREDENTIALS || reply->failure == HTTP_FAILED_TLS))
		return PROTOCOL_NEEDS_CREDENTIALS;
	if (reply->status < 200)
		return PROTOCOL_UNAVAILABLE;
	if (reply->status == 200)
		return protocol->wire->judge_200(reply);
	return reply->status < 400 ? PROTOCOL_MISDIRECTED : judge_error(protocol->wire, reply);
}

static const char *remedy_for(const struct http_reply *reply, const struct reason *reason)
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
	if (is_from_the_future(reason))
		return "check this host's clock";
	return reason_says(reason, out_of_time) ?
		       "to send it, raise the server's reject_older_than and use smolder push" :
		       NULL;
}

void protocol_explain(const struct protocol *protocol, const char *shown_url,
		      const struct http_reply *reply, struct error *err)
{
	bool is_misdirected = protocol_judge(protocol, reply) == PROTOCOL_MISDIRECTED;
	struct reason reason;

	reason_read(&reason, reply);

	const char *remedy = remedy_for(reply, &reason);

	reason_shorten(&reason, MAX_SHOWN_BYTES);
	if (reply->status)
		error_format(err, -EPROTO, false, "push to %s: HTTP %ld%s%s", shown_url,
			     reply->status, *reason.text ? " " : "",
			     *reason.text && is_web_page(reply) ? "with a web page" : reason.text);
	else
		error_format(err, -ECOMM, false, "push to %s: %s", shown_url, reason.text);

	if (is_misdirected && reply->status / 100 == 2)
		error_append(err, "that is not how this protocol accepts a profile");
	if (remedy)
		error_append(err, "%s", remedy);
	else if (is_misdirected)
		error_append(err, "check that --url is %s's base address, and --protocol",
			     protocol->server);
}

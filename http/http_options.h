/* How to reach a server, and who to be there. All zeroes is the plain way. */
#pragma once

#include "base/error.h"
#include "profile/labels.h"

#define HTTP_TENANT_HEADER "X-Scope-OrgID"

/* A string that is unset is NULL. */
struct http_options {
	char *ca_file; /* trusted in place of the system's authorities */
	char *cert_file, *key_file;
	char *user, *password_file;
	char *token_file;
	char *tenant;
	struct labels headers;	/* their values may be secrets */
	char *proxy, *no_proxy; /* if unset, the usual variables of the environment apply */
};

/* Adds "Name: value". The message never quotes the value. */
MUST_CHECK int http_options_parse_header(const char *text, struct labels *headers,
					 struct error *err);
/* Whether the options agree with each other and with @url, which may be NULL. It reads no file. */
MUST_CHECK int http_options_check(const struct http_options *options, const char *url,
				  struct error *err);
/* @from may be NULL. */
struct http_options http_options_copy(const struct http_options *from);
void http_options_fini(struct http_options *options);

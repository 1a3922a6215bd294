/* How to reach a server, and who to be there. All zeroes is the plain way. */
#pragma once

#include "profile/labels.h"

/* A string that is unset is NULL. */
struct http_options {
	char *ca_file; /* trusted in place of the system's authorities */
	char *cert_file, *key_file;
	char *user, *password_file;
	char *token_file;
	char *tenant;
	struct labels headers; /* their values may be secrets */
	char *proxy, *no_proxy; /* if unset, the usual variables of the environment apply */
};

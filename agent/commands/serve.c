#include "agent/commands/serve.h"

#include <grp.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "agent/commands/default_store.h"
#include "agent/serve/token.h"
#include "base/capabilities.h"
#include "base/log.h"
#include "http/listener.h"
#include "report/browse/browse.h"
#include "store/history.h"

#define NOBODY 65534

struct server {
	const char *state_dir;
	struct token token;
};

static const char *parameter(const void *exchange, const char *name)
{
	return exchange_parameter(exchange, name, 0);
}

static void answer(void *ctx, struct listener *listener, struct exchange *exchange)
{
	/* Each page has a policy of its own, which lets it load nothing. */
	static const char *const headers[] = { "Content-Security-Policy", "frame-ancestors 'none'",
					       "Referrer-Policy", "no-referrer", NULL };
	const struct server *server = ctx;

	if (*server->token.text && !token_admits(&server->token, exchange->authorization)) {
		exchange_say(exchange, 401, "give the token, as a bearer token or a password");
	} else if (!*server->token.text && !exchange_names_local_host(exchange)) {
		exchange_say(exchange, 403, "by this name, profiles need --listen-token-file");
	} else {
		exchange->status =
			browse_answer(&(struct browse_request){ server->state_dir, exchange->path,
								parameter, exchange },
				      &exchange->body);
		exchange->content_type = "text/html; charset=utf-8";
		exchange->headers = headers;
		malloc_trim(0);
	}
}

/*
 * Root becomes nobody, in the store's group. A store that is closed to its group is read as its
 * owner. The store becomes the working directory first, since those above it may be closed to us.
 */
static int drop_privileges(struct server *server, struct error *err)
{
	AUTO(history) struct history history = {};
	struct stat top, windows;

	if (history_open(&history, server->state_dir, err) < 0)
		return error_remedy(err, "the store is for root and the group smolder");
	if (geteuid() == 0) {
		if (chdir(server->state_dir) < 0 || stat(".", &top) < 0 ||
		    fstat(history.dir_fd, &windows) < 0)
			return error_set(err, -errno, "enter %s", server->state_dir);
		server->state_dir = ".";

		bool is_open = (windows.st_mode & S_IRGRP) &&
			       (top.st_mode & (top.st_gid == windows.st_gid ? S_IXGRP : S_IXOTH));
		uid_t user = is_open ? NOBODY : top.st_uid;

		if (setgroups(0, NULL) < 0 ||
		    setresgid(windows.st_gid, windows.st_gid, windows.st_gid) < 0 ||
		    setresuid(user, user, user) < 0)
			return error_set(err, -errno,
					 "give up root; run it as a member of the group smolder");
	}

	int code = capabilities_keep(0);

	if (code < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_set(err, code ?: -errno, "give up privileges");
	return 0;
}

static void cleanup_listener(struct listener **listener)
{
	listener_free(*listener);
}

int serve_run(const struct query *query, struct error *err)
{
	AUTO(strings) struct strings paths = {};
	struct server server = {};
	AUTO(listener) struct listener *listener = NULL;
	sigset_t stops;

	if (query->arguments.len)
		return error_msg(err, -EINVAL,
				 "serve takes no argument; name a store with --state-dir");
	if (default_store_add(query, &paths, err) < 0 ||
	    token_load(query->listen_token_file, &server.token, err) < 0 ||
	    listener_new(query->listen ?: QUERY_SERVE_ADDRESS,
			 &(struct listener_hooks){ .asked = answer, .ctx = &server }, &listener,
			 err) < 0)
		return error_code(err);
	if (!*server.token.text && !listener_is_loopback(listener))
		return error_msg(
			err, -EINVAL,
			"beyond loopback, profiles need a token; give --listen-token-file");
	server.state_dir = *paths.items;
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	if (drop_privileges(&server, err) < 0 || listener_start(listener, err) < 0)
		return error_code(err);
	log_info("showing %s at http://%s/", *paths.items, listener_address(listener));
	sigwait(&stops, &(int){ 0 });
	return 0;
}

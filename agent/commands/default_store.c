#include "agent/commands/default_store.h"

#include "base/alloc.h"

/* The daemon's settings may be closed to us, or wrong, and its default may still be right. */
char *default_store_path(const struct query *query)
{
	AUTO(config) struct config config = {};
	struct error ignored;

	if (query->state_dir)
		return xstrdup(query->state_dir);
	if (config_load(&config, (char *[]){ "smolder", "--log-level=error", NULL }, environ,
			&ignored) == 0)
		return xstrdup(config.state_dir);
	return xstrdup(getenv("SMOLDER_STATE_DIR") ?: settings_find("state-dir")->preset);
}

int default_store_add(const struct query *query, struct strings *paths, struct error *err)
{
	AUTO(free) char *path = default_store_path(query);

	if (access(path, F_OK) < 0 && errno == ENOENT)
		return error_msg(err, -ENOENT,
				 "there is no store in %s; start the daemon, or give %s--state-dir",
				 path, query->command <= QUERY_MERGE ? "a file or " : "");
	strings_add(paths, path);
	return 0;
}

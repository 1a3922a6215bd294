/* Reading a store while its daemon writes it. It needs no more than read access. */
#pragma once

#include "store/names.h"
#include "store/stored_window.h"

struct history {
	char *path;
	int dir_fd;
	struct store_entries entries; /* in order of id */
};

/*
 * @dir is a state directory, or the windows directory in one. Until history_fini(), which is needed
 * even on failure, the daemon merges no windows.
 */
MUST_CHECK int history_open(struct history *history, const char *dir, struct error *err);
/* As stored_window_decode(). -ENOENT if the daemon has since removed it. */
MUST_CHECK int history_load(const struct history *history, struct store_entry entry,
			    struct stored_window *window, struct error *err);
/* As stored_window_read_digest(). */
bool history_load_digest(const struct history *history, struct store_entry entry,
			 struct bytes *out);
void history_fini(struct history *history); /* accepts all zeroes */

static inline void cleanup_history(struct history *history)
{
	history_fini(history);
}

#include "agent/top/feed.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "report/load.h"
#include "report/waits.h"
#include "store/history.h"

#define STALE_WINDOWS 3
#define STALE_MARGIN_NS (10 * NS_PER_SEC)
/* A file system's clock is coarse, so a change this recent may not be the last under its time. */
#define SETTLING_NS (50 * NS_PER_MS)

static int find_newest(struct feed *feed, struct error *err)
{
	AUTO(history) struct history history = {};

	if (history_open(&history, feed->state_dir, err) < 0)
		return error_code(err);
	if (history.entries.len) {
		struct store_entry newest = history.entries.items[history.entries.len - 1];

		feed->end_ns = newest.time_ns + newest.duration_ns;
		feed->window_ns = newest.duration_ns;
	}
	return 0;
}

int feed_update(struct feed *feed, struct error *err)
{
	AUTO(free) char *path = xasprintf("%s/" STORE_WINDOWS_DIR, feed->state_dir);
	AUTO(selection) struct selection selection = {};
	AUTO(dataset) struct dataset fresh = {};
	struct stat st;

	if (stat(path, &st) < 0)
		return errno == ENOENT ? 0 : error_set(err, -errno, "open %s", path);

	uint64_t changed_ns = timespec_to_ns(st.st_mtim);

	if (changed_ns == feed->changed_ns || clock_unix_ns() - changed_ns < SETTLING_NS)
		return 0;
	feed->changed_ns = changed_ns;
	if (find_newest(feed, err) < 0)
		return error_code(err);
	if (!feed->end_ns)
		return 0;
	/* Half a window less, so that the one before the span is not touched. */
	selection.since_ns = feed->end_ns - MIN(feed->end_ns, MAX(feed->span_ns, feed->window_ns) -
								      feed->window_ns / 2);
	selection.until_ns = feed->end_ns;
	strings_add(&selection.paths, feed->state_dir);
	if (load_dataset(&selection, &(struct load_options){}, &fresh, err) < 0)
		return err->code == -ENOENT ? 0 : error_code(err);
	waits_drop_idle(&fresh);
	dataset_fini(&feed->dataset);
	feed->dataset = fresh;
	fresh = (struct dataset){};
	return 1;
}

bool feed_is_stale(const struct feed *feed)
{
	return clock_unix_ns() > feed->end_ns + STALE_WINDOWS * feed->window_ns + STALE_MARGIN_NS;
}

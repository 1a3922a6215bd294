/* What `smolder top` shows, and what its keys do to that. */
#pragma once

#include "agent/top/feed.h"
#include "agent/top/tables.h"
#include "base/strings.h"
#include "store/digest.h"

/* All zeroes but the feed is the first screen. */
struct screen {
	struct feed *feed;
	enum digest_measure measure;
	bool shows_all_frames, is_paused;
	/* The way here: a service, which is NULL for all; then a function; then its callers. */
	struct strings path;
	/* The cursor keeps to its row as the ranks change. NULL is the first row. */
	char *cursor_name;
	struct top_table table, preview;
	size_t cursor;
};

/* Works the tables out again, as after a new window. */
void screen_update(struct screen *screen);
/* @source says where the samples come from, and @remark may be "". */
void screen_draw(const struct screen *screen, const char *source, const char *remark);
void screen_press(struct screen *screen, int key);
void cleanup_screen(struct screen *screen);

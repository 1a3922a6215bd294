#include "agent/top/screen.h"

#include <math.h>

#include "agent/top/terminal.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "report/units.h"

#define PAGE_ROWS 10
#define BAR_WIDTH 10
#define FIRST_TABLE_ROW 3
#define ALL_SERVICES "all services"

static const uint64_t spans_ns[] = { 10 * NS_PER_SEC, 60 * NS_PER_SEC, 300 * NS_PER_SEC };

static bool find_measure(const struct screen *screen, struct measure *measure)
{
	struct error ignored;

	if (dataset_find(&screen->feed->dataset, digest_measures[screen->measure].type, measure,
			 &ignored) < 0)
		return false;
	measure->view.mode = screen->shows_all_frames ? FRAMES_ALL : FRAMES_APP;
	return true;
}

/* Moves on, by at least @step, to a measure that the dataset has. */
static bool choose_measure(struct screen *screen, int step, struct measure *measure)
{
	for (int i = 0; i < NR_DIGEST_MEASURES; i++, step = 1) {
		screen->measure = (screen->measure + step) % NR_DIGEST_MEASURES;
		if (find_measure(screen, measure))
			return true;
	}
	return false;
}

static void update_preview(struct screen *screen)
{
	struct measure measure;

	cleanup_top_table(&screen->preview);
	if (!screen->path.len && screen->table.len && find_measure(screen, &measure))
		top_list_functions(measure, screen->table.items[screen->cursor].name,
				   &screen->preview);
}

void screen_update(struct screen *screen)
{
	const struct strings *path = &screen->path;
	struct measure measure;

	cleanup_top_table(&screen->table);
	screen->cursor = 0;
	if (!screen->feed->dataset.profiles.len || !choose_measure(screen, 0, &measure))
		return;
	if (path->len > 1)
		top_list_callers(measure, *path->items, path->items[path->len - 1], &screen->table);
	else if (path->len)
		top_list_functions(measure, *path->items, &screen->table);
	else
		top_list_services(measure, &screen->table);
	for (size_t i = screen->table.len; screen->cursor_name && i-- > 0;)
		if (strcmp(screen->table.items[i].name ?: "", screen->cursor_name) == 0)
			screen->cursor = i;
	update_preview(screen);
}

static void move_cursor(struct screen *screen, int by)
{
	if (!screen->table.len)
		return;
	screen->cursor =
		(size_t)MIN(MAX((long)screen->cursor + by, 0), (long)screen->table.len - 1);

	const char *name = screen->table.items[screen->cursor].name;

	free(screen->cursor_name);
	screen->cursor_name = name ? xstrdup(name) : NULL;
	update_preview(screen);
}

static void open_row(struct screen *screen)
{
	const char *name = screen->table.items[screen->cursor].name;

	vec_push(&screen->path, name ? xstrdup(name) : NULL);
	free(TAKE(screen->cursor_name));
}

static void next_span(struct feed *feed)
{
	size_t at = 0;

	while (at + 1 < ARRAY_SIZE(spans_ns) && spans_ns[at] < feed->span_ns)
		at++;
	feed->span_ns = spans_ns[(at + 1) % ARRAY_SIZE(spans_ns)];
	feed->changed_ns = 0;
}

void screen_press(struct screen *screen, int key)
{
	if (key >= TERMINAL_UP && key <= TERMINAL_PAGE_DOWN) {
		move_cursor(screen, (key == TERMINAL_UP || key == TERMINAL_PAGE_UP ? -1 : 1) *
					    (key >= TERMINAL_PAGE_UP ? PAGE_ROWS : 1));
		return;
	}
	if (key == TERMINAL_OPEN && screen->table.len) {
		open_row(screen);
	} else if (key == TERMINAL_BACK && screen->path.len) {
		free(screen->cursor_name);
		screen->cursor_name = screen->path.items[--screen->path.len];
	} else if (key == 't') {
		choose_measure(screen, 1, &(struct measure){});
	} else if (key == 'a') {
		screen->shows_all_frames = !screen->shows_all_frames;
	} else if (key == 'p' || key == ' ') {
		screen->is_paused = !screen->is_paused;
	} else if (key == 's') {
		next_span(screen->feed);
		screen->is_paused = false;
	}
	screen_update(screen);
}

static struct readable describe(const struct screen *screen, double value)
{
	const struct digest_measure_info *info = &digest_measures[screen->measure];

	if (screen->measure == DIGEST_IN_USE)
		return units_value(value, info->unit);
	return units_rate(value * NS_PER_SEC / (double)MAX(screen->feed->dataset.covered_ns, 1),
			  info->type, info->unit);
}

/* Draws from @row up to @end. @cursor is past the table if it has none. */
static void draw_table(const struct screen *screen, const struct top_table *table, size_t cursor,
		       const char *title, int row, int end)
{
	bool has_totals = table->len && table->items->total >= 0;
	size_t room = (size_t)MAX(end - row - 1, 1);
	size_t first = cursor < table->len && cursor >= room ? cursor - room + 1 : 0;

	terminal_put(row++, STYLE_BOLD, "%13s %6s %*s %6s  %s",
		     digest_measures[screen->measure].type, has_totals ? "self" : "share",
		     BAR_WIDTH, "", has_totals ? "total" : "", title);
	if (!table->len)
		terminal_put(row, STYLE_DIM, "%13s", "none");
	for (size_t i = first; i < table->len && row < end; i++) {
		const struct top_row *it = &table->items[i];
		double share = it->value / (table->whole ?: 1);
		char total[16] = "";

		if (has_totals)
			snprintf(total, sizeof(total), "%.1f%%",
				 100 * it->total / (table->whole ?: 1));
		terminal_put(row++, i == cursor ? STYLE_REVERSE : STYLE_PLAIN,
			     "%13s %5.1f%% %-*.*s %6s  %s%s", describe(screen, it->value).text,
			     100 * share, BAR_WIDTH, (int)lround(share * BAR_WIDTH), "||||||||||",
			     total, it->name ?: ALL_SERVICES, it->detail ?: "");
	}
}

static char *title_of(const struct strings *path)
{
	const char *service = *path->items ?: ALL_SERVICES;

	return path->len > 1 ?
		       xasprintf("callers of %s, in %s", path->items[path->len - 1], service) :
		       xasprintf("functions of %s", service);
}

static void draw_tables(const struct screen *screen, int end)
{
	if (screen->path.len) {
		AUTO(free) char *title = title_of(&screen->path);

		draw_table(screen, &screen->table, screen->cursor, title, FIRST_TABLE_ROW, end);
		return;
	}

	int middle = FIRST_TABLE_ROW + MIN((int)screen->table.len + 1, (end - FIRST_TABLE_ROW) / 2);
	AUTO(free)
	char *title = title_of(&(struct strings){ &screen->table.items[screen->cursor].name, 1 });

	draw_table(screen, &screen->table, screen->cursor, "service", FIRST_TABLE_ROW, middle);
	draw_table(screen, &screen->preview, SIZE_MAX, title, middle + 1, end);
}

void screen_draw(const struct screen *screen, const char *source, const char *remark)
{
	const struct feed *feed = screen->feed;
	struct terminal_size size = terminal_clear();

	terminal_put(0, STYLE_BOLD, "smolder top: %s", source);
	if (!screen->table.len && !screen->path.len) {
		terminal_put(1, STYLE_PLAIN, "Waiting for the first window...");
	} else {
		terminal_put(1, STYLE_PLAIN, "The %.0f s up to %s%s%s",
			     (double)feed->dataset.covered_ns / NS_PER_SEC,
			     units_time(feed->end_ns).text,
			     screen->measure == DIGEST_WAITS ? ", without idle waits" :
			     screen->shows_all_frames	     ? ", with all frames" :
							       "; libraries count towards callers",
			     screen->is_paused	 ? " [PAUSED]" :
			     feed_is_stale(feed) ? " [NO NEW WINDOWS]" :
						   "");
		draw_tables(screen, size.rows - 1);
	}
	terminal_put(2, STYLE_DIM, "%s", remark);
	terminal_put(size.rows - 1, STYLE_REVERSE,
		     "Enter %s  Esc back  t type  a all frames  s span  p pause  q quit",
		     screen->path.len ? "callers" : "open");
	terminal_show();
}

void cleanup_screen(struct screen *screen)
{
	cleanup_top_table(&screen->table);
	cleanup_top_table(&screen->preview);
	strings_fini(&screen->path);
	free(screen->cursor_name);
}

#include "agent/top/terminal.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "base/text.h"

#define ESCAPE 27
#define ESCAPE_DELAY_MS 25
#define MAX_LINE 1024

/* clang-format off */
#define CURSES_FUNCTIONS(X) \
	X(newterm) X(endwin) X(cbreak) X(noecho) X(keypad) X(curs_set) X(set_escdelay) X(wtimeout) \
	X(wgetch) X(werase) X(wmove) X(wattrset) X(waddnstr) X(wrefresh) X(getmaxx) X(getmaxy)
/* clang-format on */

static struct {
#define MEMBER(name) typeof(name) *(name);
	CURSES_FUNCTIONS(MEMBER)
	WINDOW **screen;
} curses;

int terminal_check(struct error *err)
{
	static const struct {
		const char *name;
		void **slot;
	} symbols[] = {
#define SYMBOL(name) { #name, (void **)&curses.name },
		CURSES_FUNCTIONS(SYMBOL){ "stdscr", (void **)&curses.screen },
	};

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return error_msg(
			err, -ENOTTY,
			"top needs a terminal; in a script, use smolder report --since 10s");

	void *library = dlopen("libncursesw.so.6", RTLD_NOW);

	for (size_t i = 0; library && i < ARRAY_SIZE(symbols); i++)
		if (!(*symbols[i].slot = dlsym(library, symbols[i].name)))
			library = NULL;
	if (!library)
		return error_msg(err, -ENOENT,
				 "top needs ncurses: %s; install the package libncursesw6",
				 dlerror());
	return 0;
}

int terminal_open(struct error *err)
{
	setlocale(LC_CTYPE, "");
	if (!curses.newterm(NULL, stdout, stdin))
		return error_msg(
			err, -ENOENT,
			"the terminal '%.80s' is not known here; set TERM=xterm, or install ncurses-term",
			getenv("TERM") ?: "");
	curses.cbreak();
	curses.noecho();
	curses.keypad(*curses.screen, true);
	curses.curs_set(0);
	curses.set_escdelay(ESCAPE_DELAY_MS);
	return 0;
}

void terminal_close(void)
{
	curses.endwin();
}

struct terminal_size terminal_clear(void)
{
	curses.werase(*curses.screen);
	return (struct terminal_size){ curses.getmaxy(*curses.screen),
				       curses.getmaxx(*curses.screen) };
}

void terminal_put(int row, enum terminal_style style, const char *fmt, ...)
{
	static const attr_t attributes[] = { [STYLE_PLAIN] = A_NORMAL,
					     [STYLE_BOLD] = A_BOLD,
					     [STYLE_DIM] = A_DIM,
					     [STYLE_REVERSE] = A_REVERSE };
	WINDOW *screen = *curses.screen;
	char line[MAX_LINE], escaped[4 * MAX_LINE];
	va_list args;

	va_start(args, fmt);
	vsnprintf(line, sizeof(line), fmt, args);
	va_end(args);
	if (curses.wmove(screen, row, 0) == ERR)
		return;
	curses.wattrset(screen, (int)attributes[style]);

	const char *at = text_escape(escaped, sizeof(escaped), line);

	for (int left = curses.getmaxx(screen); left > 0;) {
		size_t len = *at ? utf8_char_len(at, strlen(at)) : 0;
		wchar_t wide;
		int width = len && mbtowc(&wide, at, len) == (int)len ? wcwidth(wide) : -1;

		/* The locale may lack the character. */
		if (width < 0 || width > left)
			curses.waddnstr(screen, len ? "?" : " ", 1);
		else
			curses.waddnstr(screen, at, (int)len);
		left -= width < 0 ? 1 : width;
		at += len;
	}
}

void terminal_show(void)
{
	curses.wrefresh(*curses.screen);
}

int terminal_read_key(int timeout_ms)
{
	static const int keys[][2] = {
		{ KEY_UP, TERMINAL_UP },	 { 'k', TERMINAL_UP },
		{ KEY_DOWN, TERMINAL_DOWN },	 { 'j', TERMINAL_DOWN },
		{ KEY_PPAGE, TERMINAL_PAGE_UP }, { KEY_NPAGE, TERMINAL_PAGE_DOWN },
		{ '\n', TERMINAL_OPEN },	 { KEY_ENTER, TERMINAL_OPEN },
		{ KEY_RIGHT, TERMINAL_OPEN },	 { KEY_LEFT, TERMINAL_BACK },
		{ ESCAPE, TERMINAL_BACK },	 { KEY_BACKSPACE, TERMINAL_BACK },
	};

	curses.wtimeout(*curses.screen, timeout_ms);

	int key = curses.wgetch(*curses.screen);

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (key == keys[i][0])
			return keys[i][1];
	return key >= 0 && key < KEY_MIN ? key : TERMINAL_NO_KEY;
}

/*
 * The terminal, through ncursesw. The library is loaded only when this opens, so that the daemon
 * pays nothing for it. Any text may be drawn: control characters are shown as \xNN.
 */
#pragma once

#include "base/error.h"

enum terminal_style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_DIM,
	STYLE_REVERSE,
};

/* Other keys are their own characters. */
enum terminal_key {
	TERMINAL_NO_KEY = -1, /* the time ran out, or the window changed its size */
	TERMINAL_UP = 0x100,
	TERMINAL_DOWN,
	TERMINAL_PAGE_UP,
	TERMINAL_PAGE_DOWN,
	TERMINAL_OPEN, /* Enter, or the right arrow */
	TERMINAL_BACK, /* Escape, Backspace, or the left arrow */
};

struct terminal_size {
	int rows, columns;
};

/* Fails unless stdin and stdout are a terminal and the library is there. It draws nothing. */
MUST_CHECK int terminal_check(struct error *err);
MUST_CHECK int terminal_open(struct error *err);
void terminal_close(void);

/* Starts a new picture, which terminal_show() puts on the screen. */
struct terminal_size terminal_clear(void);
/* Fills the whole of @row, and cuts what does not fit. */
PRINTF_LIKE(3, 4) void terminal_put(int row, enum terminal_style style, const char *fmt, ...);
void terminal_show(void);
int terminal_read_key(int timeout_ms);

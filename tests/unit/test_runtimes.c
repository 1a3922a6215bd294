#include <stdio.h>

#include "runtimes/interpreted.h"
#include "runtimes/python/python.h"
#include "tests/unit/check.h"

static bool send(struct symbols *symbols, uint64_t id, struct symbol_piece piece, const void *data)
{
	piece.symbol = id;
	memcpy(piece.data, data, piece.len);
	return symbols_add(symbols, &piece, offsetof(struct symbol_piece, data) + piece.len);
}

TEST(symbols_join_pieces_once_and_make_utf8)
{
	const uint16_t wide[] = { 0x5185, 0xd800, 0 };
	const uint32_t wider[] = { 0x1f40d };
	struct symbols symbols = {};

	for (int cpu = 0; cpu < 2; cpu++) {
		send(&symbols, 1, (struct symbol_piece){ .width = 1, .len = 2 }, "m\xe9");
		send(&symbols, 1, (struct symbol_piece){ .width = 2, .at = 2, .len = 6 }, wide);
	}
	send(&symbols, 1, (struct symbol_piece){ .part = SYMBOL_FILE, .width = 4, .len = 4 },
	     wider);
	CHECK_STR(symbols_find(&symbols, 1)->name, "m\u00e9\u5185\ufffd\ufffd");
	CHECK_STR(symbols_find(&symbols, 1)->file, "\U0001f40d");
	symbols_fini(&symbols);
}

TEST(symbols_last_for_two_generations)
{
	static const char table[SYMBOL_PIECE_SIZE];
	struct symbol_piece piece = { .part = SYMBOL_LINES, .len = sizeof(table) };
	struct symbols symbols = {};
	uint64_t id = 1;

	for (int generation = 0; generation < 2; generation++) {
		while (!send(&symbols, id++, piece, table))
			CHECK(id < 2 * SYMBOLS_GENERATION_BYTES / sizeof(table));
		CHECK_EQ(symbols_find(&symbols, 1) != NULL, generation == 0);
		CHECK(symbols_find(&symbols, id - 1));
	}
	symbols_fini(&symbols);
}

TEST(traces_hold_only_so_many_symbols)
{
	struct symbol_piece piece = { .len = SYMBOL_PIECE_SIZE };
	size_t most = SYMBOLS_MAX_RETIRED_BYTES + 3 * SYMBOLS_GENERATION_BYTES;
	VEC(struct symbol *) held = {};
	struct symbols symbols = {};
	char name[SYMBOL_PIECE_SIZE];

	memset(name, 'a', sizeof(name));
	do {
		CHECK(held.len < most / sizeof(name));
		send(&symbols, held.len + 1, piece, name);

		struct symbol *symbol = symbols_hold(&symbols, held.len + 1);

		vec_push(&held, symbol);
	} while (held.items[held.len - 1]);
	CHECK_EQ(strlen(held.items[0]->name), sizeof(name));
	vec_for_each(symbol, &held)
		symbol_unref(*symbol);
	symbols_sweep(&symbols);

	struct symbol *again = symbols_hold(&symbols, held.len);

	CHECK(again);
	symbol_unref(again);
	vec_fini(&held);
	symbols_fini(&symbols);
}

static uint32_t line_at(uint32_t minor, const char *table, size_t len, int32_t position)
{
	struct symbol symbol = { .lines = { (uint8_t *)table, len },
				 .first_line = 10,
				 .format = minor };

	return python_line_at(&symbol, position);
}

TEST(python_lines_go_back_and_can_be_absent)
{
	CHECK_EQ(line_at(9, "\4\2\4\xff", 4, 4), 12);
	CHECK_EQ(line_at(9, "\4\2\4\xff", 4, 8), 11);
	CHECK_EQ(line_at(10, "\4\2\2\x80\2\xff", 6, 2), 0);
	CHECK_EQ(line_at(10, "\4\2\2\x80\2\xff", 6, 3), 11);
	/* 100 lines on, then no location, then one line back. */
	CHECK_EQ(line_at(11, "\xe8\x48\3\xf8\xe8\3", 6, 0), 110);
	CHECK_EQ(line_at(11, "\xe8\x48\3\xf8\xe8\3", 6, 2), 0);
	CHECK_EQ(line_at(11, "\xe8\x48\3\xf8\xe8\3", 6, 4), 109);
	CHECK_EQ(line_at(11, "\xe8\x48\3\xf8\xe8\3", 6, 6), 0);
	CHECK_EQ(line_at(11, "\xe8\x48", 2, 0), 0);
}

/* Weaves two calls, "a" and "b", with the native frames in @loops, of which "L" is the loop. */
static const char *woven(const char *loops, enum stack_end end)
{
	static struct runtime_stack stack;
	static struct woven_frame frames[MAX_WOVEN_FRAMES];
	static char text[16];
	uint16_t at[8];
	size_t nr_loops = 0;

	stack = (struct runtime_stack){ .walker = WALKER_PYTHON, .nr_entries = 4 };
	stack.entries[1].kind = stack.entries[3].kind = RUNTIME_ANCHOR;
	for (uint16_t i = 0; loops[i]; i++)
		if (loops[i] == 'L')
			at[nr_loops++] = i;
	interpreted_place_by_code(&stack, at, nr_loops, end == STACK_WHOLE);

	struct interpreted *calls = interpreted_new(&stack, &(struct symbols){});
	size_t len = interpreted_weave(calls, 0, strlen(loops), &end, frames);

	for (size_t i = 0; i < len; i++)
		text[i] = (char)(frames[i].kind == WOVEN_NATIVE ? loops[frames[i].nth] :
				 frames[i].kind == WOVEN_CALL	? "ab"[frames[i].nth] :
								  '?');
	snprintf(text + len, sizeof(text) - len, "%s", end == STACK_WHOLE ? "" : "!");
	interpreted_free(calls);
	return text;
}

TEST(calls_are_woven_in_only_where_their_place_is_certain)
{
	CHECK_STR(woven("..L.L.", STACK_WHOLE), "..a.b.");
	CHECK_STR(woven("L.L.L.", STACK_WHOLE), "L.a.b.");
	CHECK_STR(woven("..L.L.L.", STACK_WHOLE), "ab!");
	CHECK_STR(woven("..L...", STACK_WHOLE), "ab!");
	CHECK_STR(woven("..L.", STACK_STUCK), "..a.?b!");
	CHECK_STR(woven("L.L.", STACK_STUCK), "ab!");
}

TEST(runtimes_are_known_by_their_files)
{
	CHECK_STR(runtime_of_path("/usr/bin/python3.11 (deleted)")->name, "python");
	CHECK_STR(runtime_of_path("/usr/sbin/php-fpm8.2")->name, "php");
	CHECK_STR(runtime_of_path("/opt/jdk/lib/server/libjvm.so")->name, "jvm");
	CHECK(!runtime_of_path("/usr/bin/node_exporter"));
	CHECK(!runtime_of_path("/opt/python/bin/server"));
}

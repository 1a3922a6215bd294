/* Each input as a line table of each form, and as a name of each width. */
#include "runtimes/python/python.h"
#include "runtimes/symbols.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	struct symbol_piece piece = { .len = (uint16_t)MIN(size, SYMBOL_PIECE_SIZE) };
	struct symbols symbols = {};

	memcpy(piece.data, data, piece.len);
	for (piece.width = 0; piece.width <= 4; piece.width++) {
		piece.symbol = piece.width + 1;
		symbols_add(&symbols, &piece, offsetof(struct symbol_piece, data) + piece.len);
		fuzz_touch(symbols_find(&symbols, piece.symbol)->name);
	}
	symbols_fini(&symbols);
	for (uint32_t minor = 9; minor <= 11; minor++)
		python_line_at(
			&(struct symbol){ .lines = { (uint8_t *)data, size }, .format = minor },
			INT32_MAX);
}

void fuzz_seeds(void)
{
	fuzz_seed_text("\xe8\x48\3\xf8\xe8\3");
}

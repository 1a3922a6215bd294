#include "runtimes/symbols.h"

#include "base/alloc.h"
#include "base/memory.h"
#include "base/reader.h"
#include "base/text.h"

#define ALLOCATION_OVERHEAD 128 /* for a symbol's four blocks and its slot */

void symbol_unref(struct symbol *symbol)
{
	if (!symbol || --symbol->refs)
		return;
	free(symbol->name);
	free(symbol->file);
	free(symbol->scope);
	vec_fini(&symbol->lines);
	free(symbol);
}

void symbol_qualify(struct symbol *symbol, char *name)
{
	if (name) {
		free(symbol->name);
		symbol->name = name;
	}
	free(symbol->scope);
	symbol->scope = NULL;
	symbol->is_qualified = true;
}

static void drop_all(struct map *generation)
{
	map_for_each(slot, generation)
		symbol_unref(slot->ptr);
	map_fini(generation);
}

void symbols_fini(struct symbols *symbols)
{
	drop_all(&symbols->young);
	drop_all(&symbols->old);
	vec_for_each(symbol, &symbols->retired)
		symbol_unref(*symbol);
	vec_fini(&symbols->retired);
}

struct symbol *symbols_find(const struct symbols *symbols, uint64_t id)
{
	return map_get(&symbols->young, id) ?: map_get(&symbols->old, id);
}

struct symbol *symbols_hold(const struct symbols *symbols, uint64_t id)
{
	struct symbol *symbol = symbols_find(symbols, id);

	if (!symbol ||
	    (symbol->refs == 1 && symbols->retired_bytes > memory_share(SYMBOLS_MAX_RETIRED_BYTES,
									SHARE_RUNTIME_SYMBOLS)))
		return NULL;
	symbol->refs++;
	return symbol;
}

static void append_text(char **text, const struct symbol_piece *piece)
{
	struct reader r = reader_of(piece->data, piece->len);
	char buffer[3 * SYMBOL_PIECE_SIZE], *end = buffer;
	char *before = *text;

	if (!piece->width)
		end = mempcpy(buffer, piece->data, piece->len);
	while (piece->width && reader_left(&r) >= piece->width)
		end = utf8_put(end, reader_uint(&r, piece->width));
	*text = xasprintf("%s%.*s", before ?: "", (int)(end - buffer), buffer);
	free(before);
}

static size_t size_of(const struct symbol *symbol)
{
	return sizeof(*symbol) + ALLOCATION_OVERHEAD + strlen(symbol->name) + strlen(symbol->file) +
	       (symbol->scope ? strlen(symbol->scope) : 0) + symbol->lines.cap;
}

void symbols_sweep(struct symbols *symbols)
{
	size_t kept = 0;

	symbols->retired_bytes = 0;
	vec_for_each(symbol, &symbols->retired) {
		if ((*symbol)->refs == 1) {
			symbol_unref(*symbol);
			continue;
		}
		symbols->retired_bytes += size_of(*symbol);
		symbols->retired.items[kept++] = *symbol;
	}
	symbols->retired.len = kept;
}

static void begin_generation(struct symbols *symbols)
{
	map_for_each(slot, &symbols->old)
		vec_push(&symbols->retired, slot->ptr);
	map_fini(&symbols->old);
	symbols->old = symbols->young;
	symbols->young = (struct map){};
	symbols->young_bytes = 0;
	symbols_sweep(symbols);
}

static struct symbol *add_young(struct symbols *symbols, const struct symbol_piece *piece)
{
	struct symbol *symbol = xmalloc(sizeof(*symbol));

	*symbol = (struct symbol){ .id = piece->symbol,
				   .name = xstrdup(""),
				   .file = xstrdup(""),
				   .first_line = piece->first_line,
				   .format = piece->format,
				   .refs = 1 };
	map_put(&symbols->young, piece->symbol, symbol);
	symbols->young_bytes += size_of(symbol);
	return symbol;
}

bool symbols_add(struct symbols *symbols, const struct symbol_piece *piece, size_t size)
{
	size_t head = offsetof(struct symbol_piece, data);

	if (size < head || size != head + piece->len || piece->len > SYMBOL_PIECE_SIZE ||
	    piece->part >= NR_SYMBOL_PARTS || piece->width > 4)
		return false;

	struct symbol *symbol = symbols_find(symbols, piece->symbol) ?: add_young(symbols, piece);

	/* Several CPUs can send one symbol at once. */
	if (piece->len && piece->at == symbol->received[piece->part]) {
		size_t before = size_of(symbol);

		symbol->received[piece->part] += piece->len;
		if (piece->part == SYMBOL_LINES)
			vec_append(&symbol->lines, piece->data, piece->len);
		else if (piece->part == SYMBOL_SCOPE)
			append_text(&symbol->scope, piece);
		else
			append_text(piece->part == SYMBOL_NAME ? &symbol->name : &symbol->file,
				    piece);
		symbols->young_bytes += size_of(symbol) - before;
	}
	if (symbols->young_bytes < memory_share(SYMBOLS_GENERATION_BYTES, SHARE_RUNTIME_SYMBOLS))
		return false;
	begin_generation(symbols);
	return true;
}

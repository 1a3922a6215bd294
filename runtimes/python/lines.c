/* CPython's three forms of line table: see its Objects/lnotab_notes.txt and InternalDocs. */
#include "runtimes/python/python.h"

#include "runtimes/symbols.h"

#define CODE_UNIT 2
#define NO_LINE_310 (-128)

enum location_form {
	FORM_SAME_LINE = 10, /* the next two are for one line on and for two; lower ones for none */
	FORM_NO_COLUMNS = 13,
	FORM_LONG,
	FORM_NO_LOCATION,
};

/* Each pair says where the next line starts. */
static uint32_t line_in_39(struct reader r, uint32_t line, int64_t offset, bool is_whole)
{
	while (reader_left(&r) >= 2) {
		offset -= reader_u8(&r);
		if (offset < 0)
			return line;
		line += (uint32_t)(int8_t)reader_u8(&r);
	}
	return is_whole ? line : 0;
}

/* Each pair is a run of code and its line. */
static uint32_t line_in_310(struct reader r, uint32_t line, int64_t offset)
{
	while (reader_left(&r) >= 2) {
		offset -= reader_u8(&r);

		int8_t change = (int8_t)reader_u8(&r);

		line += change == NO_LINE_310 ? 0 : (uint32_t)change;
		if (offset < 0)
			return change == NO_LINE_310 ? 0 : line;
	}
	return 0;
}

/* Six bits to a byte, the lowest first. The lowest bit of all is the sign. */
static uint32_t read_change(struct reader *r)
{
	uint32_t value = 0;

	for (unsigned int shift = 0; shift < 32; shift += 6) {
		uint8_t byte = reader_u8(r);

		value |= (uint32_t)(byte & 63) << shift;
		if (!(byte & 64))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* An entry's first byte alone has the top bit set, so columns can be skipped unread. */
static uint32_t line_from_311(struct reader r, uint32_t line, int64_t offset)
{
	while (reader_left(&r)) {
		uint8_t first = reader_u8(&r);
		unsigned int form = first >> 3 & 15;

		if (!(first & 128))
			continue;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += read_change(&r);
		else if (form >= FORM_SAME_LINE && form != FORM_NO_LOCATION)
			line += form - FORM_SAME_LINE;
		offset -= (int64_t)((first & 7) + 1) * CODE_UNIT;
		if (offset < 0)
			return form == FORM_NO_LOCATION || r.failed ? 0 : line;
	}
	return 0;
}

uint32_t python_line_at(const struct symbol *symbol, int32_t position)
{
	const struct bytes *table = &symbol->lines;
	struct reader r = reader_of(table->items, table->len);

	/* It has yet to run an instruction. */
	if (position < 0)
		return symbol->first_line;
	/* A table that ends with a full piece may have been cut. */
	if (symbol->format == 9)
		return line_in_39(r, symbol->first_line, position,
				  !table->len || table->len % SYMBOL_PIECE_SIZE);
	if (symbol->format == 10)
		return line_in_310(r, symbol->first_line, (int64_t)position * CODE_UNIT);
	return line_from_311(r, symbol->first_line, position);
}

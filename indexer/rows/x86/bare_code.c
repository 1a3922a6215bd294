#include "indexer/rows/x86/bare_code.h"

#include "base/alloc.h"

#define MAX_BARE_BYTES (4u << 20)
#define MAX_DECODES (4u << 20)
#define DECODES_PER_BYTE 64
#define FUNCTION_ALIGN 16
/* In more code than this, looking between all the functions would read the whole file. */
#define MAX_CLOSELY_READ (4u << 20)

static int compare_code(const void *left, const void *right)
{
	const struct elf_code *a = left, *b = right;

	return COMPARE(a->file_off, b->file_off);
}

static size_t total_bytes(const struct bare_code *bare)
{
	const struct bare_span *last =
		bare->spans.len ? &bare->spans.items[bare->spans.len - 1] : NULL;

	return last ? last->first + last->code.size : 0;
}

static void add_span(struct bare_code *bare, const struct elf_code *text, struct row_gap gap)
{
	uint32_t start = MAX(gap.start, text->file_off);
	uint32_t end = MIN(gap.end, text->file_off + text->size);

	if (start >= end)
		return;

	struct elf_code code = { text->vaddr + (start - text->file_off), start, end - start };
	size_t total = total_bytes(bare);
	bool is_alignment = code.size < FUNCTION_ALIGN && end % FUNCTION_ALIGN == 0;

	if ((is_alignment && text->size > MAX_CLOSELY_READ) || code.size > bare->max_span)
		return;
	if (code.size > MAX_BARE_BYTES - total)
		return;
	if (bare->spans.len) {
		struct elf_code last = bare->spans.items[bare->spans.len - 1].code;

		if (code.vaddr < last.vaddr + last.size || start < last.file_off + last.size)
			return;
	}
	vec_push(&bare->spans, (struct bare_span){ code, total });
}

void bare_code_init(struct bare_code *bare, const struct elf_file *elf,
		    const struct row_table *table, uint32_t max_span)
{
	VEC(struct elf_code) texts = { 0 };
	struct row_gaps gaps = { 0 };
	size_t next = 0;

	*bare = (struct bare_code){ .elf = elf, .table = table, .max_span = max_span };
	/* An executable segment may hold constants too. */
	vec_for_each(section, &elf->sections) {
		struct elf_code code = elf_file_code(elf, section->sh_addr, section->sh_size);

		if ((section->sh_flags & SHF_EXECINSTR) && code.size)
			vec_push(&texts, code);
	}
	if (!texts.len)
		vec_append(&texts, elf->code.items, elf->code.len);
	vec_sort(&texts, compare_code);
	row_table_gaps(table, &gaps);
	vec_for_each(text, &texts) {
		for (; next < gaps.len; next++) {
			add_span(bare, text, gaps.items[next]);
			if (gaps.items[next].end > text->file_off + text->size)
				break;
		}
	}
	vec_fini(&gaps);
	vec_fini(&texts);
	bare->bytes = xcalloc(total_bytes(bare) + 1, sizeof(*bare->bytes));
	bare->decodes_left = MIN(MAX_DECODES, DECODES_PER_BYTE * total_bytes(bare));
}

void bare_code_fini(struct bare_code *bare)
{
	vec_fini(&bare->spans);
	free(bare->bytes);
	interner_fini(&bare->rules);
	map_fini(&bare->dead_ends);
}

/* From @vaddr to the end of its span, or with a size of 0. */
static struct bare_span rest_of_span(const struct bare_code *bare, uint64_t vaddr)
{
	for (size_t low = 0, high = bare->spans.len; low < high;) {
		size_t middle = low + (high - low) / 2;
		const struct bare_span *span = &bare->spans.items[middle];
		uint64_t skip = vaddr - span->code.vaddr;

		if (skip < span->code.size)
			return (struct bare_span){ { vaddr, span->code.file_off + (uint32_t)skip,
						     span->code.size - (uint32_t)skip },
						   span->first + skip };
		if (vaddr < span->code.vaddr)
			high = middle;
		else
			low = middle + 1;
	}
	return (struct bare_span){ 0 };
}

struct bare_byte *bare_code_at(const struct bare_code *bare, uint64_t vaddr)
{
	struct bare_span rest = rest_of_span(bare, vaddr);

	return rest.code.size ? &bare->bytes[rest.first] : NULL;
}

bool bare_code_decode(struct bare_code *bare, uint64_t vaddr, struct insn *insn)
{
	struct elf_code code = rest_of_span(bare, vaddr).code;

	if (!bare->decodes_left)
		return false;
	bare->decodes_left--;
	return insn_decode(elf_file_bytes(bare->elf, code.file_off, code.size), vaddr, insn);
}

uint64_t bare_code_skip_padding(struct bare_code *bare, uint64_t vaddr)
{
	for (struct insn insn; bare_code_decode(bare, vaddr, &insn) && insn.flow == FLOW_PADDING;)
		vaddr += insn.size;
	return vaddr;
}

bool bare_code_rule(const struct bare_code *bare, uint64_t vaddr, struct unwind_rule *rule)
{
	const struct bare_byte *byte = bare_code_at(bare, vaddr);

	if (!byte) {
		struct elf_code code = elf_file_code(bare->elf, vaddr, 1);

		return code.size && row_table_find(bare->table, code.file_off, rule);
	}
	if (byte->rule)
		memcpy(rule, interner_get(&bare->rules, byte->rule - 1u), sizeof(*rule));
	return byte->rule;
}

void bare_code_set_rule(struct bare_code *bare, uint64_t vaddr, uint64_t size,
			const struct unwind_rule *rule)
{
	struct bare_span rest = rest_of_span(bare, vaddr);

	if (interner_count(&bare->rules) >= UINT16_MAX)
		return;

	uint16_t id = (uint16_t)(interner_add(&bare->rules, rule, sizeof(*rule)) + 1);

	for (size_t i = 0; i < MIN(size, rest.code.size); i++) {
		if (!bare->bytes[rest.first + i].rule)
			bare->bytes[rest.first + i].rule = id;
	}
}

#include "indexer/rows/inference.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "indexer/rows/arm64/frame.h"

#define MAX_STEPS (1u << 20)

struct visit {
	uint32_t file_off;
	struct frame frame; /* ahead of the instruction */
};

struct inference {
	const struct elf_file *elf;
	const struct elf_symbols *symbols;
	const struct row_table *table;
	VEC(uint32_t) functions;
	VEC(struct visit) visits; /* of the functions that were kept, then of the one at hand */
	struct map by_offset;	  /* to a visit's number plus one, unless that was dropped */
	uint32_t steps;
};

static bool is_bare(const struct inference *in, uint64_t file_off)
{
	struct unwind_rule rule;

	vec_for_each(code, &in->elf->code)
		if (file_off - code->file_off < code->size)
			return file_off % A64_SIZE == 0 &&
			       !row_table_find(in->table, (uint32_t)file_off, &rule);
	return false;
}

/* False if another path came here with another frame. */
static bool reach(struct inference *in, uint64_t file_off, struct frame frame)
{
	uint64_t seen = map_get_num(&in->by_offset, file_off);

	if (seen && seen <= in->visits.len && in->visits.items[seen - 1].file_off == file_off)
		return memcmp(&in->visits.items[seen - 1].frame, &frame, sizeof(frame)) == 0;
	if (is_bare(in, file_off)) {
		vec_push(&in->visits, (struct visit){ (uint32_t)file_off, frame });
		map_put_num(&in->by_offset, file_off, in->visits.len);
	}
	return true;
}

/* False if the instruction shows that we have misread the function. */
static bool follow(struct inference *in, struct visit at)
{
	uint32_t insn = a64_at(elf_file_bytes(in->elf, at.file_off, A64_SIZE), 0);
	uint64_t next = (uint64_t)at.file_off + A64_SIZE, target = a64_target(insn, at.file_off);
	enum a64_flow flow = a64_flow(insn);

	frame_apply(&at.frame, insn);
	if (flow == A64_RETURN)
		return insn >> 5 != A64_RET >> 5 || (!at.frame.sp && !at.frame.saved_ra);
	if (flow == A64_TRAP || flow == A64_JUMP_INDIRECT)
		return true;
	if (flow == A64_CALL && is_bare(in, target))
		vec_push(&in->functions, (uint32_t)target);
	if ((flow == A64_JUMP || flow == A64_BRANCH) && !reach(in, target, at.frame))
		return false;
	/* A call with another function straight after it does not return. */
	if (flow == A64_JUMP || (a64_is_call(insn) && elf_symbols_at(in->symbols, (uint32_t)next)))
		return true;
	return reach(in, next, at.frame);
}

static void try_function(struct inference *in, uint32_t file_off)
{
	size_t first = in->visits.len;
	bool sound = reach(in, file_off, (struct frame){ 0 });

	for (size_t i = first; sound && i < in->visits.len; i++)
		sound = in->steps++ < MAX_STEPS && follow(in, in->visits.items[i]);
	if (!sound)
		in->visits.len = first;
}

static void find_functions(struct inference *in)
{
	static const int64_t tags[] = { DT_INIT, DT_FINI };

	/* A function's cold part begins inside its frame. */
	vec_for_each(symbol, &in->symbols->all)
		if (symbol->findable && !memmem(symbol->name, symbol->name_len, ".cold", 5))
			vec_push(&in->functions, symbol->file_off);
	for (size_t i = 0; i < ARRAY_SIZE(tags); i++) {
		uint64_t vaddr = elf_file_dynamic(in->elf, tags[i]);

		if (vaddr)
			vec_push(&in->functions, elf_file_code(in->elf, vaddr, A64_SIZE).file_off);
	}
}

static int compare_visits(const void *left, const void *right)
{
	const struct visit *a = left, *b = right;

	return COMPARE(a->file_off, b->file_off);
}

/* Functions are followed one by one, so a long stretch costs no more than its functions do. */
void inference_add_rows(const struct elf_file *elf, const struct elf_symbols *symbols,
			uint32_t max_span, struct row_table *table)
{
	static const struct unwind_rule unread = { .kind = UNWIND_NO_TABLE,
						   .ra_saved = SAVED_IN_REG };
	struct inference in = { .elf = elf, .symbols = symbols, .table = table };
	uint32_t end = 0;

	find_functions(&in);
	for (size_t i = 0; i < in.functions.len && in.steps < MAX_STEPS; i++)
		try_function(&in, in.functions.items[i]);
	vec_sort(&in.visits, compare_visits);
	vec_for_each(visit, &in.visits) {
		struct unwind_rule rule = frame_rule(&visit->frame);

		row_table_add(table, LAYER_INFERRED, end, visit->file_off - end, &unread);
		row_table_add(table, LAYER_INFERRED, visit->file_off, A64_SIZE, &rule);
		end = visit->file_off + A64_SIZE;
	}
	row_table_add(table, LAYER_INFERRED, end, UINT32_MAX - end, &unread);
	vec_fini(&in.functions);
	vec_fini(&in.visits);
	map_fini(&in.by_offset);
}

#include "runtimes/v8/maglev.h"

/* The table of safepoints follows the instructions. */
#define SAFEPOINTS_LENGTH 4
#define SAFEPOINTS_SIZES 8
#define SAFEPOINTS_FIRST 16
#define MAX_SAFEPOINTS 65536

/* Indexes in the deoptimization data. */
#define DEOPT_RECIPES 0
#define DEOPT_ENTRIES_AFTER_INLINING 4
#define DEOPT_ENTRY_SIZE 3
#define DEOPT_ENTRY_RECIPE 1

#define NR_CALL_OPCODES 2 /* the first ones, which start an interpreted frame */
#define MAX_OPERANDS 8
#define MAX_STEPS 16384

/*
 * An entry is an offset, the deoptimization's index plus one, its exit, and what the collector
 * needs.
 */
static uint32_t find_deopt_index(const struct v8_heap *heap, const struct v8_code *code)
{
	struct target_reader *r = heap->r;
	uint64_t table =
		code->start + target_u32(r, code->object - 1 + heap->constants[V8_CODE_SIZE]);
	uint32_t count = MIN(target_u32(r, table + SAFEPOINTS_LENGTH), MAX_SAFEPOINTS);
	uint32_t sizes = target_u32(r, table + SAFEPOINTS_SIZES);
	size_t pc_size = sizes >> 4 & 7, index_size = sizes >> 7 & 7;
	uint64_t at = table + SAFEPOINTS_FIRST;

	for (uint32_t i = 0; sizes & 1 && i < count && !r->failed; i++) {
		/* A frame that awaits deoptimization returns to the exit. */
		if (target_uint(r, at, pc_size) == code->offset + 1 ||
		    target_uint(r, at + pc_size + index_size, pc_size) == code->offset + 2)
			return (uint32_t)target_uint(r, at + pc_size, index_size) - 1;
		at += 2 * pc_size + index_size + 1 + (sizes >> 1 & 7);
	}
	return UINT32_MAX;
}

struct step {
	uint8_t opcode;
	uint32_t operands[MAX_OPERANDS];
};

static struct step take_step(const struct v8 *v8, struct v8_table *table)
{
	struct step step = { target_u8(table->r, table->at++) };
	uint32_t count = step.opcode < v8->file.nr_recipe_opcodes ?
				 target_u32(table->r, v8->operand_counts + 4ULL * step.opcode) :
				 0;

	for (size_t i = 0; i < MIN(count, MAX_OPERANDS); i++)
		step.operands[i] = (uint32_t)v8_table_number(table);
	return step;
}

/*
 * A recipe starts with how far back its model is, and its number of frames. The last opcode, and
 * any byte above it, stands for a run of steps that are the same as the model's.
 */
size_t maglev_calls(const struct v8 *v8, const struct v8_heap *heap, const struct v8_code *code,
		    struct maglev_call out[MAGLEV_MAX_CALLS])
{
	uint32_t index = v8->operand_counts ? find_deopt_index(heap, code) : UINT32_MAX;

	if (index == UINT32_MAX)
		return 0;

	uint64_t data = v8_field(heap, code->object, v8->config.code_bytecode);
	uint64_t entry = heap->constants[V8_DEOPT_INLINING] + DEOPT_ENTRIES_AFTER_INLINING +
			 (uint64_t)index * DEOPT_ENTRY_SIZE;
	struct v8_table own = v8_table_of(heap, v8_element(heap, data, DEOPT_RECIPES)), model = own;
	uint32_t same_opcode = v8->file.nr_recipe_opcodes - 1, nr_same = 0;
	size_t count = 0;

	own.at += (uint32_t)V8_SMALL_INTEGER(v8_element(heap, data, entry + DEOPT_ENTRY_RECIPE));
	model.at = own.at;

	struct step first = take_step(v8, &own);
	uint32_t nr_calls =
		first.operands[2] / 2; /* signed operands have their sign in the lowest bit */

	model.at -= first.operands[0];
	take_step(v8, &model);
	for (int i = 0; i < MAX_STEPS && count < MIN(nr_calls, MAGLEV_MAX_CALLS) &&
			(nr_same || v8_table_has_more(&own));
	     i++) {
		struct step models = v8_table_has_more(&model) ? take_step(v8, &model) : first;
		struct step step = nr_same ? models : take_step(v8, &own);

		if (!nr_same && step.opcode >= same_opcode) {
			nr_same = step.opcode == same_opcode ? step.operands[0] :
							       step.opcode - same_opcode - 1;
			step = models;
		}
		nr_same -= nr_same > 0;
		if (step.opcode < NR_CALL_OPCODES)
			out[count++] =
				(struct maglev_call){ step.operands[1] / 2,
						      step.operands[0] & 1 ? V8_NO_POSITION :
									     step.operands[0] / 2 };
	}
	return count == nr_calls ? count : 0;
}

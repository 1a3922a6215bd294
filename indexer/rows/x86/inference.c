#include "indexer/rows/inference.h"

#include "base/cleanup.h"
#include "indexer/rows/x86/flow.h"

/* A callee never returns if at least one in this many of its calls ends a function. */
#define DEAD_END_RATIO 4
#define MAX_PROLOGUE_INSNS 4
#define RELEASE_EVERY (4u << 20)

struct call_site {
	uint64_t target, landing;
};

/* The states that the next unexplained code may be in, if it is not a function of its own. */
enum hint {
	HINT_PREVIOUS, /* assembly runs on past the end of its table */
	HINT_SWITCH,   /* a case of the latest indirect jump */
	HINT_CALL,     /* a landing pad of the latest call */
	NR_HINTS,
};

static void mark(struct bare_code *bare, uint64_t vaddr, enum bare_mark what)
{
	struct bare_byte *byte = bare_code_at(bare, vaddr);

	if (byte)
		byte->marks |= what;
}

static void mark_symbols(struct bare_code *bare, const struct elf_symbols *symbols)
{
	const struct bare_span *span = bare->spans.items, *end = span + bare->spans.len;

	for (size_t i = 0; i < symbols->nr_sorted; i++) {
		const struct elf_symbol *symbol = &symbols->all.items[i];

		while (span < end && span->code.file_off + span->code.size <= symbol->file_off)
			span++;
		/* The cold part of a function has a symbol, but is entered with a frame. */
		if (span < end && symbol->file_off >= span->code.file_off && symbol->findable &&
		    !memmem(symbol->name, symbol->name_len, ".cold", strlen(".cold")))
			mark(bare, span->code.vaddr + (symbol->file_off - span->code.file_off),
			     BARE_FUNCTION);
	}
	mark(bare, elf_file_dynamic(bare->elf, DT_INIT), BARE_FUNCTION);
	mark(bare, elf_file_dynamic(bare->elf, DT_FINI), BARE_FUNCTION);
}

static void find_dead_ends(struct bare_code *bare, const struct call_site *sites, size_t count)
{
	AUTO(map) struct map calls = { 0 };
	AUTO(map) struct map last_calls = { 0 };

	for (const struct call_site *site = sites; count--; site++) {
		const struct bare_byte *landing = bare_code_at(bare, site->landing);

		map_put_num(&calls, site->target, map_get_num(&calls, site->target) + 1);
		if (landing && (landing->marks & BARE_FUNCTION))
			map_put_num(&last_calls, site->target,
				    map_get_num(&last_calls, site->target) + 1);
	}
	map_for_each(it, &last_calls) {
		if (it->num * DEAD_END_RATIO >= map_get_num(&calls, it->key))
			map_put_num(&bare->dead_ends, it->key, true);
	}
}

/* Keeps the pages that have been read from piling up in a large file. */
static void release_behind(const struct bare_code *bare, const struct bare_span *span)
{
	if (span != bare->spans.items &&
	    span->code.file_off / RELEASE_EVERY != span[-1].code.file_off / RELEASE_EVERY)
		elf_file_release(bare->elf);
}

/* Reads the code straight through, for the addresses that it refers to. */
static void mark_targets(struct bare_code *bare)
{
	VEC(struct call_site) sites = { 0 };

	vec_for_each(span, &bare->spans) {
		release_behind(bare, span);
		for (uint64_t at = span->code.vaddr; at < span->code.vaddr + span->code.size;) {
			struct insn insn;

			if (!bare_code_decode(bare, at, &insn))
				insn = (struct insn){ .size = 1 };
			at += insn.size;
			if (!insn.target)
				continue;
			if (insn.flow == FLOW_NEXT) {
				mark(bare, insn.target, BARE_TAKEN);
			} else if (insn.flow != FLOW_CALL) {
				mark(bare, insn.target, BARE_JUMPED_TO);
			} else {
				mark(bare, insn.target, BARE_FUNCTION);
				vec_push(&sites,
					 (struct call_site){ insn.target,
							     bare_code_skip_padding(bare, at) });
			}
		}
	}
	find_dead_ends(bare, sites.items, sites.len);
	vec_fini(&sites);
}

static void follow_functions(struct bare_code *bare, const struct bare_span *span)
{
	const struct frame_state entry = frame_state_at_entry();

	for (uint32_t i = 0; i < span->code.size; i++) {
		struct bare_byte byte = bare->bytes[span->first + i];

		if ((byte.marks & BARE_FUNCTION) && !byte.rule)
			flow_follow(bare, span->code.vaddr + i, &entry, FLOW_CERTAIN);
	}
}

static void guess_at(struct bare_code *bare, uint64_t vaddr, const uint64_t hints[NR_HINTS])
{
	struct frame_state state = frame_state_at_entry();

	if (flow_follow(bare, vaddr, &state, FLOW_GUESSED))
		return;
	for (int i = 0; i < NR_HINTS; i++) {
		struct unwind_rule rule;

		if (bare_code_rule(bare, hints[i], &rule) && frame_state_from_rule(&rule, &state) &&
		    frame_state_depth(&state) != ENTRY_DEPTH &&
		    flow_follow(bare, vaddr, &state, FLOW_GUESSED))
			return;
	}
}

/* What no known function leads to: those called through pointers, switch cases, landing pads. */
static void guess_at_the_rest(struct bare_code *bare, const struct bare_span *span)
{
	uint64_t hints[NR_HINTS] = { 0 };
	bool may_start = true;

	for (uint64_t at = span->code.vaddr; at < span->code.vaddr + span->code.size;) {
		const struct bare_byte *byte = &bare->bytes[span->first + (at - span->code.vaddr)];
		struct insn insn;

		if (!bare_code_decode(bare, at, &insn))
			insn = (struct insn){ .flow = FLOW_TRAP, .size = 1 };
		hints[HINT_PREVIOUS] = at - 1;
		if (!byte->rule && insn.flow != FLOW_PADDING && insn.flow != FLOW_TRAP &&
		    (may_start || (byte->marks & BARE_TAKEN)))
			guess_at(bare, at, hints);
		if (byte->rule && insn.flow == FLOW_CALL)
			hints[HINT_CALL] = at;
		if (byte->rule && insn.flow == FLOW_JUMP && !insn.target)
			hints[HINT_SWITCH] = at;
		if (insn.flow != FLOW_PADDING)
			may_start =
				byte->rule || (insn.flow != FLOW_NEXT && insn.flow != FLOW_BRANCH);
		at += insn.size;
	}
}

/* Whether the function's first instructions set up a frame pointer. If so, gives them rules. */
static bool follow_prologue(struct bare_code *bare, uint64_t vaddr)
{
	struct frame_state state = frame_state_at_entry();
	struct unwind_rule rules[MAX_PROLOGUE_INSNS];
	struct insn insns[MAX_PROLOGUE_INSNS];
	uint64_t at = vaddr;

	for (int i = 0; i < MAX_PROLOGUE_INSNS; at += insns[i++].size) {
		rules[i] = frame_state_rule(&state);
		if (!bare_code_decode(bare, at, &insns[i]) || insns[i].flow != FLOW_NEXT ||
		    !frame_state_apply(&state, &insns[i]))
			return false;
		if (frame_state_rule(&state).cfa_reg != ARCH_REG_FP)
			continue;
		for (int k = 0; k <= i; vaddr += insns[k++].size)
			bare_code_set_rule(bare, vaddr, insns[k].size, &rules[k]);
		return true;
	}
	return false;
}

/* Where nothing was inferred, a walk follows the frame pointer or, with @stop, ends. */
static void add_rows(struct bare_code *bare, const struct bare_span *span, bool stop,
		     struct row_table *table)
{
	const struct bare_byte *bytes = &bare->bytes[span->first];
	bool has_frame_pointer = false;

	for (uint32_t start = 0, end; start < span->code.size; start = end) {
		struct unwind_rule rule = { .kind = UNWIND_UNSUPPORTED };

		if (bytes[start].marks & BARE_FUNCTION)
			has_frame_pointer = !bytes[start].rule &&
					    follow_prologue(bare, span->code.vaddr + start);
		for (end = start + 1; end < span->code.size; end++) {
			if (bytes[end].rule != bytes[start].rule ||
			    (bytes[end].marks & BARE_FUNCTION))
				break;
		}
		if (bare_code_rule(bare, span->code.vaddr + start, &rule) ||
		    (stop && !has_frame_pointer))
			row_table_add(table, LAYER_INFERRED, span->code.file_off + start,
				      end - start, &rule);
	}
}

void inference_add_rows(const struct elf_file *elf, const struct elf_symbols *symbols,
			uint32_t max_span, struct row_table *table)
{
	AUTO(bare_code) struct bare_code bare = { 0 };
	bool has_tables = table->layers[LAYER_EH_FRAME].len || table->layers[LAYER_DEBUG_FRAME].len;

	/* Go switches stacks in ways that its instructions do not show. */
	if (elf_file_section(elf, ".note.go.buildid") && !table->layers[LAYER_GO].len)
		return;
	bare_code_init(&bare, elf, table, max_span);
	if (!bare.spans.len)
		return;
	mark_symbols(&bare, symbols);
	mark_targets(&bare);
	vec_for_each(span, &bare.spans) {
		release_behind(&bare, span);
		follow_functions(&bare, span);
	}
	vec_for_each(span, &bare.spans) {
		release_behind(&bare, span);
		guess_at_the_rest(&bare, span);
	}

	/* Code that there was no time for has not shown that it lacks frame pointers. */
	bool stop = has_tables && bare.decodes_left;

	vec_for_each(span, &bare.spans)
		add_rows(&bare, span, stop, table);
}

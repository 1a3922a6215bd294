#include "indexer/rows/x86/flow.h"

#include <assert.h>

#define MAX_NODES 65536
#define MAX_CUTS 32
#define CALL_ALIGN 16
#define NO_NODE UINT32_MAX

struct node {
	uint64_t vaddr;
	struct insn insn;
	struct frame_state state; /* before it runs */
	uint32_t last_call;	  /* the latest call on the first path that came here */
};

struct flow {
	struct bare_code *bare;
	uint64_t start;
	enum flow_trust trust;
	VEC(struct node) nodes;
	struct map node_at; /* from an address to its node's number plus one */
	/* A call may not return, so what follows it waits until the surer paths are done. */
	VEC(uint32_t) ready, calls;
	bool confirmed, made_call, made_misaligned_call;
	uint32_t culprit; /* after a contradiction: the call that probably never returns */
};

/* Compilers put other blocks, or the next function, after a call that never returns. */
static bool may_be_last(struct flow *flow, const struct node *call)
{
	uint64_t next = call->vaddr + call->insn.size;
	const struct bare_byte *byte = bare_code_at(flow->bare, next);

	return !byte || (byte->marks & BARE_JUMPED_TO) ||
	       bare_code_skip_padding(flow->bare, next) != next;
}

static uint32_t latest_doubtful_call(struct flow *flow, uint32_t call)
{
	while (call != NO_NODE && !may_be_last(flow, &flow->nodes.items[call]))
		call = flow->nodes.items[call].last_call;
	return call;
}

/*
 * A path leaves with @excess bytes still on the stack. If it ran on into the next function, they
 * are the frame of the one that made the call.
 */
static bool blame_excess(struct flow *flow, uint32_t last_call, int64_t excess)
{
	uint32_t call = last_call;

	while (call != NO_NODE &&
	       frame_state_depth(&flow->nodes.items[call].state) != ENTRY_DEPTH + excess)
		call = flow->nodes.items[call].last_call;
	flow->culprit = call != NO_NODE ? call : latest_doubtful_call(flow, last_call);
	return false;
}

static bool falls_into(struct flow *flow, uint32_t call, uint64_t vaddr)
{
	if (call == NO_NODE)
		return false;

	const struct node *node = &flow->nodes.items[call];

	return bare_code_skip_padding(flow->bare, node->vaddr + node->insn.size) ==
	       bare_code_skip_padding(flow->bare, vaddr);
}

static bool blame_either(struct flow *flow, const struct node *met, uint32_t last_call)
{
	if (falls_into(flow, last_call, met->vaddr))
		flow->culprit = last_call;
	else if (falls_into(flow, met->last_call, met->vaddr))
		flow->culprit = met->last_call;
	else
		flow->culprit = latest_doubtful_call(flow, last_call);
	if (flow->culprit == NO_NODE)
		flow->culprit = latest_doubtful_call(flow, met->last_call);
	return false;
}

/* A path ends at a place whose state is not in doubt. */
static bool arrive(struct flow *flow, const struct frame_state *state,
		   const struct frame_state *expected, uint32_t last_call)
{
	unsigned int base = (unsigned int)__builtin_ctz(expected->known);

	if (state->is_root || !state->known)
		return true;
	if (!frame_state_knows(state, base))
		return base == ARCH_REG_SP || blame_excess(flow, last_call, 0);
	if (state->depth[base] != expected->depth[base])
		return blame_excess(flow, last_call,
				    (int64_t)state->depth[base] - expected->depth[base]);
	flow->confirmed = true;
	return true;
}

static bool revisit(struct flow *flow, uint32_t number, const struct frame_state *state,
		    uint32_t last_call)
{
	struct node *node = &flow->nodes.items[number];

	assert(flow->nodes.items);
	if (frame_state_conflicts(&node->state, state))
		return blame_either(flow, node, last_call);
	if (frame_state_merge(&node->state, state))
		vec_push(&flow->ready, number);
	return true;
}

/* Takes a path on to @vaddr. Like all that follow, returns false at a contradiction. */
static bool go_to(struct flow *flow, uint64_t vaddr, const struct frame_state *state,
		  uint32_t last_call)
{
	const struct bare_byte *byte = bare_code_at(flow->bare, vaddr);
	struct frame_state expected = frame_state_at_entry();
	struct node node = { .vaddr = vaddr, .state = *state, .last_call = last_call };
	struct unwind_rule rule;

	if (bare_code_rule(flow->bare, vaddr, &rule))
		return !frame_state_from_rule(&rule, &expected) ||
		       arrive(flow, state, &expected, last_call);
	if (!byte)
		return elf_file_code(flow->bare->elf, vaddr, 1).size;
	if ((byte->marks & BARE_FUNCTION) && vaddr != flow->start)
		return arrive(flow, state, &expected, last_call);

	uint64_t seen = map_get_num(&flow->node_at, vaddr);

	if (seen)
		return revisit(flow, (uint32_t)seen - 1, state, last_call);
	if (flow->nodes.len == MAX_NODES || !bare_code_decode(flow->bare, vaddr, &node.insn))
		return false;
	vec_push(&flow->ready, (uint32_t)flow->nodes.len);
	vec_push(&flow->nodes, node);
	map_put_num(&flow->node_at, vaddr, flow->nodes.len);
	return true;
}

static bool run_node(struct flow *flow, uint32_t number)
{
	struct node node = flow->nodes.items[number];
	const struct frame_state entry = frame_state_at_entry();
	uint64_t next = node.vaddr + node.insn.size;

	switch (node.insn.flow) {
	case FLOW_CALL:
		flow->made_call = true;
		flow->made_misaligned_call |= frame_state_depth(&node.state) % CALL_ALIGN != 0;
		vec_push(&flow->calls, number);
		return true;
	case FLOW_RETURN:
		return arrive(flow, &node.state, &entry, node.last_call);
	case FLOW_TRAP:
		return true;
	case FLOW_JUMP:
		return !node.insn.target ||
		       go_to(flow, node.insn.target, &node.state, node.last_call);
	case FLOW_BRANCH:
		return go_to(flow, node.insn.target, &node.state, node.last_call) &&
		       go_to(flow, next, &node.state, node.last_call);
	default:
		/* Assembly may move its return address. From a guess, it shows a wrong guess. */
		if (!frame_state_apply(&node.state, &node.insn) && flow->trust == FLOW_GUESSED)
			return false;
		return go_to(flow, next, &node.state, node.last_call);
	}
}

static bool return_from_call(struct flow *flow, uint32_t number)
{
	struct node node = flow->nodes.items[number];
	uint64_t next = node.vaddr + node.insn.size;
	const struct bare_byte *landing =
		bare_code_at(flow->bare, bare_code_skip_padding(flow->bare, next));

	if (!landing || (landing->marks & (BARE_FUNCTION | BARE_TAKEN)) ||
	    (bare_code_at(flow->bare, node.vaddr)->marks & BARE_CUT) ||
	    map_get_num(&flow->bare->dead_ends, node.insn.target))
		return true;
	frame_state_apply(&node.state, &node.insn);
	return go_to(flow, next, &node.state, number);
}

static bool explore(struct flow *flow, const struct frame_state *state)
{
	bool sound = go_to(flow, flow->start, state, NO_NODE);

	for (size_t calls_done = 0; sound;) {
		if (flow->ready.len)
			sound = run_node(flow, flow->ready.items[--flow->ready.len]);
		else if (calls_done < flow->calls.len)
			sound = return_from_call(flow, flow->calls.items[calls_done++]);
		else
			break;
		/* A second visit decodes nothing, but takes time too. */
		sound &= flow->bare->decodes_left > 0;
		flow->bare->decodes_left -= flow->bare->decodes_left > 0;
	}
	return sound;
}

/*
 * A function that never returns has no exit to confirm it. But begun in mid-function, where the
 * stack is already aligned, its calls would seem to be misaligned.
 */
static bool is_confirmed(const struct flow *flow, const struct frame_state *state)
{
	return flow->trust == FLOW_CERTAIN || flow->confirmed ||
	       (frame_state_depth(state) == ENTRY_DEPTH && flow->made_call &&
		!flow->made_misaligned_call);
}

bool flow_follow(struct bare_code *bare, uint64_t vaddr, const struct frame_state *state,
		 enum flow_trust trust)
{
	VEC(struct bare_byte *) cuts = { 0 };
	bool accepted = false;

	for (bool again = true; again;) {
		struct flow flow = { bare, vaddr, trust, .culprit = NO_NODE };

		accepted = explore(&flow, state) && is_confirmed(&flow, state);
		for (size_t i = 0; accepted && i < flow.nodes.len; i++) {
			const struct node *node = &flow.nodes.items[i];
			struct frame_state during = node->state;

			/* A call's rule is used while the callee runs, and changes registers. */
			if (node->insn.flow == FLOW_CALL)
				frame_state_apply(&during, &node->insn);

			struct unwind_rule rule = frame_state_rule(&during);

			bare_code_set_rule(bare, node->vaddr, node->insn.size, &rule);
		}
		again = flow.culprit != NO_NODE && cuts.len < MAX_CUTS;
		if (again) {
			struct bare_byte *call =
				bare_code_at(bare, flow.nodes.items[flow.culprit].vaddr);

			call->marks |= BARE_CUT;
			vec_push(&cuts, call);
		}
		vec_fini(&flow.nodes);
		vec_fini(&flow.ready);
		vec_fini(&flow.calls);
		map_fini(&flow.node_at);
	}
	vec_for_each(call, &cuts)
		(*call)->marks &= (uint8_t)~BARE_CUT;
	vec_fini(&cuts);
	return accepted;
}

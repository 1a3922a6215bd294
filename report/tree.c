#include "report/tree.h"

#include <math.h>

#include "base/alloc.h"

/* A stack, and its frame at the depth being divided. */
struct member {
	uint32_t frame, stack;
};

/* The members that pass through one node. */
struct branch {
	size_t first, count;
	struct tree_node node;
	const char *name;
};

struct branches {
	struct branch *items;
	size_t len, cap;
};

double tree_weight(const struct amounts *amounts)
{
	return fabs(amounts->value[BEFORE]) + fabs(amounts->value[AFTER]);
}

static void add_stack(struct tree_node *node, const struct amounts *amounts)
{
	amounts_add(&node->total, amounts);
	node->weight += tree_weight(amounts);
}

static int compare_members(const void *a, const void *b)
{
	return COMPARE(((const struct member *)a)->frame, ((const struct member *)b)->frame);
}

static int lightest_first(const void *a, const void *b)
{
	const struct branch *x = a, *y = b;

	return COMPARE(x->node.weight, y->node.weight) ?: strcmp(y->name, x->name);
}

static void sort_by_frame(const struct stacks *stacks, struct member *members, size_t count,
			  uint32_t depth)
{
	bool differ = false;

	for (size_t i = 0; i < count; i++) {
		struct stack_view stack = stacks_get(stacks, members[i].stack);

		members[i].frame = depth < stack.len ? stack.frames[depth] : TREE_ROOT;
		differ |= members[i].frame != members[0].frame;
	}
	if (differ)
		qsort(members, count, sizeof(*members), compare_members);
}

/* Sets the self value of @parent, and pushes its children with the heaviest on top. */
static void divide(const struct stacks *stacks, struct member *members, struct branch *parent,
		   double least, struct branches *todo)
{
	size_t before = todo->len, end = parent->first + parent->count;

	sort_by_frame(stacks, members + parent->first, parent->count, parent->node.depth);
	for (size_t at = parent->first; at < end;) {
		struct branch child = { at, .node = { members[at].frame, parent->node.depth + 1 } };

		for (; at < end && members[at].frame == child.node.frame; at++, child.count++)
			add_stack(&child.node, &stacks->amounts.items[members[at].stack]);
		if (child.node.frame == TREE_ROOT) {
			parent->node.self = child.node.total;
		} else if (child.node.weight > least) {
			child.name = stacks->frames.all.items[child.node.frame].name;
			vec_push(todo, child);
		}
	}
	qsort(todo->items + before, todo->len - before, sizeof(*todo->items), lightest_first);
}

void tree_build(struct tree *tree, const struct stacks *stacks, double least_share)
{
	AUTO(free) struct member *members = xcalloc(stacks->amounts.len + 1, sizeof(*members));
	struct branch root = { 0, stacks->amounts.len, { TREE_ROOT } };
	struct branches todo = {};

	for (uint32_t i = 0; i < root.count; i++) {
		members[i].stack = i;
		add_stack(&root.node, &stacks->amounts.items[i]);
	}
	vec_push(&todo, root);
	while (todo.len) {
		struct branch branch = todo.items[--todo.len];

		divide(stacks, members, &branch, least_share * root.node.weight, &todo);
		vec_push(tree, branch.node);
	}
	vec_fini(&todo);
}

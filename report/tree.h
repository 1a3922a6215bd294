/* Stacks as a call tree, without the branches that are too thin to show. */
#pragma once

#include "report/stacks.h"

#define TREE_ROOT UINT32_MAX

struct tree_node {
	uint32_t frame; /* TREE_ROOT for the first node, which is everything */
	uint32_t depth;
	struct amounts self, total;
	double weight; /* of its stacks together, so that values of both signs do not cancel out */
};

/* Each node comes before its children, which come heaviest first. */
struct tree {
	struct tree_node *items;
	size_t len, cap;
};

/* How wide a node is: its values on both sides, whatever their signs. */
double tree_weight(const struct amounts *amounts);
/* Fills the empty @tree with the nodes that weigh at least @least_share of the whole. */
void tree_build(struct tree *tree, const struct stacks *stacks, double least_share);

static inline void cleanup_tree(struct tree *tree)
{
	vec_fini(tree);
}

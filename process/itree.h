/*
 * An interval tree: an AVL tree ordered by start, in which each node also knows the highest end
 * below it. Intervals are half-open and may overlap. The caller owns the nodes.
 */
#pragma once

#include "base/compiler.h"

struct itree_node {
	uint64_t start, end; /* constant while in a tree */
	uint64_t max_end;
	struct itree_node *child[2];
	int height;
};

struct itree {
	struct itree_node *root;
};

void itree_insert(struct itree *tree, struct itree_node *node);
/* @node must be in @tree. */
void itree_remove(struct itree *tree, struct itree_node *node);
/*
 * Calls @match on the nodes that overlap [@start, @end), in order of start, and returns the first
 * for which it is true, or NULL. @match must not change the tree.
 */
struct itree_node *itree_find(const struct itree *tree, uint64_t start, uint64_t end,
			      bool (*match)(struct itree_node *node, void *ctx), void *ctx);

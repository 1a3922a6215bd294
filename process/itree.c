#include "process/itree.h"

static int height(const struct itree_node *node)
{
	return node ? node->height : 0;
}

static struct itree_node *refresh(struct itree_node *node)
{
	node->height = 1 + MAX(height(node->child[0]), height(node->child[1]));
	node->max_end = node->end;
	for (int side = 0; side < 2; side++)
		if (node->child[side])
			node->max_end = MAX(node->max_end, node->child[side]->max_end);
	return node;
}

/* Lifts the child on @side above @node. */
static struct itree_node *rotate(struct itree_node *node, int side)
{
	struct itree_node *top = node->child[side];

	node->child[side] = top->child[!side];
	top->child[!side] = refresh(node);
	return refresh(top);
}

static struct itree_node *balance(struct itree_node *node)
{
	for (int side = 0; side < 2; side++) {
		struct itree_node *tall = node->child[side];

		if (!tall || tall->height < height(node->child[!side]) + 2)
			continue;
		if (tall->child[!side] && tall->child[!side]->height > height(tall->child[side]))
			node->child[side] = rotate(tall, !side);
		return rotate(node, side);
	}
	return refresh(node);
}

/* Equal starts are ordered by address, so that each node has one place. */
static int side_for(const struct itree_node *at, const struct itree_node *node)
{
	return node->start != at->start ? node->start > at->start : (uintptr_t)node > (uintptr_t)at;
}

static struct itree_node *insert(struct itree_node *at, struct itree_node *node)
{
	if (!at) {
		node->child[0] = node->child[1] = NULL;
		return refresh(node);
	}

	int side = side_for(at, node);

	at->child[side] = insert(at->child[side], node);
	return balance(at);
}

static struct itree_node *detach_first(struct itree_node *at, struct itree_node **first)
{
	if (!at->child[0]) {
		*first = at;
		return at->child[1];
	}
	at->child[0] = detach_first(at->child[0], first);
	return balance(at);
}

static struct itree_node *detach(struct itree_node *at, struct itree_node *node)
{
	if (at != node) {
		int side = side_for(at, node);

		at->child[side] = detach(at->child[side], node);
		return balance(at);
	}
	if (!node->child[1])
		return node->child[0];

	struct itree_node *next, *rest = detach_first(node->child[1], &next);

	next->child[0] = node->child[0];
	next->child[1] = rest;
	return balance(next);
}

void itree_insert(struct itree *tree, struct itree_node *node)
{
	tree->root = insert(tree->root, node);
}

void itree_remove(struct itree *tree, struct itree_node *node)
{
	tree->root = detach(tree->root, node);
}

struct itree_node *itree_find(const struct itree *tree, uint64_t start, uint64_t end,
			      bool (*match)(struct itree_node *node, void *ctx), void *ctx)
{
	for (struct itree_node *at = tree->root; at && at->max_end > start; at = at->child[1]) {
		struct itree_node *found =
			itree_find(&(struct itree){ at->child[0] }, start, end, match, ctx);

		if (found || at->start >= end)
			return found;
		if (at->end > start && match(at, ctx))
			return at;
	}
	return NULL;
}

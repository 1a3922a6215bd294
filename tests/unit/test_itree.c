#include "process/itree.h"

#include "tests/unit/check.h"

#define NODES 300

struct visit {
	size_t count;
	uint64_t last_start;
};

static bool count_in_order(struct itree_node *node, void *ctx)
{
	struct visit *visit = ctx;

	CHECK(node->start >= visit->last_start);
	visit->last_start = node->start;
	visit->count++;
	return false;
}

TEST(itree_finds_what_a_scan_finds_under_random_edits)
{
	static struct itree_node nodes[NODES];
	bool present[NODES] = {};
	struct itree tree = {};

	for (int round = 0; round < 20000; round++) {
		size_t nth = check_random() % NODES, want = 0;

		if (present[nth]) {
			itree_remove(&tree, &nodes[nth]);
		} else {
			nodes[nth].start = check_random() % 1000;
			nodes[nth].end =
				nodes[nth].start + 1 + check_random() % (nth % 10 ? 8 : 400);
			itree_insert(&tree, &nodes[nth]);
		}
		present[nth] = !present[nth];

		uint64_t start = check_random() % 1100, end = start + 1 + check_random() % 20;
		struct visit visit = {};

		for (size_t i = 0; i < NODES; i++)
			want += present[i] && nodes[i].start < end && nodes[i].end > start;
		CHECK(!itree_find(&tree, start, end, count_in_order, &visit));
		CHECK_EQ(visit.count, want);
	}
}

TEST(itree_stays_shallow_when_filled_in_order)
{
	static struct itree_node nodes[60000];
	struct itree tree = {};

	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		nodes[i] = (struct itree_node){ .start = i * 4096, .end = (i + 1) * 4096 };
		itree_insert(&tree, &nodes[i]);
	}
	CHECK(tree.root->height <= 17);
	CHECK_EQ(tree.root->max_end, 60000 * 4096);
}

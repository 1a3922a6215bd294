#include <math.h>

#include "base/alloc.h"
#include "report/flame/flame.h"
#include "report/flame/text.h"
#include "report/tree.h"
#include "report/units.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 10
#define GRAPH_WIDTH (WIDTH - 2 * MARGIN)
#define GRAPH_TOP 76
#define ROW_HEIGHT 17
#define GLYPH_WIDTH 6.7
#define LEAST_WIDTH 0.5

#define NOISE_OPACITY 0.15
#define MAX_BOXES 5000
#define MAX_ROWS 256
#define MAX_TOOLTIP_CHARS 200
#define MAX_HEADING_CHARS 110

struct swatch {
	const char *name, *color;
};

static const struct swatch class_swatches[NR_FRAME_CLASSES] = {
	[FRAME_NATIVE] = { "native", "#f5b66e" },
	[FRAME_SYSTEM] = { "system library", "#e6d9a3" },
	[FRAME_KERNEL] = { "kernel", "#9fc5f0" },
	[FRAME_INTERPRETED] = { "interpreted or JIT", "#9bd6a4" },
	[FRAME_MARKER] = { "marker", "#d5d7dc" },
};

enum {
	GREW,
	SHRANK,
	SAME,
	NR_CHANGES
};

static const struct swatch change_swatches[NR_CHANGES] = {
	[GREW] = { "grew", "#ff6e6e" },
	[SHRANK] = { "shrank", "#6ea5ff" },
	[SAME] = { "same; faint colours are noise", "#d5d7dc" },
};

struct picture {
	const struct stacks *stacks;
	const struct flame_caption *caption;
	const struct tree *tree;
	struct bytes *out;
};

/* Leaves out ever wider nodes until few enough remain. */
static void build_bounded(struct tree *tree, const struct stacks *stacks)
{
	for (double least = LEAST_WIDTH / GRAPH_WIDTH;; least *= 2) {
		size_t boxes = 0;

		tree->len = 0;
		tree_build(tree, stacks, least);
		vec_for_each(node, tree)
			boxes += node->depth < MAX_ROWS;
		if (boxes <= MAX_BOXES || least > 1)
			return;
	}
}

static void put_amounts(const struct picture *p, const struct amounts *amounts)
{
	const char *unit = p->caption->unit;
	double whole = p->tree->items[0].total.value[BEFORE];

	flame_printf(p->out, "%s", units_value(amounts->value[BEFORE], unit).text);
	if (p->caption->is_diff)
		flame_printf(p->out, " before, %s after, %s%s",
			     units_value(amounts->value[AFTER], unit).text,
			     units_change(amounts_change(amounts), unit).text,
			     amounts_change(amounts) && amounts_within_noise(amounts) ?
				     " (within noise)" :
				     "");
	else if (whole)
		flame_printf(p->out, ", %.2f%%", 100 * amounts->value[BEFORE] / whole);
}

static void put_fill(const struct picture *p, const struct amounts *total, enum frame_class class)
{
	double change = amounts_change(total);

	if (!p->caption->is_diff)
		flame_printf(p->out, "fill=\"%s\"", class_swatches[class].color);
	else if (!change)
		flame_printf(p->out, "fill=\"%s\"", change_swatches[SAME].color);
	else
		flame_printf(p->out, "fill=\"%s\" fill-opacity=\"%.2f\"",
			     change_swatches[change > 0 ? GREW : SHRANK].color,
			     amounts_within_noise(total) ?
				     NOISE_OPACITY :
				     0.35 + 0.65 * fabs(change) / tree_weight(total));
}

static void put_box(const struct picture *p, const struct tree_node *node, double x, double width)
{
	struct frame frame = node->frame == TREE_ROOT ? (struct frame){ "all", FRAME_MARKER } :
							p->stacks->frames.all.items[node->frame];
	uint32_t y = GRAPH_TOP + node->depth * ROW_HEIGHT;
	double chars = (width - 6) / GLYPH_WIDTH;
	AUTO(free)
	char *name =
		frame.was ? xasprintf("%s was: %s", frame.name, frame.was) : xstrdup(frame.name);

	flame_printf(p->out, "<g><title>");
	flame_put_xml(p->out, name, MAX_TOOLTIP_CHARS);
	flame_printf(p->out, "\n");
	put_amounts(p, &node->total);
	flame_printf(p->out, "</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" ", x,
		     y, width > 2 ? width - 0.5 : width, ROW_HEIGHT - 1);
	put_fill(p, &node->total, frame.class);
	flame_printf(p->out, "/>");
	if (chars >= 3) {
		flame_printf(p->out, "<text x=\"%.2f\" y=\"%u\">", x + 3, y + 12);
		flame_put_xml(p->out, name, (size_t)chars);
		flame_printf(p->out, "</text>");
	}
	flame_printf(p->out, "</g>\n");
}

static void put_boxes(const struct picture *p)
{
	double next_x[MAX_ROWS + 1] = { MARGIN };

	for (size_t i = 0, boxes = 0; i < p->tree->len && boxes < MAX_BOXES; i++) {
		const struct tree_node *node = &p->tree->items[i];
		double width =
			i ? GRAPH_WIDTH * node->weight / p->tree->items[0].weight : GRAPH_WIDTH;

		if (node->depth >= MAX_ROWS)
			continue;
		put_box(p, node, next_x[node->depth], width);
		next_x[node->depth + 1] = next_x[node->depth];
		next_x[node->depth] += width;
		boxes++;
	}
}

static void put_legend(struct bytes *out, const struct swatch *swatches, size_t count)
{
	double x = MARGIN;

	for (const struct swatch *it = swatches; it < swatches + count; it++) {
		flame_printf(out,
			     "<rect x=\"%.0f\" y=\"54\" width=\"12\" height=\"12\" fill=\"%s\"/>"
			     "<text x=\"%.0f\" y=\"64\">%s</text>\n",
			     x, it->color, x + 16, it->name);
		x += 34 + GLYPH_WIDTH * (double)strlen(it->name);
	}
}

static void put_heading(const struct picture *p, uint32_t deepest)
{
	flame_printf(p->out, "<text x=\"%d\" y=\"24\" font-size=\"16\" font-weight=\"bold\">",
		     MARGIN);
	flame_put_xml(p->out, p->caption->title, MAX_HEADING_CHARS);
	flame_printf(p->out, "</text>\n<text x=\"%d\" y=\"43\">", MARGIN);
	flame_put_xml(p->out, p->caption->type, MAX_HEADING_CHARS / 2);
	flame_printf(p->out, ": ");
	put_amounts(p, &p->tree->items[0].total);
	if (frames_are_charged(&p->stacks->frames))
		flame_printf(p->out, ". Libraries count towards the application's frames");
	if (deepest >= MAX_ROWS)
		flame_printf(p->out, ". Frames below row %d are left out.", MAX_ROWS);
	flame_printf(p->out, "</text>\n");
	if (p->caption->is_diff)
		put_legend(p->out, change_swatches, NR_CHANGES);
	else
		put_legend(p->out, class_swatches, NR_FRAME_CLASSES);
}

void flame_svg(const struct stacks *stacks, const struct flame_caption *caption, struct bytes *out)
{
	AUTO(tree) struct tree tree = {};
	struct picture picture = { stacks, caption, &tree, out };
	uint32_t deepest = 0;

	build_bounded(&tree, stacks);
	vec_for_each(node, &tree)
		deepest = MAX(deepest, node->depth);

	uint32_t height = GRAPH_TOP + MIN(deepest + 1, MAX_ROWS) * ROW_HEIGHT + MARGIN;

	flame_printf(out,
		     "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		     "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
		     "viewBox=\"0 0 %d %u\" font-family=\"monospace\" font-size=\"11\" "
		     "fill=\"#1b1e24\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		     WIDTH, height, WIDTH, height);
	put_heading(&picture, deepest);
	put_boxes(&picture);
	flame_printf(out, "</svg>\n");
}

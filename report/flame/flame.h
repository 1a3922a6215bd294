/* Flame graphs: a page to explore, and a picture for a ticket. Each function appends to @out. */
#pragma once

#include "report/stacks.h"

struct flame_caption {
	const char *title;	 /* any text; it is escaped here */
	const char *type, *unit; /* of the values */
	bool is_diff;		 /* the stacks have both sides */
};

/* Every sample type of @dataset can be chosen, and the page opens on @first. */
void flame_page(const struct dataset *dataset, struct measure first, const char *title,
		struct bytes *out);
void flame_page_of_diff(const struct stacks *stacks, const struct flame_caption *caption,
			struct bytes *out);
/* A page with the same style and policy, and nothing in it. */
void flame_page_without_graph(const char *title, struct bytes *out);
/* Puts @html at the start of @page's body. Any text from a profile in it must be escaped. */
void flame_page_prepend(struct bytes *page, const struct bytes *html);
/* The script element that goes after the controls of `smolder serve`. */
void flame_page_put_serve_script(struct bytes *out);
void flame_svg(const struct stacks *stacks, const struct flame_caption *caption, struct bytes *out);

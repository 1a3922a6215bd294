#include "report/flame/data.h"
#include "report/flame/flame.h"
#include "report/flame/text.h"

#define BODY "<body>"
#define MAX_TITLE_CHARS 200
#define PAGE_FILE(name) ".incbin \"report/page/" name "\"\n"
/* Defines the string @symbol. The Makefile knows that this object depends on those files. */
#define EMBED(symbol, files)                                                               \
	__asm__(".pushsection .rodata." #symbol ",\"a\"\n" #symbol ":\n" files ".byte 0\n" \
		".popsection\n");                                                          \
	extern const char symbol[] __attribute__((visibility("hidden")))

EMBED(page_html, PAGE_FILE("page.html"));
EMBED(page_style, PAGE_FILE("page.css"));
EMBED(serve_script, PAGE_FILE("serve.js"));
/* clang-format off */
EMBED(page_script,
      PAGE_FILE("dom.js") PAGE_FILE("units.js") PAGE_FILE("profile.js") PAGE_FILE("selection.js")
      PAGE_FILE("tree.js") PAGE_FILE("colors.js") PAGE_FILE("graph.js") PAGE_FILE("table.js")
      PAGE_FILE("timeline.js") PAGE_FILE("details.js") PAGE_FILE("focused.js") PAGE_FILE("search.js")
      PAGE_FILE("address.js") PAGE_FILE("app.js") PAGE_FILE("main.js"));
/* clang-format on */

/* Copies page.html from @at up to and including @tag, and returns where that ends. */
static const char *copy_through(const char *at, const char *tag, struct bytes *out)
{
	const char *end = strstr(at, tag) + strlen(tag);

	vec_append(out, at, (size_t)(end - at));
	return end;
}

static void put_page(const struct bytes *data, struct bytes *out)
{
	const char *at = copy_through(page_html, "<style>", out);

	flame_printf(out, "%s", page_style);
	at = copy_through(at, "<script id=\"data\" type=\"application/json\">", out);
	vec_append(out, data->items, data->len);
	at = copy_through(at, "<script>", out);
	flame_printf(out, "\"use strict\";\n%s%s", page_script, at);
}

void flame_page(const struct dataset *dataset, struct measure first, const char *title,
		struct bytes *out)
{
	AUTO(bytes) struct bytes data = {};

	flame_data(dataset, first, title, &data);
	put_page(&data, out);
}

void flame_page_of_diff(const struct stacks *stacks, const struct flame_caption *caption,
			struct bytes *out)
{
	AUTO(bytes) struct bytes data = {};

	flame_data_of_diff(stacks, caption, &data);
	put_page(&data, out);
}

void flame_page_without_graph(const char *title, struct bytes *out)
{
	const char *at = copy_through(page_html, "<title>", out);

	flame_put_xml(out, title, MAX_TITLE_CHARS);
	at = copy_through(strstr(at, "</title>"), "<style>", out);
	flame_printf(out, "%s", page_style);
	copy_through(at, BODY, out);
	flame_printf(out,
		     "<script>if (matchMedia(\"(prefers-color-scheme: dark)\").matches) "
		     "document.documentElement.dataset.theme = \"dark\";</script></body></html>\n");
}

void flame_page_prepend(struct bytes *page, const struct bytes *html)
{
	size_t at = (size_t)((uint8_t *)memmem(page->items, page->len, BODY, strlen(BODY)) -
			     page->items) +
		    strlen(BODY);

	vec_reserve(page, html->len);
	memmove(page->items + at + html->len, page->items + at, page->len - at);
	memcpy(page->items + at, html->items, html->len);
	page->len += html->len;
}

void flame_page_put_serve_script(struct bytes *out)
{
	flame_printf(out, "<script>\"use strict\";\n%s</script>", serve_script);
}

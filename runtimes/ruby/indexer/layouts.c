#include "runtimes/ruby/indexer/layouts.h"

#include "base/compiler.h"

/* In rising order. Each row is from runtimes/derive_layout.py. */
static const struct ruby_layout layouts[] = {
	{ .release = 301,
	  .frame_size = 64,
	  .body_lines = 120,
	  .body_method = 176,
	  .string_text = 16,
	  .singleton_flag = 4096 },
	{ .release = 302,
	  .frame_size = 64,
	  .body_lines = 112,
	  .body_method = 168,
	  .string_text = 24,
	  .singleton_flag = 4096 },
	{ .release = 303,
	  .frame_size = 56,
	  .body_lines = 112,
	  .body_method = 168,
	  .string_text = 24,
	  .singleton_flag = 4096,
	  .class_path = 152,
	  .class_attached = 128 },
	{ .release = 304,
	  .frame_size = 56,
	  .body_lines = 112,
	  .body_method = 168,
	  .string_text = 24,
	  .singleton_flag = 8192,
	  .class_path = 152,
	  .class_attached = 128 },
	{ .release = 400,
	  .frame_size = 56,
	  .body_lines = 112,
	  .body_method = 176,
	  .string_text = 24,
	  .singleton_flag = 8192,
	  .class_path = 152,
	  .class_attached = 136 },
};

const struct ruby_layout *ruby_nearest_layout(unsigned int release)
{
	const struct ruby_layout *layout = &layouts[ARRAY_SIZE(layouts) - 1];

	while (layout > layouts && layout->release > release)
		layout--;
	return layout;
}

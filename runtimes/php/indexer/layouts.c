#include "runtimes/php/indexer/layouts.h"

#include "base/compiler.h"

/* In rising order. Each row is from runtimes/derive_layout.py. */
static const struct php_layout layouts[] = {
	{ .release = 704,
	  .globals_frame = 488,
	  .globals_bailout = 416,
	  .function_nr_ops = 60,
	  .function_ops = 64,
	  .function_file = 136,
	  .generator_frame = 64,
	  .generator_inner = 160 },
	{ .release = 800,
	  .globals_frame = 488,
	  .globals_bailout = 416,
	  .function_nr_ops = 68,
	  .function_ops = 72,
	  .function_file = 144,
	  .generator_frame = 56,
	  .generator_inner = 152 },
	{ .release = 801,
	  .globals_frame = 488,
	  .globals_bailout = 416,
	  .function_nr_ops = 68,
	  .function_ops = 72,
	  .function_file = 144,
	  .generator_frame = 56,
	  .generator_inner = 152 },
	{ .release = 802,
	  .globals_frame = 488,
	  .globals_bailout = 416,
	  .function_nr_ops = 80,
	  .function_ops = 88,
	  .function_file = 152,
	  .generator_frame = 56,
	  .generator_inner = 152 },
	{ .release = 804,
	  .globals_frame = 488,
	  .globals_bailout = 416,
	  .function_nr_ops = 96,
	  .function_ops = 104,
	  .function_file = 168,
	  .generator_frame = 56,
	  .generator_inner = 152 },
	{ .release = 805,
	  .globals_frame = 512,
	  .globals_bailout = 416,
	  .function_nr_ops = 96,
	  .function_ops = 104,
	  .function_file = 168,
	  .generator_frame = 56,
	  .generator_inner = 152 },
};

const struct php_layout *php_nearest_layout(unsigned int release)
{
	const struct php_layout *layout = &layouts[ARRAY_SIZE(layouts) - 1];

	while (layout > layouts && layout->release > release)
		layout--;
	return layout;
}

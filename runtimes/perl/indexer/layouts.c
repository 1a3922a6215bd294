#include "runtimes/perl/indexer/layouts.h"

#include "base/compiler.h"

/* In rising order. Each row is from runtimes/derive_layout.py. */
static const struct perl_layout layouts[] = {
	{ .release = 30,
	  .interpreter_cop = 224,
	  .interpreter_level = 240,
	  .interpreter_jump = 776,
	  .context_size = 96,
	  .context_cop = 16,
	  .context_return = 48,
	  .context_code = 64 },
	{ .release = 32,
	  .interpreter_cop = 224,
	  .interpreter_level = 240,
	  .interpreter_jump = 776,
	  .context_size = 104,
	  .context_cop = 16,
	  .context_return = 48,
	  .context_code = 72 },
	{ .release = 34,
	  .interpreter_cop = 208,
	  .interpreter_level = 224,
	  .interpreter_jump = 760,
	  .context_size = 104,
	  .context_cop = 16,
	  .context_return = 48,
	  .context_code = 72 },
	{ .release = 36,
	  .interpreter_cop = 208,
	  .interpreter_level = 224,
	  .interpreter_jump = 760,
	  .context_size = 104,
	  .context_cop = 16,
	  .context_return = 48,
	  .context_code = 72,
	  .hash_aux = 32 },
	{ .release = 38,
	  .interpreter_cop = 208,
	  .interpreter_level = 224,
	  .interpreter_jump = 776,
	  .context_size = 104,
	  .context_cop = 16,
	  .context_return = 48,
	  .context_code = 72,
	  .hash_aux = 32 },
	{ .release = 40,
	  .interpreter_cop = 208,
	  .interpreter_level = 224,
	  .interpreter_jump = 776,
	  .context_size = 104,
	  .context_cop = 16,
	  .context_return = 48,
	  .context_code = 72,
	  .hash_aux = 32 },
	{ .release = 44,
	  .interpreter_cop = 208,
	  .interpreter_level = 224,
	  .interpreter_jump = 776,
	  .context_size = 104,
	  .context_cop = 16,
	  .context_return = 48,
	  .context_code = 72,
	  .hash_aux = 32 },
};

const struct perl_layout *perl_nearest_layout(unsigned int release)
{
	const struct perl_layout *layout = &layouts[ARRAY_SIZE(layouts) - 1];

	while (layout > layouts && layout->release > release)
		layout--;
	return layout;
}

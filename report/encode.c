#include "report/encode.h"

#include "report/flame/flame.h"

int encode_dataset(const struct dataset *dataset, struct measure measure,
		   enum profile_format format, const char *title, struct bytes *out,
		   struct error *err)
{
	AUTO(stacks) struct stacks stacks = {};

	if (!profile_format_is_graph(format))
		return profile_format_encode(measure.profile, format, measure_name(measure), out,
					     err);
	if (format == PROFILE_FORMAT_HTML) {
		flame_page(dataset, measure, title, out);
		return 0;
	}
	measure.view = dataset->view;
	stacks_add(&stacks, measure, BEFORE, 1);
	flame_svg(&stacks,
		  &(struct flame_caption){ title, measure_name(measure), measure_unit(measure) },
		  out);
	return 0;
}

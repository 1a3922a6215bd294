#include "profile/unnamed.h"

#include <math.h>

#include "base/alloc.h"
#include "base/text.h"

#define NOTABLE_SHARE 0.05

char *unnamed_name(const char *path, const uint32_t *start)
{
	const char *file = text_basename(path);

	if (*path == '[')
		return xstrdup(path);
	return start ? xasprintf("[%s+0x%x]", file, *start) : xasprintf("[%s]", file);
}

char *unnamed_offset(const char *name)
{
	char *plus = *name == '[' ? strrchr(name, '+') : NULL;

	if (!plus || !text_starts_with(plus, "+0x"))
		return NULL;
	return strcmp(plus + 3 + strspn(plus + 3, "0123456789abcdef"), "]") == 0 ? plus : NULL;
}

bool unnamed_location(const struct profile *profile, const struct profile_location *location)
{
	const char *name = profile_frame_name(profile, location, 0);

	if (!location->nr_lines)
		return true;
	if (*name != '[')
		return false;

	const char *path = profile_location_file(profile, location), *file = text_basename(path);
	size_t len = strlen(file);

	if (strcmp(name, path) == 0 || strcmp(name, "[unknown]") == 0)
		return true;
	return len && strncmp(name + 1, file, len) == 0 &&
	       (name[len + 1] == ']' || text_starts_with(name + len + 1, "+0x"));
}

/* What a location adds to a survey, for each time that it is in a stack. */
struct location_count {
	uint32_t nr_frames;
	uint32_t unnamed_in; /* one more than the string id of its file, or 0 if it has a name */
};

struct unnamed_survey unnamed_survey(const struct profile *profile, size_t type)
{
	uint32_t nr_locations = interner_count(&profile->locations), worst = 0;
	AUTO(free) struct location_count *counts = xcalloc(nr_locations + 1, sizeof(*counts));
	AUTO(free) double *by_file = xcalloc(interner_count(&profile->strings) + 1, sizeof(double));
	struct unnamed_survey survey = { .named_share = 1 };
	double all = 0, unnamed = 0;
	bool has_any = false;

	for (uint32_t id = 1; id <= nr_locations; id++) {
		const struct profile_location *at = profile_location(profile, id);
		uint32_t file = at->mapping ? profile_mapping(profile, at->mapping)->filename : 0;

		if (unnamed_location(profile, at))
			counts[id] = (struct location_count){ 1, file + 1 };
		else if (at->mapping || *profile_frame_name(profile, at, 0) != '[')
			counts[id].nr_frames = at->nr_lines;
		has_any |= counts[id].unnamed_in != 0;
	}
	for (size_t i = 0; has_any && i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		double value = fabs((double)sample.values[type]);

		for (size_t at = 0; at < sample.nr_locations; at++) {
			struct location_count count = counts[sample.locations[at]];

			all += value * count.nr_frames;
			if (!count.unnamed_in)
				continue;
			unnamed += value;
			by_file[count.unnamed_in] += value;
			if (by_file[count.unnamed_in] > by_file[worst]) {
				worst = count.unnamed_in;
				survey.is_left_to_reader =
					!profile_location(profile, sample.locations[at])->nr_lines;
			}
		}
	}
	if (worst) {
		survey.named_share = 1 - unnamed / all;
		survey.worst_file = profile_string(profile, worst - 1);
		survey.worst_share = by_file[worst] / all;
	}
	return survey;
}

bool unnamed_is_packaged(const char *path)
{
	return !text_starts_with(path, "/usr/local/") &&
	       (text_starts_with(path, "/usr/") || text_starts_with(path, "/lib"));
}

static const char *remedy_for(const struct unnamed_survey *survey)
{
	const char *path = survey->worst_file;

	if (text_starts_with(path, "[anon") || text_starts_with(path, "/memfd:"))
		return "run a short Java, Node or .NET program again, or have any other runtime write a perf map";
	if (*path != '/')
		return NULL;
	if (survey->is_left_to_reader)
		return "give smolder report a --debug-dir that has it with its symbols";
	if (unnamed_is_packaged(path))
		return "for their names, install its debug package or set DEBUGINFOD_URLS";
	return "do not strip it, or give smolder report its debug file with --debug-dir";
}

char *unnamed_advice(const struct unnamed_survey *survey)
{
	const char *remedy = survey->worst_share >= NOTABLE_SHARE ? remedy_for(survey) : NULL;

	return remedy ? xasprintf("%.1f%% of frames are unnamed code in %.200s; %s",
				  100 * survey->worst_share, survey->worst_file, remedy) :
			NULL;
}

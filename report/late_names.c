#include "report/late_names.h"

#include <math.h>

#include "base/alloc.h"
#include "base/log.h"
#include "objfile/helper/debug_index.h"
#include "profile/transform.h"
#include "profile/unnamed.h"

#define MAX_INLINED 64
/* A whole host has hundreds of stripped files, and most are not worth the wait for a download. */
#define LEAST_SHARE_TO_DOWNLOAD 0.01

struct late_file {
	bool has_unnamed;
	double weight; /* of its unnamed frames */
	struct index *index;
};

/* By mapping id. */
struct late_files {
	struct late_file *items;
	size_t len, cap;
};

static void cleanup_late_files(struct late_files *files)
{
	vec_for_each(file, files)
		index_free(file->index);
	vec_fini(files);
}

/* Returns the profile's total. */
static double weigh_files(const struct profile *profile, struct late_files *files)
{
	uint32_t count = interner_count(&profile->locations);
	AUTO(free) uint32_t *unnamed_in = xcalloc(count + 1, sizeof(*unnamed_in));
	int type = profile_find_type(profile, NULL);
	double total = 0;

	for (uint32_t id = 1; id <= count; id++) {
		const struct profile_location *at = profile_location(profile, id);

		if (!at->mapping || !at->address ||
		    !profile_mapping(profile, at->mapping)->build_id ||
		    !unnamed_location(profile, at))
			continue;
		while (files->len <= at->mapping)
			vec_push(files, (struct late_file){});
		files->items[at->mapping].has_unnamed = true;
		unnamed_in[id] = at->mapping;
	}
	for (size_t i = 0; files->len && type >= 0 && i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		double value = fabs((double)sample.values[type]);

		total += value;
		for (size_t at = 0; at < sample.nr_locations; at++)
			files->items[unnamed_in[sample.locations[at]]].weight += value;
	}
	return total;
}

static bool open_indexes(const struct profile *profile, const char *dirs, struct late_files *files)
{
	double total = weigh_files(profile, files);
	bool has_any = false;

	for (uint32_t id = 1; id < files->len; id++) {
		const struct profile_mapping *mapping = profile_mapping(profile, id);
		struct late_file *file = &files->items[id];
		const struct debug_index_request request = {
			.path = profile_string(profile, mapping->filename),
			.build_id = profile_string(profile, mapping->build_id),
			.file_off = mapping->file_off,
			.size = mapping->limit - mapping->start,
			.dirs = dirs,
			.may_download = file->weight >= LEAST_SHARE_TO_DOWNLOAD * total,
		};
		struct error err;

		if (file->has_unnamed && debug_index_open(&request, &file->index, &err) < 0 &&
		    err.code != -ENOENT)
			log_warn("no names for %s: %s", request.path, err.text);
		has_any |= file->index != NULL;
	}
	return has_any;
}

static size_t name_location(void *ctx, const struct profile *from,
			    const struct profile_location *location, struct profile *to,
			    struct profile_line *lines, size_t max)
{
	const struct late_files *files = ctx;
	const struct index *index =
		location->mapping < files->len ? files->items[location->mapping].index : NULL;

	if (!index || !unnamed_location(from, location))
		return 0;

	const struct profile_mapping *mapping = profile_mapping(from, location->mapping);
	struct index_frame frames[MAX_INLINED];
	size_t count = index_frames(index, location->address - mapping->start + mapping->file_off,
				    frames, MIN(max, MAX_INLINED));

	for (size_t i = 0; i < count; i++) {
		uint32_t name = profile_add_string(to, frames[i].name);
		const struct profile_function function = { name, name,
							   profile_add_string(to, frames[i].file),
							   frames[i].start_line };

		lines[i] = (struct profile_line){ profile_add_function(to, &function),
						  frames[i].line };
	}
	return count;
}

void late_names_add(struct dataset *dataset, const char *debug_dirs)
{
	vec_for_each(profile, &dataset->profiles) {
		AUTO(late_files) struct late_files files = {};

		if (!open_indexes(*profile, debug_dirs, &files))
			continue;

		AUTO(profile) struct profile *unnamed = *profile;

		*profile = profile_edit(
			unnamed,
			&(struct copier_edits){ .name_location = name_location, .ctx = &files });
	}
}

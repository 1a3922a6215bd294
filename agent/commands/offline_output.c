#include "agent/commands/offline_output.h"

#include <ctype.h>

#include "agent/output.h"
#include "base/alloc.h"
#include "profile/transform.h"
#include "report/encode.h"
#include "report/label_keys.h"

#define MAX_TAG_BYTES 100
#define MAX_PARTS 10000

struct writer {
	const struct query *query;
	const char *title;
	struct interner paths;
};

static void cleanup_writer(struct writer *w)
{
	interner_fini(&w->paths);
}

int offline_check_output(const struct query *query, struct error *err)
{
	AUTO(output) struct output output = {};

	if (!query->output)
		return 0;
	if (strcmp(query->output, "-") == 0 && query->format == PROFILE_FORMAT_PPROF &&
	    isatty(STDOUT_FILENO))
		return error_msg(
			err, -EINVAL,
			"that would write binary data to the terminal; name a file with -o");
	return output_init(&output, query->output, err);
}

int offline_write(const char *path, const struct bytes *content, struct error *err)
{
	AUTO(output) struct output output = {};

	if (output_init(&output, path, err) < 0 || output_write(&output, content, err) < 0)
		return error_code(err);
	if (output.name)
		log_info("wrote %s", path);
	return 0;
}

/* @tag comes from a profile, and may hold anything. */
static char *tag_path(struct writer *w, const char *path, const char *tag)
{
	AUTO(free) char *safe = xstrndup(*tag ? tag : "none", MAX_TAG_BYTES);
	uint32_t id;

	for (char *at = safe; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("._-", *at))
			*at = '_';

	char *tagged = profile_format_tag_path(path, safe);

	for (int n = 2; interner_find(&w->paths, tagged, strlen(tagged), &id); n++) {
		AUTO(free) char *numbered = xasprintf("%s-%d", safe, n);

		free(tagged);
		tagged = profile_format_tag_path(path, numbered);
	}
	interner_add_str(&w->paths, tagged);
	return tagged;
}

static int write_one(const struct writer *w, const char *path, const struct dataset *dataset,
		     struct measure measure, struct error *err)
{
	AUTO(bytes) struct bytes content = {};

	if (encode_dataset(dataset, measure, w->query->format, w->title, &content, err) < 0)
		return error_code(err);
	return offline_write(path, &content, err);
}

static int write_parts(struct writer *w, const char *path, const struct dataset *dataset,
		       struct measure measure, struct error *err)
{
	AUTO(profile_parts) struct profile_parts parts = {};

	if (!w->query->split_by)
		return write_one(w, path, dataset, measure, err);
	profile_split(measure.profile, w->query->split_by, NULL, &parts);
	if (parts.len > MAX_PARTS)
		return error_msg(err, -E2BIG,
				 "--split-by would write %zu files, which is over %d; add --match",
				 parts.len, MAX_PARTS);
	if (parts.len == 1 && !*parts.items[0].value)
		return label_keys_refuse_in(measure.profile, w->query->split_by, err);
	vec_for_each(part, &parts) {
		AUTO(free) char *tagged = tag_path(w, path, part->value);
		struct dataset alone = *dataset;

		alone.profiles = (struct profile_list){ &part->profile, 1 };
		if (write_one(w, tagged, &alone, (struct measure){ part->profile, measure.index },
			      err) < 0)
			return error_code(err);
	}
	return 0;
}

static struct measure usual_measure(const struct query *query, const struct profile *profile)
{
	bool counts = query->format == PROFILE_FORMAT_FOLDED && profile->kind != PROFILE_OTHER;

	return (struct measure){ profile, counts ? profile_kinds[profile->kind].folded_type :
						   (size_t)profile_find_type(profile, NULL) };
}

int offline_write_dataset(const struct query *query, const struct dataset *dataset,
			  const char *title, struct error *err)
{
	AUTO(writer) struct writer w = { query, title };
	struct measure measure;

	if (dataset_find(dataset, query->type, &measure, err) < 0)
		return error_code(err);
	if (query->type || dataset->profiles.len == 1 || strcmp(query->output, "-") == 0 ||
	    (profile_format_is_graph(query->format) && !query->split_by)) {
		if (dataset->profiles.len > 1 && query->format != PROFILE_FORMAT_HTML)
			log_info("writing %s alone; --type chooses another", measure_name(measure));
		return write_parts(&w, query->output, dataset,
				   query->type ? measure : usual_measure(query, measure.profile),
				   err);
	}
	vec_for_each(profile, &dataset->profiles) {
		measure = usual_measure(query, *profile);

		const char *type = measure_name(measure);
		AUTO(free)
		char *path = tag_path(&w, query->output,
				      (*profile)->kind == PROFILE_OTHER ?
					      type + (*type == '@') :
					      profile_kinds[(*profile)->kind].name);

		if (write_parts(&w, path, dataset, measure, err) < 0)
			return error_code(err);
	}
	return 0;
}

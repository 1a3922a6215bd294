#include "profile/format.h"

#include <strings.h>

#include "base/alloc.h"
#include "profile/folded.h"
#include "profile/pprof.h"

const char *const profile_format_names[NR_PROFILE_FORMATS + 1] = {
	[PROFILE_FORMAT_PPROF] = "pprof",
	[PROFILE_FORMAT_FOLDED] = "folded",
};

/* The first of each format is the one that we choose. */
static const struct extension {
	const char *text;
	enum profile_format format;
} extensions[] = {
	{ ".pb.gz", PROFILE_FORMAT_PPROF },   { ".pprof.gz", PROFILE_FORMAT_PPROF },
	{ ".pprof", PROFILE_FORMAT_PPROF },   { ".prof", PROFILE_FORMAT_PPROF },
	{ ".folded", PROFILE_FORMAT_FOLDED }, { ".collapsed", PROFILE_FORMAT_FOLDED },
};

static const struct extension *find_extension(const char *path)
{
	size_t len = strlen(path);

	for (size_t i = 0; i < ARRAY_SIZE(extensions); i++) {
		size_t tail = strlen(extensions[i].text);

		if (len >= tail && strcasecmp(path + len - tail, extensions[i].text) == 0)
			return &extensions[i];
	}
	return NULL;
}

const char *profile_format_extension(enum profile_format format)
{
	for (size_t i = 0; i < ARRAY_SIZE(extensions); i++)
		if (extensions[i].format == format)
			return extensions[i].text;
	return "";
}

bool profile_format_of_path(const char *path, enum profile_format *format)
{
	const struct extension *extension = find_extension(path);

	if (extension)
		*format = extension->format;
	return extension;
}

char *profile_format_path_for_kind(const char *path, enum profile_kind kind)
{
	const struct extension *extension = find_extension(path);
	size_t stem = strlen(path) - (extension ? strlen(extension->text) : 0);

	return xasprintf("%.*s.%s%s", (int)stem, path, profile_kinds[kind].name, path + stem);
}

static bool is_type_of_other_kind(const struct profile *profile, const char *type)
{
	if (profile->kind == PROFILE_OTHER || profile_kind_find_type(profile->kind, type) >= 0)
		return false;
	for (enum profile_kind kind = 0; kind < NR_PROFILE_KINDS; kind++)
		if (profile_kind_find_type(kind, type) >= 0)
			return true;
	return false;
}

int profile_format_encode(const struct profile *profile, enum profile_format format,
			  const char *sample_type, struct bytes *out, struct error *err)
{
	if (sample_type && is_type_of_other_kind(profile, sample_type))
		sample_type = NULL;
	if (format == PROFILE_FORMAT_FOLDED)
		return folded_encode(profile, sample_type, out, err);
	pprof_encode(profile, out);
	return 0;
}

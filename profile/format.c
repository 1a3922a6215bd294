#include "profile/format.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "profile/folded.h"
#include "profile/pprof/pprof.h"

const char *const profile_format_names[NR_PROFILE_FORMATS + 1] = {
	[PROFILE_FORMAT_PPROF] = "pprof",
	[PROFILE_FORMAT_FOLDED] = "folded",
	[PROFILE_FORMAT_HTML] = "html",
	[PROFILE_FORMAT_SVG] = "svg",
};

/* The first of each format is the one that we choose. */
static const struct extension {
	const char *text;
	enum profile_format format;
} extensions[] = {
	{ ".pb.gz", PROFILE_FORMAT_PPROF },   { ".pprof.gz", PROFILE_FORMAT_PPROF },
	{ ".pprof", PROFILE_FORMAT_PPROF },   { ".prof", PROFILE_FORMAT_PPROF },
	{ ".folded", PROFILE_FORMAT_FOLDED }, { ".collapsed", PROFILE_FORMAT_FOLDED },
	{ ".html", PROFILE_FORMAT_HTML },     { ".htm", PROFILE_FORMAT_HTML },
	{ ".svg", PROFILE_FORMAT_SVG },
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

int profile_format_settle(const char *path, bool is_given, bool insists,
			  enum profile_format *format, struct error *err)
{
	enum profile_format named = *format;

	if (!profile_format_of_path(path, &named) && !is_given && strchr(text_basename(path), '.'))
		return error_msg(
			err, -EINVAL,
			"'%s' names no format that smolder writes; end it in .pb.gz, .folded, "
			".html or .svg, or add --format",
			path);
	if (named != *format && insists)
		return error_msg(
			err, -EINVAL,
			"'%s' names a %s file, but the format is set to %s; change one of the two",
			path, profile_format_names[named], profile_format_names[*format]);
	*format = named;
	return 0;
}

char *profile_format_tag_path(const char *path, const char *tag)
{
	const struct extension *extension = find_extension(path);
	size_t stem = strlen(path) - (extension ? strlen(extension->text) : 0);

	return xasprintf("%.*s.%s%s", (int)stem, path, tag, path + stem);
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

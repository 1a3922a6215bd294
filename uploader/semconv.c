#include "uploader/semconv.h"

#include "base/text.h"
#include "profile/frames.h"

struct synonym {
	const char *ours, *theirs;
};

static const struct synonym attributes[] = {
	{ PROFILE_LABEL_SERVICE, "service.name" },
	{ "service_version", "service.version" },
	{ "host", "host.name" },
	{ "node", "k8s.node.name" },
	{ "namespace", "k8s.namespace.name" },
	{ "pod", "k8s.pod.name" },
	{ "container", "container.name" },
	{ "container_id", "container.id" },
	{},
};

static const struct synonym frame_types[] = {
	{ "python", "cpython" }, { "node", "v8js" }, { "jvm", "jvm" },
	{ "ruby", "ruby" },	 { "php", "php" },   { "dotnet", "dotnet" },
	{ "erlang", "beam" },	 { "perl", "perl" }, {},
};

static const char *translate(const struct synonym *table, const char *word, size_t len)
{
	for (; table->ours; table++)
		if (strlen(table->ours) == len && memcmp(table->ours, word, len) == 0)
			return table->theirs;
	return NULL;
}

const char *semconv_attribute(const char *key, bool in_pod)
{
	if (in_pod && strcmp(key, "container") == 0)
		return "k8s.container.name";
	return translate(attributes, key, strlen(key)) ?: key;
}

/* By the source of the function that was compiled, not of those inlined into it. */
static const char *native_type(const struct profile *profile,
			       const struct profile_location *location)
{
	uint32_t function =
		location->nr_lines ? location->lines[location->nr_lines - 1].function : 0;
	const char *source =
		function ? profile_string(profile, profile_function(profile, function)->filename) :
			   "";

	return text_ends_with(source, ".go") ? "go" :
	       text_ends_with(source, ".rs") ? "rust" :
					       "native";
}

const char *semconv_frame_type(const struct profile *profile,
			       const struct profile_location *location, const char *runtime)
{
	const char *file = profile_location_file(profile, location);
	enum frame_class class = frame_class_of(profile, location);

	if (class == FRAME_KERNEL)
		return "kernel";
	if (class == FRAME_MARKER)
		return NULL;
	if (class != FRAME_INTERPRETED)
		return native_type(profile, location);
	if (text_starts_with(file, PROFILE_RUNTIME_PREFIX))
		runtime = file + strlen(PROFILE_RUNTIME_PREFIX);
	return runtime ? translate(frame_types, runtime, strcspn(runtime, "]")) : NULL;
}

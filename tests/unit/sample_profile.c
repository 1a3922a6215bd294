#include "tests/unit/sample_profile.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/folded.h"
#include "tests/unit/check.h"

#define MAX_DEPTH 16

static uint32_t add_frame(struct profile *profile, char *text)
{
	bool in_kernel = text_starts_with(text, "k:");
	const struct profile_mapping mapping = {
		.filename = profile_add_string(profile,
					       in_kernel ? PROFILE_KERNEL_MAPPING : "/bin/app"),
		.build_id = profile_add_string(profile, in_kernel ? "" : "abcd"),
		.start = in_kernel ? 0 : 0x1000,
		.limit = in_kernel ? 0 : 0x2000,
	};
	struct profile_line lines[MAX_DEPTH];
	size_t first = MAX_DEPTH;

	for (char *rest = text + (in_kernel ? 2 : 0), *name; (name = strsep(&rest, "+"));) {
		const struct profile_function function = { .name = profile_add_string(profile,
										      name) };

		lines[--first] =
			(struct profile_line){ profile_add_function(profile, &function), 7 };
	}
	return profile_add_location(profile,
				    profile_add_mapping(profile, &mapping, PROFILE_HAS_FUNCTIONS),
				    in_kernel ? 0 : 0x1234, lines + first, MAX_DEPTH - first);
}

void sample_profile_add(struct profile *profile, const char *service, int pid, const char *stack,
			int64_t count)
{
	const int64_t values[] = { count, count, count, count };
	const struct profile_label labels[] = {
		profile_label_num(profile, PROFILE_LABEL_PID, pid),
		profile_label_str(profile, PROFILE_LABEL_COMM, service),
		profile_label_str(profile, PROFILE_LABEL_SERVICE, service),
	};
	AUTO(free) char *text = xstrdup(stack);
	uint32_t locations[MAX_DEPTH];
	size_t first = MAX_DEPTH;

	for (char *rest = text, *frame; (frame = strsep(&rest, " "));)
		locations[--first] = add_frame(profile, frame);
	profile_add_sample(profile, &(struct profile_sample){ locations + first, MAX_DEPTH - first,
							      labels, ARRAY_SIZE(labels), values });
}

struct profile *sample_profile_new(enum profile_kind kind, uint64_t time_ns)
{
	struct profile *profile = profile_new(kind);

	profile->time_ns = time_ns;
	profile->duration_ns = 10 * NS_PER_SEC;
	profile->period = 1000;
	sample_profile_add(profile, "app", 1, "main work", 3);
	sample_profile_add(profile, "db", 2, "main k:read", 2);
	return profile;
}

const char *sample_profile_folded(const struct profile *profile)
{
	static struct bytes text;
	struct error err;

	text.len = 0;
	CHECK_EQ(folded_encode(profile, NULL, &text, &err), 0);
	vec_push(&text, '\0');
	return (const char *)text.items;
}

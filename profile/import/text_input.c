#include "profile/import/text_input.h"

#include <ctype.h>
#include <errno.h>

#include "base/alloc.h"
#include "base/text.h"

#define MAX_PROFILES 256

char *text_input_line(struct text_input *input)
{
	char *line = input->rest, *end = line + strcspn(line, "\r\n");

	if (!*line)
		return NULL;
	input->rest = end + (text_starts_with(end, "\r\n") ? 2 : *end != '\0');
	input->line_number++;
	input->line_is_indented = isblank((unsigned char)*line);
	*end = '\0';
	return text_trim(line);
}

struct profile *text_input_profile(struct text_input *input, const char *name,
				   const struct profile_type_name *types, size_t nr_types)
{
	uint32_t count = interner_count(&input->names), id = count;

	if (interner_find(&input->names, name, strlen(name), &id))
		return input->profiles->items[input->profiles->len - count + id];
	if (count == MAX_PROFILES)
		return NULL;

	struct profile *profile = profile_new(PROFILE_OTHER);

	for (size_t i = 0; i < nr_types; i++)
		profile_add_type(profile, &types[i]);
	interner_add_str(&input->names, name);
	vec_push(input->profiles, profile);
	return profile;
}

void text_input_push(struct text_input *input, struct text_frame frame)
{
	/* One too many, so that adding the sample fails. */
	if (input->frames.len <= PROFILE_MAX_DEPTH)
		vec_push(&input->frames, frame);
}

char *text_input_unnamed(struct text_input *input, const char *file)
{
	AUTO(free) char *name = xasprintf(*file == '[' ? "%s" : "[%s]", text_basename(file));

	return arena_dup(&input->made_names, name, strlen(name));
}

bool text_input_is_kernel_file(const char *file)
{
	const char *name = text_basename(file);

	return text_starts_with(name, "vmlinux") || text_starts_with(name, "[kernel") ||
	       text_starts_with(name, "[guest.kernel") || text_ends_with(name, ".ko") ||
	       strstr(name, ".ko.");
}

static uint32_t add_location(struct profile *profile, uint32_t name, uint32_t file,
			     const struct text_frame *frame)
{
	const struct profile_mapping mapping = { .filename = file };
	const struct profile_function function = {
		.name = name, .filename = profile_add_string(profile, frame->source)
	};
	const struct profile_line line = { profile_add_function(profile, &function), frame->line };

	return profile_add_location(
		profile, file ? profile_add_mapping(profile, &mapping, PROFILE_HAS_FUNCTIONS) : 0,
		0, &line, 1);
}

/* Most frames repeat an earlier one, and cost no lookup beyond their name's. */
static uint32_t add_frame(struct text_input *input, struct profile *profile,
			  const struct text_frame *frame)
{
	uint32_t file = profile_add_string(profile, frame->file);
	uint32_t name = profile_add_string(profile, frame->name);

	if (frame->source)
		return add_location(profile, name, file, frame);
	while (input->recent.len <= name)
		vec_push(&input->recent, (struct text_location){});

	struct text_location *recent = &input->recent.items[name];

	if (recent->profile != profile || recent->file != file)
		*recent = (struct text_location){ profile, file,
						  add_location(profile, name, file, frame) };
	return recent->id;
}

int text_input_add(struct text_input *input, struct profile *profile, const int64_t *values,
		   struct error *err)
{
	if (!profile)
		return error_msg(err, -E2BIG, "there are over %d maps or events", MAX_PROFILES);
	if (profile_check_sample_size(input->frames.len, input->labels.len, err) < 0)
		return error_code(err);
	input->locations.len = input->added_labels.len = 0;
	vec_for_each(frame, &input->frames)
		vec_push(&input->locations, add_frame(input, profile, frame));
	vec_for_each(label, &input->labels)
		vec_push(&input->added_labels,
			 label->text ? profile_label_str(profile, label->key, label->text) :
				       profile_label_num(profile, label->key, label->number));
	input->last_sample = profile_add_row(
		profile, input->locations.items, input->locations.len,
		profile_add_label_set(profile, input->added_labels.items, input->added_labels.len),
		values);
	input->frames.len = input->labels.len = 0;
	return profile_check_size(profile, err);
}

void text_input_reverse(struct text_frame *frames, size_t count)
{
	for (size_t i = 0; i < count / 2; i++) {
		struct text_frame frame = frames[i];

		frames[i] = frames[count - 1 - i];
		frames[count - 1 - i] = frame;
	}
}

void text_input_cut_offset(char *name)
{
	char *plus = strrchr(name, '+');

	if (!plus || plus == name)
		return;

	bool is_hex = text_starts_with(plus, "+0x");
	const char *digits = plus + (is_hex ? 3 : 1);

	if (*digits && !digits[strspn(digits, is_hex ? "0123456789abcdef" : "0123456789")])
		*plus = '\0';
}

bool text_input_integer(const char *text, int64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoll(text, &end, 10);
	return end != text && !*end && !errno;
}

void text_input_fini(struct text_input *input)
{
	interner_fini(&input->names);
	vec_fini(&input->frames);
	vec_fini(&input->labels);
	vec_fini(&input->locations);
	vec_fini(&input->added_labels);
	vec_fini(&input->recent);
	arena_fini(&input->made_names);
}

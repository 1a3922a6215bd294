/*
 * dtrace's aggregations by stack. An entry is indented: maybe a line of other keys, one
 * "MODULE`SYMBOL+OFFSET" for each frame from the leaf, and then its count on a line of its own.
 */
#include "profile/import/text_input.h"

#include "base/hash.h"
#include "base/text.h"
#include "profile/import/printings.h"

bool dtrace_is_frame(char *line)
{
	const char *last_word = strrchr(line, ' ') ?: "";
	int64_t count;

	return line[strcspn(line, "` ;")] == '`' && !text_input_integer(last_word, &count);
}

static bool is_kernel_module(const char *module)
{
	static const char *const kernels[] = { "unix", "genunix", "kernel", "mach_kernel" };

	for (size_t i = 0; i < ARRAY_SIZE(kernels); i++)
		if (strcmp(module, kernels[i]) == 0)
			return true;
	return text_starts_with(module, "kernel.") || text_input_is_kernel_file(module);
}

static void add_frame(struct text_input *input, char *line)
{
	char *name = strchr(line, '`');
	const char *module = name ? line : NULL;

	if (name)
		*name++ = '\0';
	name = name ?: line;
	text_input_cut_offset(name);
	if (module && text_starts_with(name, "0x"))
		name = text_input_unnamed(input, module);
	if (module && is_kernel_module(module))
		module = PROFILE_KERNEL_MAPPING;
	text_input_push(input, (struct text_frame){ name, module });
}

int dtrace_parse(struct text_input *input, struct error *err)
{
	static const struct profile_type_name type = { "count", "count" };
	AUTO(printings) struct printings printings = {};
	struct profile *profile = NULL;
	uint64_t key_hash = 0;
	bool is_probe_next = false;

	for (char *line; (line = text_input_line(input));) {
		int64_t value;

		if (!*line)
			continue;
		/* The script's own messages, and dtrace's table of the probes that fired. */
		if (!input->frames.len && (!input->line_is_indented || is_probe_next)) {
			is_probe_next = text_ends_with(line, "FUNCTION:NAME");
			continue;
		}
		if (strstr(line, "- Distribution -"))
			return error_msg(err, -EBADMSG,
					 "this is a histogram; aggregate with count() or sum()");
		if (text_input_integer(line, &value)) {
			profile = text_input_profile(input, "", &type, 1);
			if (text_input_add(input, profile, &value, err) < 0)
				return error_code(err);
			printings_add(&printings, key_hash, input->last_sample, value, false);
			key_hash = 0;
		} else if (input->frames.len || strchr(line, '`') || text_starts_with(line, "0x")) {
			key_hash = hash_bytes(line, strlen(line), key_hash);
			add_frame(input, line);
		} else {
			key_hash = hash_bytes(line, strlen(line), 0);
			input->labels.len = 0;
			vec_push(&input->labels, (struct text_label){ "key1", line });
		}
	}
	if (input->frames.len)
		return error_msg(err, -EBADMSG,
				 "the last stack has no count; the output may be cut off");
	printings_settle(&printings, profile, "the aggregation");
	return 0;
}

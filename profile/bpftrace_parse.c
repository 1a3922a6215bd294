/*
 * bpftrace's maps. An entry is "@name[KEY, ...]: VALUE", where a key that is a stack starts a new
 * line and has one indented line for each frame. Any other key becomes a label.
 */
#include "profile/text_input.h"

#include "base/text.h"

#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct entry {
	const char *map;
	size_t stack_start; /* of the stack being read, among the frames */
	int nr_keys;
};

bool bpftrace_starts_entry(char *line)
{
	return *line == '@' && line[1 + strspn(line + 1, NAME_CHARS)] == '[' &&
	       (strstr(line, "]:") || text_ends_with(line, "[") || text_ends_with(line, ","));
}

/* "symbol+12", "0x7f01", or in perf's style "7f01 symbol+12 (/lib/file)". */
static void add_frame(struct text_input *input, char *line)
{
	size_t digits = strspn(line, "0123456789abcdef");
	const char *file = NULL;

	if (digits >= 4 && line[digits] == ' ' && strcspn(line, "0123456789") < digits) {
		char *open = strstr(line + digits + 1, " (/") ?: strstr(line + digits + 1, " ([");

		if (open && text_ends_with(line, ")")) {
			open[strlen(open) - 1] = '\0';
			*open = '\0';
			file = open + 2;
		}
		file = digits == 16 && *line == 'f' ? PROFILE_KERNEL_MAPPING : file;
		line += digits + 1;
	}
	text_input_cut_offset(line);
	if (input->frames.len <= PROFILE_MAX_DEPTH)
		vec_push(&input->frames, (struct text_frame){ line, file });
}

/* Nothing marks a stack as the kernel's, but it begins where only the kernel's do. */
static bool is_kernel_frame(const struct text_frame *frame)
{
	static const char *const starts[] = { "entry_SYS",
					      "asm_",
					      "ret_from_fork",
					      "secondary_start",
					      "common_startup_",
					      "el0t_",
					      "el1h_",
					      "do_syscall_64",
					      "__secondary_switched",
					      "__primary_switched",
					      "start_kernel",
					      "cpu_startup_entry",
					      "0xffff8",
					      "0xffffff" };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (text_starts_with(frame->name, starts[i]))
			return *starts[i] != '0' || strlen(frame->name) == strlen("0x") + 16;
	return frame->file && strcmp(frame->file, PROFILE_KERNEL_MAPPING) == 0;
}

/* The kernel's stack goes to the leaf's end, whichever key it was. */
static void end_stack(struct text_input *input, struct entry *entry)
{
	struct text_frame *frames = input->frames.items;
	size_t start = entry->stack_start, end = input->frames.len;

	entry->stack_start = end;
	if (start == end || !is_kernel_frame(&frames[end - 1]))
		return;
	for (size_t i = start; i < end; i++)
		frames[i].file = PROFILE_KERNEL_MAPPING;
	text_input_reverse(frames, start);
	text_input_reverse(frames + start, end - start);
	text_input_reverse(frames, end);
}

static void add_keys(struct text_input *input, struct entry *entry, char *text)
{
	for (char *key; (key = strsep(&text, ","));) {
		struct text_label label = { .text = text_trim(key) };

		if (!*label.text || input->labels.len > PROFILE_MAX_LABELS)
			continue;
		snprintf(label.key, sizeof(label.key), "key%d", ++entry->nr_keys);
		vec_push(&input->labels, label);
	}
}

static char *last_close(char *line)
{
	char *last = NULL;

	for (char *at = line; (at = strstr(at, "]:")); at++)
		last = at;
	return last;
}

/* A count or a sum, or the total that stats() gives. A histogram has none on this line. */
static bool read_value(char *text, int64_t *value)
{
	char *total = strstr(text, "total ");

	if (total) {
		text = total + strcspn(total, "-0123456789");
		text[strspn(text, "-0123456789")] = '\0';
	}
	return text_input_integer(text_trim(text), value);
}

static int read_entry(struct text_input *input, char *line, struct error *err)
{
	struct entry entry = { .map = line };
	char *keys = strchr(line, '['), *close;
	size_t first_line = input->line_number;
	int64_t value;

	*keys++ = '\0';
	while (!(close = last_close(keys))) {
		add_keys(input, &entry, keys);
		while ((keys = text_input_line(input)) && *keys != ',' &&
		       !text_starts_with(keys, "]:") && (input->line_is_indented || !*keys))
			if (*keys)
				add_frame(input, keys);
		if (!keys || (*keys != ',' && *keys != ']'))
			return error_msg(err, -EBADMSG,
					 "the entry of %.60s from line %zu has no ']: COUNT'; the "
					 "output may be cut off",
					 entry.map, first_line);
		end_stack(input, &entry);
	}
	*close = '\0';
	add_keys(input, &entry, keys);
	if (read_value(close + 2, &value))
		return text_input_add(
			input,
			text_input_profile(input, entry.map,
					   &(struct profile_type_name){ entry.map, "count" }, 1),
			&value, err);
	if (input->frames.len && (value == INT64_MAX || value == INT64_MIN))
		return error_msg(err, -EBADMSG, "the count does not fit in 63 bits");
	input->frames.len = input->labels.len = 0;
	return *input->rest ? 0 : error_msg(err, -EBADMSG, "the output is cut off before a count");
}

int bpftrace_parse(struct text_input *input, struct error *err)
{
	struct profile_list *profiles = input->profiles;
	size_t kept = profiles->len;

	for (char *line; (line = text_input_line(input));)
		if (bpftrace_starts_entry(line) && read_entry(input, line, err) < 0)
			return error_code(err);
	for (size_t i = kept; i < profiles->len; i++) {
		if (interner_count(&profiles->items[i]->locations))
			profiles->items[kept++] = profiles->items[i];
		else
			profile_free(profiles->items[i]); /* a map with no stack among its keys */
	}
	profiles->len = kept;
	return 0;
}

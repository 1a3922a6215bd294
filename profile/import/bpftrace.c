/*
 * bpftrace's maps. An entry is "@name[KEY, ...]: VALUE", where a key that is a stack starts a new
 * line and has one indented line for each frame. Any other key becomes a label.
 *
 * Nothing marks a stack as the kernel's, and a short one may not show it. So all entries are read
 * first, and the stacks that do show it settle the matter for their key throughout the map.
 */
#include "profile/import/text_input.h"

#include <ctype.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/import/printings.h"

#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define NR_STACKS 2 /* in an entry; any more are joined to the second */

struct stack_key {
	bool has_frames, has_kernel_root, has_user_root, has_kernel_frame;
};

struct stack_map {
	const char *name;
	struct stack_key stacks[NR_STACKS];
	size_t last_line;
	struct profile *profile;
	struct printings printings;
};

/* Its frames and keys follow those of the entry before, in the parser's lists. */
struct entry {
	uint32_t map, nr_frames[NR_STACKS], nr_keys;
	uint32_t nr_stacks; /* empty ones too */
	bool follows_gap;
	size_t line;
	uint64_t key_hash;
	int64_t value;
};

struct frame_name {
	const char *name, *file;
};

struct parser {
	struct text_input *input;
	struct interner map_names;
	VEC(struct stack_map) maps;
	VEC(struct entry) entries;
	VEC(struct frame_name) frames;
	VEC(const char *) keys;
};

static void cleanup_parser(struct parser *p)
{
	vec_for_each(map, &p->maps)
		printings_fini(&map->printings);
	interner_fini(&p->map_names);
	vec_fini(&p->maps);
	vec_fini(&p->entries);
	vec_fini(&p->frames);
	vec_fini(&p->keys);
}

bool bpftrace_starts_entry(char *line)
{
	return *line == '@' && line[1 + strspn(line + 1, NAME_CHARS)] == '[' &&
	       (strstr(line, "]:") || text_ends_with(line, "[") || text_ends_with(line, ","));
}

/* "symbol+12", "0x7f01", or in perf's style "7f01 symbol+12 (/lib/file)". */
static struct frame_name read_frame(char *line)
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
	return (struct frame_name){ line, file };
}

static bool starts_with_any(const char *name, const char *const *starts)
{
	for (; *starts; starts++)
		if (*name == **starts && text_starts_with(name, *starts))
			return true;
	return false;
}

static bool is_kernel_root(const struct frame_name *frame)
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
					      NULL };

	return starts_with_any(frame->name, starts) ||
	       (text_starts_with(frame->name, "0xffff") &&
		strlen(frame->name) == strlen("0x") + 16) ||
	       (frame->file && strcmp(frame->file, PROFILE_KERNEL_MAPPING) == 0);
}

static bool is_user_root(const struct frame_name *frame)
{
	static const char *const starts[] = { "0x",	  "__libc_start", "start_thread",
					      "runtime.", "_Z",		  NULL };

	return !is_kernel_root(frame) &&
	       (frame->file || starts_with_any(frame->name, starts) || strstr(frame->name, "::") ||
		strcmp(frame->name, "main") == 0 || strcmp(frame->name, "_start") == 0);
}

/* For stacks that were cut short of their roots, as by kstack(3). */
static bool is_kernel_only(const char *name)
{
	static const char *const starts[] = {
		"__x64_sys_",	      "__arm64_sys_",	 "ksys_",      "vfs_", "__schedule",
		"finish_task_switch", "handle_mm_fault", "_raw_spin_", NULL
	};

	return starts_with_any(name, starts);
}

/* Returns the line after the frames, or NULL. */
static char *read_stack(struct parser *p, struct entry *entry, size_t *spacing)
{
	struct text_input *input = p->input;
	size_t which = entry->nr_stacks > 1, start = p->frames.len,
	       line_before = input->line_number;
	struct stack_key *key = &p->maps.items[entry->map].stacks[which];
	char *line;

	while ((line = text_input_line(input)) && *line != ',' && !text_starts_with(line, "]:") &&
	       (input->line_is_indented || !*line)) {
		if (!*line || entry->nr_frames[which] > PROFILE_MAX_DEPTH)
			continue;
		if (p->frames.len == start)
			*spacing = input->line_number - line_before;
		entry->key_hash = hash_bytes(line, strlen(line), entry->key_hash);
		entry->nr_frames[which]++;
		vec_push(&p->frames, read_frame(line));
		key->has_kernel_frame |= is_kernel_only(p->frames.items[p->frames.len - 1].name);
	}
	if (p->frames.len > start) {
		key->has_frames = true;
		key->has_kernel_root |= is_kernel_root(&p->frames.items[p->frames.len - 1]);
		key->has_user_root |= is_user_root(&p->frames.items[p->frames.len - 1]);
	}
	return line;
}

static int depth_after(char c, int depth)
{
	return strchr("<([{", c) ? depth + 1 : MAX(depth - !!strchr(">)]}", c), 0);
}

/* A key may hold commas within brackets, as in Box<int, char>. An empty key is a stack. */
static void read_keys(struct parser *p, struct entry *entry, char *text)
{
	int unclosed = 0;

	entry->key_hash = hash_bytes(text, strlen(text), entry->key_hash);
	for (const char *at = text; *at; at++)
		unclosed = depth_after(*at, unclosed);
	for (bool is_last = false; !is_last; text++) {
		char *key = text;

		for (int depth = 0; *text && (*text != ',' || (depth && !unclosed)); text++)
			depth = depth_after(*text, depth);
		is_last = !*text;
		*text = '\0';
		key = text_trim(key);
		if (!*key) {
			entry->nr_stacks++;
		} else if (entry->nr_keys <= PROFILE_MAX_LABELS) {
			vec_push(&p->keys, key);
			entry->nr_keys++;
		}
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

static int read_entry(struct parser *p, char *line, struct error *err)
{
	struct text_input *input = p->input;
	struct entry entry = { .line = input->line_number };
	char *keys = strchr(line, '['), *close;
	size_t spacing = SIZE_MAX; /* from one line to the next, as a file may be double-spaced */

	*keys++ = '\0';
	entry.map = interner_add_str(&p->map_names, line);
	if (entry.map == p->maps.len)
		vec_push(&p->maps, (struct stack_map){ line });
	while (!(close = last_close(keys))) {
		read_keys(p, &entry, keys);
		keys = read_stack(p, &entry, &spacing);
		if (!keys || (*keys != ',' && *keys != ']'))
			return error_msg(err, -EBADMSG,
					 "the entry of %.60s from line %zu has no ']: COUNT'; the "
					 "output may be cut off",
					 line, entry.line);
		keys += *keys == ',';
	}
	*close = '\0';
	read_keys(p, &entry, keys);
	entry.follows_gap = entry.line - p->maps.items[entry.map].last_line > spacing;
	p->maps.items[entry.map].last_line = input->line_number;
	if (read_value(close + 2, &entry.value)) {
		vec_push(&p->entries, entry);
		return 0;
	}
	if (spacing != SIZE_MAX && (entry.value == INT64_MAX || entry.value == INT64_MIN))
		return error_msg(err, -EBADMSG, "the count does not fit in 63 bits");
	if (*text_trim(close + 2) && spacing != SIZE_MAX &&
	    isdigit((unsigned char)*text_trim(close + 2)))
		return error_msg(err, -EBADMSG,
				 "'%.40s' is not a whole number; write the count as digits alone",
				 text_trim(close + 2));
	p->frames.len -= entry.nr_frames[0] + entry.nr_frames[1];
	p->keys.len -= entry.nr_keys;
	return *input->rest ? 0 : error_msg(err, -EBADMSG, "the output is cut off before a count");
}

/* Of two stacks, one is the kernel's. */
static bool is_kernel_key(const struct stack_map *map, size_t which)
{
	const struct stack_key *key = &map->stacks[which], *other = &map->stacks[!which];

	return key->has_kernel_root ||
	       (key->has_frames && !key->has_user_root && !other->has_kernel_root &&
		(key->has_kernel_frame || other->has_user_root));
}

static int add_entry(struct parser *p, const struct entry *entry, const struct frame_name *frames,
		     const char *const *keys, struct error *err)
{
	struct text_input *input = p->input;
	struct stack_map *map = &p->maps.items[entry->map];
	bool is_kernel_second = is_kernel_key(map, 1) && !is_kernel_key(map, 0);

	if (!map->stacks[0].has_frames && !map->stacks[1].has_frames)
		return 0;
	/* The kernel's stack goes to the leaf's end, whichever key it was. */
	for (size_t turn = 0; turn < NR_STACKS; turn++) {
		size_t which = turn ^ is_kernel_second;
		const struct frame_name *first = frames + (which ? entry->nr_frames[0] : 0);
		const char *kernel = is_kernel_key(map, which) ? PROFILE_KERNEL_MAPPING : NULL;

		for (const struct frame_name *it = first; it < first + entry->nr_frames[which];
		     it++)
			text_input_push(input, (struct text_frame){ it->name, kernel ?: it->file });
	}
	for (uint32_t i = 0; i < entry->nr_keys; i++) {
		struct text_label label = { .text = keys[i] };

		snprintf(label.key, sizeof(label.key), "key%u", i + 1);
		vec_push(&input->labels, label);
	}
	input->line_number = entry->line;
	map->profile = text_input_profile(input, map->name,
					  &(struct profile_type_name){ map->name, "count" }, 1);
	if (text_input_add(input, map->profile, &entry->value, err) < 0)
		return error_code(err);
	printings_add(&map->printings, entry->key_hash, input->last_sample, entry->value,
		      entry->follows_gap);
	return 0;
}

int bpftrace_parse(struct text_input *input, struct error *err)
{
	AUTO(parser) struct parser p = { input };
	size_t frame = 0, key = 0;

	for (char *line; (line = text_input_line(input));)
		if (bpftrace_starts_entry(line) && read_entry(&p, line, err) < 0)
			return error_code(err);
	vec_reserve(&p.frames, 1);
	vec_reserve(&p.keys, 1);
	vec_for_each(entry, &p.entries) {
		if (add_entry(&p, entry, p.frames.items + frame, p.keys.items + key, err) < 0)
			return error_code(err);
		frame += entry->nr_frames[0] + entry->nr_frames[1];
		key += entry->nr_keys;
	}
	vec_for_each(map, &p.maps) {
		printings_settle(&map->printings, map->profile, map->name);
		if (map->profile && map->stacks[0].has_frames && map->stacks[1].has_frames &&
		    !is_kernel_key(map, 0) && !is_kernel_key(map, 1))
			log_warn(
				"%.60s has two stacks and neither shows itself to be the kernel's, so "
				"the second is taken to call the first; put kstack first",
				map->name);
	}
	return 0;
}

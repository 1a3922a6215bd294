#include "store/names.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"

#define MERGING "merges-from-"

struct store_name store_name_of(struct store_entry entry)
{
	struct store_name name;
	int len =
		snprintf(name.text, sizeof(name.text), "%010" PRIu64 "-%" PRIu64 "-%" PRIu64 ".%s",
			 entry.id, entry.time_ns, entry.duration_ns,
			 entry.merges_from ? MERGING :
			 entry.unsent	   ? "unsent" :
					     "window");

	if (entry.merges_from)
		snprintf(name.text + len, sizeof(name.text) - (size_t)len, "%" PRIu64,
			 entry.merges_from);
	return name;
}

static bool parse_name(const char *name, struct store_entry *entry)
{
	uint64_t *fields[] = { &entry->id, &entry->time_ns, &entry->duration_ns };
	char *at = (char *)name;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		*fields[i] = strtoull(at, &at, 10);
		if (!*at++ || *fields[i] > INT64_MAX)
			return false;
	}
	entry->unsent = strcmp(at, "unsent") == 0;
	if (text_starts_with(at, MERGING))
		entry->merges_from = strtoull(at + strlen(MERGING), NULL, 10);
	return strcmp(name, store_name_of(*entry).text) == 0;
}

static int compare_entries(const void *a, const void *b)
{
	return COMPARE(((const struct store_entry *)a)->id, ((const struct store_entry *)b)->id);
}

static bool is_superseded(const struct store_entry *entry, const struct store_entries *merging)
{
	vec_for_each(by, merging)
		if (!entry->unsent && entry->id >= by->merges_from && entry->id <= by->id &&
		    entry->time_ns >= by->time_ns && entry->time_ns < by->time_ns + by->duration_ns)
			return true;
	return false;
}

int store_list(const char *path, struct store_entries *out, struct store_entries *superseded,
	       struct error *err)
{
	AUTO(dir) DIR *dir = opendir(path);
	AUTO(store_entries) struct store_entries plain = {}, merging = {};

	if (!dir)
		return error_set(err, -errno, "list %s", path);
	for (struct dirent *file; (file = readdir(dir));) {
		struct store_entry entry = {};
		struct stat st;

		if (!parse_name(file->d_name, &entry))
			continue;
		/*
		 * One that has just been sent has another name by now, and may not be listed again.
		 */
		if (fstatat(dirfd(dir), file->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			st = (struct stat){ .st_mode = entry.unsent ? S_IFREG : 0 };
		entry.size = (uint64_t)st.st_size;
		if (S_ISREG(st.st_mode))
			vec_push(entry.merges_from ? &merging : &plain, entry);
	}
	vec_append(out, merging.items, merging.len);
	vec_for_each(entry, &plain) {
		if (!is_superseded(entry, &merging))
			vec_push(out, *entry);
		else if (superseded)
			vec_push(superseded, *entry);
	}
	vec_sort(out, compare_entries);
	return 0;
}

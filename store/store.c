#include "store/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/memory.h"
#include "store/dir.h"

#define BLOCK_BYTES 4096

struct slot {
	struct store_entry entry;
	uint64_t file_id; /* in its name; entry.id differs only if two files had the same */
	uint8_t *memory;  /* the file's bytes, if the disk refused them */
	bool never_merge;
	bool gone; /* discarded, and still to be taken out of the list */
};

struct store {
	struct store_dir dir;
	struct store_limits limits;
	VEC(struct slot) slots;
	uint64_t last_id;
	uint64_t peak_bytes; /* the most that it has held on this disk */
	bool displaced;	     /* the directory went away, and is not yet made again */
	struct store_stats stats;
};

static struct store_name file_of(const struct slot *slot)
{
	struct store_entry entry = slot->entry;

	entry.id = slot->file_id;
	return store_name_of(entry);
}

/* Adds @slot to the totals, or takes it out with a @sign of -1. */
static void account(struct store *store, const struct slot *slot, int sign)
{
	uint64_t times = (uint64_t)(int64_t)sign;

	if (slot->memory)
		store->stats.memory_bytes += times * slot->entry.size;
	else
		store->stats.bytes += times * align_up(slot->entry.size, BLOCK_BYTES);
	if (slot->entry.unsent) {
		store->stats.unsent += times;
		store->stats.unsent_bytes += times * slot->entry.size;
	}
}

static void add_slot(struct store *store, struct slot slot)
{
	slot.file_id = slot.entry.id;
	account(store, &slot, 1);
	store->last_id = MAX(store->last_id, slot.entry.id);
	vec_push(&store->slots, slot);
}

static void discard(struct store *store, struct slot *slot)
{
	slot->gone = true;
	account(store, slot, -1);
	store->stats.evicted_unsent += slot->entry.unsent;
	if (slot->memory)
		free(slot->memory);
	else
		unlinkat(store->dir.fd, file_of(slot).text, 0);
}

static void forget_discarded(struct store *store)
{
	size_t kept = 0;

	vec_for_each(slot, &store->slots)
		if (!slot->gone)
			store->slots.items[kept++] = *slot;
	store->slots.len = kept;
}

static int compare_slots(const void *a, const void *b)
{
	return COMPARE(((const struct slot *)a)->entry.id, ((const struct slot *)b)->entry.id);
}

static struct slot *find_slot(const struct store *store, uint64_t id)
{
	const struct slot key = { .entry.id = id };

	if (!store->slots.len)
		return NULL;
	return bsearch(&key, store->slots.items, store->slots.len, sizeof(key), compare_slots);
}

/* The last step of a merge. If it fails, the file is as good under the name that it has. */
static void end_merge(struct store *store, struct store_entry *entry)
{
	struct store_entry plain = *entry;

	plain.merges_from = 0;
	if (renameat(store->dir.fd, store_name_of(*entry).text, store->dir.fd,
		     store_name_of(plain).text) == 0)
		*entry = plain;
}

static int scan(struct store *store, struct error *err)
{
	AUTO(store_entries) struct store_entries entries = {}, superseded = {};
	bool is_tidy = store->dir.lock_fd >= 0;

	if (store_list(store->dir.path, &entries, &superseded, err) < 0)
		return error_code(err);
	vec_for_each(entry, &superseded)
		is_tidy = is_tidy && unlinkat(store->dir.fd, store_name_of(*entry).text, 0) == 0;
	vec_for_each(entry, &entries) {
		if (entry->merges_from && is_tidy)
			end_merge(store, entry);
		add_slot(store, (struct slot){ *entry });
	}
	/* Files copied in from another store may repeat an id. */
	store->last_id = 0;
	vec_for_each(slot, &store->slots)
		store->last_id = slot->entry.id = MAX(slot->entry.id, store->last_id + 1);
	return 0;
}

static bool is_disk_full(int code)
{
	return code == -ENOSPC || code == -EDQUOT;
}

/* As opposed to a mistake in the settings. */
static bool is_disk_trouble(int code)
{
	return is_disk_full(code) || code == -EROFS || code == -EIO;
}

int store_open(const char *state_dir, struct store_limits limits, struct store **out,
	       struct error *err)
{
	AUTO(store) struct store *store = xmalloc(sizeof(*store));

	*store = (struct store){ .limits = limits };
	store_dir_init(&store->dir, state_dir);
	store->stats.degraded = store_dir_attach(&store->dir, err) < 0;
	if (store->stats.degraded && !is_disk_trouble(err->code))
		return error_code(err);
	/* What a read-only disk holds can still be sent. */
	if (store_dir_open(&store->dir) >= 0 && scan(store, err) < 0 && !store->stats.degraded)
		return error_code(err);
	*out = TAKE(store);
	return 0;
}

void store_set_limits(struct store *store, struct store_limits limits)
{
	store->limits = limits;
}

void store_free(struct store *store)
{
	if (!store)
		return;
	vec_for_each(slot, &store->slots)
		free(slot->memory);
	vec_fini(&store->slots);
	store_dir_fini(&store->dir);
	free(store);
}

static void evict(struct store *store, uint64_t now_unix_ns, bool spare_unsent)
{
	vec_for_each(slot, &store->slots) {
		uint64_t end_ns = slot->entry.time_ns + slot->entry.duration_ns;
		bool too_old = end_ns < now_unix_ns && now_unix_ns - end_ns > store->limits.age_ns;
		bool no_room =
			slot->memory ?
				store->stats.memory_bytes > memory_share(STORE_MAX_MEMORY_BYTES,
									 SHARE_UNSTORED_WINDOWS) :
				store->stats.bytes > store->limits.bytes && store->dir.lock_fd >= 0;
		bool spared =
			slot->entry.id == store->last_id || (spare_unsent && slot->entry.unsent);

		if (!slot->gone && (too_old || (no_room && !spared)))
			discard(store, slot);
	}
	forget_discarded(store);
}

/*
 * Trades the oldest history for @len bytes of a newer window. Whatever filled the disk may take all
 * that we free, so it gives up little at a time, and never goes below half of what it once held.
 */
static int write_making_room(struct store *store, const char *name, const void *data, size_t len)
{
	int code = store_dir_write(&store->dir, name, data, len, false);
	uint64_t wanted = align_up(len, BLOCK_BYTES), had = store->stats.bytes;

	store->peak_bytes = MIN(MAX(store->peak_bytes, had), store->limits.bytes);
	if (!is_disk_full(code))
		return code;
	vec_for_each(slot, &store->slots) {
		if (slot->entry.unsent || slot->gone)
			continue;
		if (had - store->stats.bytes >= wanted ||
		    store->stats.bytes - align_up(slot->entry.size, BLOCK_BYTES) <
			    store->peak_bytes / 2)
			break;
		discard(store, slot);
		store->stats.traded++;
	}
	return had == store->stats.bytes ? code :
					   store_dir_write(&store->dir, name, data, len, false);
}

static void move_memory_to_disk(struct store *store)
{
	vec_for_each(slot, &store->slots) {
		if (!slot->memory)
			continue;
		if (write_making_room(store, file_of(slot).text, slot->memory, slot->entry.size) <
		    0)
			return;
		account(store, slot, -1);
		free(TAKE(slot->memory));
		account(store, slot, 1);
	}
}

static bool has_vanished(const struct store *store, const struct slot *slot)
{
	struct slot unsent = *slot;

	/* The disk may have refused the new name of one that was sent. */
	unsent.entry.unsent = true;
	return !slot->memory && faccessat(store->dir.fd, file_of(slot).text, F_OK, 0) < 0 &&
	       errno == ENOENT && faccessat(store->dir.fd, file_of(&unsent).text, F_OK, 0) < 0;
}

/* Whoever deletes windows takes the oldest or the newest too, so two lookups usually do. */
static void forget_vanished(struct store *store)
{
	struct slot *slots = store->slots.items;

	if (!store->slots.len ||
	    (!has_vanished(store, slots) && !has_vanished(store, slots + store->slots.len - 1)))
		return;
	vec_for_each(slot, &store->slots) {
		if (!has_vanished(store, slot))
			continue;
		slot->gone = true;
		account(store, slot, -1);
		store->stats.vanished++;
		store->stats.vanished_unsent += slot->entry.unsent;
	}
	forget_discarded(store);
	store->peak_bytes = 0;
}

static int attach(struct store *store, struct error *err)
{
	store->displaced |= store_dir_is_stale(&store->dir);

	int code = store_dir_attach(&store->dir, err);

	store->stats.homeless =
		code == -EBUSY || (code < 0 && store->displaced && !is_disk_full(code));
	if (code < 0)
		return code;
	store->stats.nr_remade += store->displaced;
	store->displaced = false;
	forget_vanished(store);
	return 0;
}

static int write_window(struct store *store, struct store_entry entry, const struct bytes *data,
			struct error *err)
{
	if (attach(store, err) < 0)
		return error_code(err);

	int code = write_making_room(store, store_name_of(entry).text, data->items, data->len);

	return code < 0 ? error_set(err, code, "write a window to %s", store->dir.path) : 0;
}

int store_append(struct store *store, const struct stored_window *window, bool unsent,
		 struct error *err)
{
	struct slot slot = { { store->last_id + 1, window->time_ns, window->duration_ns, unsent } };
	AUTO(bytes) struct bytes data = { 0 };

	stored_window_encode(window, &data);
	slot.entry.size = data.len;

	int code = write_window(store, slot.entry, &data, err);

	/* The directory may be in the middle of being deleted. */
	if (code == -ENOENT)
		code = write_window(store, slot.entry, &data, err);
	store->stats.degraded = code < 0;
	if (code < 0 && unsent)
		slot.memory = xmemdup(data.items, data.len);
	if (code == 0 || unsent)
		add_slot(store, slot);
	if (code == 0)
		move_memory_to_disk(store);
	evict(store, window->time_ns + window->duration_ns, true);
	evict(store, window->time_ns + window->duration_ns, false);
	return code;
}

uint64_t store_last_id(const struct store *store)
{
	return store->last_id;
}

size_t store_count(const struct store *store)
{
	return store->slots.len;
}

struct store_entry store_entry(const struct store *store, size_t index)
{
	return store->slots.items[index].entry;
}

bool store_is_unsent(const struct store *store, uint64_t id)
{
	const struct slot *slot = find_slot(store, id);

	return slot && slot->entry.unsent;
}

int store_load(struct store *store, uint64_t id, struct stored_window *window, struct error *err)
{
	const struct slot *slot = find_slot(store, id);

	if (!slot)
		return error_set(err, -ENOENT, "window %" PRIu64, id);
	if (slot->memory)
		return stored_window_decode(slot->memory, slot->entry.size, window, err);
	if (stored_window_read(store->dir.fd, file_of(slot).text, window, err) < 0)
		return error_wrap(err, "%s", store->dir.path);
	return 0;
}

int store_settle(struct store *store, uint64_t id, struct error *err)
{
	struct slot *slot = find_slot(store, id);

	if (!slot || !slot->entry.unsent)
		return 0;

	struct store_name old_name = file_of(slot);

	account(store, slot, -1);
	slot->entry.unsent = false;
	account(store, slot, 1);
	if (slot->memory) {
		discard(store, slot);
		forget_discarded(store);
		return 0;
	}
	if (renameat(store->dir.fd, old_name.text, store->dir.fd, file_of(slot).text) < 0 &&
	    errno != ENOENT)
		return error_set(err, -errno, "rename %s/%s", store->dir.path, old_name.text);
	return 0;
}

bool store_may_merge(const struct store *store, size_t index)
{
	const struct slot *slot = &store->slots.items[index];

	return !slot->entry.unsent && !slot->entry.merges_from && !slot->never_merge;
}

void store_never_merge(struct store *store, size_t index)
{
	store->slots.items[index].never_merge = true;
}

static int replace_locked(struct store *store, struct slot *slots, size_t count,
			  const struct stored_window *merged, struct error *err)
{
	AUTO(bytes) struct bytes data = { 0 };
	struct slot *last = &slots[count - 1];

	stored_window_encode(merged, &data);

	struct store_entry entry = { last->file_id, merged->time_ns, merged->duration_ns,
				     .merges_from = MAX(slots->file_id, 1), .size = data.len };
	/* Hours may depend on a merged window, so it alone is synced. */
	int code =
		store_dir_write(&store->dir, store_name_of(entry).text, data.items, data.len, true);

	if (code < 0)
		return error_set(err, code, "write a window to %s", store->dir.path);
	for (size_t i = 0; i < count; i++)
		discard(store, &slots[i]);
	end_merge(store, &entry);
	entry.id = last->entry.id;
	*last = (struct slot){ entry, last->file_id };
	account(store, last, 1);
	forget_discarded(store);
	return 0;
}

int store_replace(struct store *store, size_t first, size_t count,
		  const struct stored_window *merged, struct error *err)
{
	if (flock(store->dir.fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return error_set(err, -EWOULDBLOCK, "lock %s", store->dir.path);

	int code = replace_locked(store, store->slots.items + first, count, merged, err);

	flock(store->dir.fd, LOCK_UN);
	return code;
}

struct store_limits store_get_limits(const struct store *store)
{
	return store->limits;
}

struct store_stats store_get_stats(const struct store *store)
{
	return store->stats;
}

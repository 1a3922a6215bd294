#include "agent/delivery/outbox.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"

#define NEVER UINT64_MAX
#define SHORTAGE_PAUSE_NS NS_PER_SEC

/* Hosts cloned from one image can share a name and a machine-id, but not a boot id. */
uint64_t outbox_host_id(void)
{
	AUTO(bytes) struct bytes boot_id = { 0 };
	struct utsname host = { 0 };
	struct error err;

	if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 4096, &boot_id, &err) < 0)
		return hash_u64(clock_mono_ns());
	uname(&host);
	return hash_bytes(host.nodename, strlen(host.nodename),
			  hash_bytes(boot_id.items, boot_id.len, 0));
}

struct outbox_pace outbox_pace_of(uint64_t host_id, uint64_t interval_ns, uint64_t backlog_rate)
{
	if (!interval_ns)
		return (struct outbox_pace){ 0 };
	return (struct outbox_pace){
		.turn_ns = hash_u64(host_id) % MIN(interval_ns, OUTBOX_MAX_SPREAD_NS),
		.backlog_gap_ns = interval_ns / MAX(backlog_rate, 1),
	};
}

void outbox_settle(struct outbox *outbox, uint64_t id, bool too_old)
{
	struct error err;

	if (too_old)
		log_warn("window %" PRIu64 " is too old for the server; it stays in the store", id);
	outbox->nr_given_up += too_old;
	if (store_settle(outbox->store, id, &err) < 0)
		log_warn("%s; a restart may send this window again", err.text);
}

/* Returns false if the window could not be read now, but may be later. */
static bool hand_over(struct outbox *outbox, struct uploader *uploader, uint64_t id, bool fresh)
{
	AUTO(stored_window) struct stored_window window = { 0 };
	struct error err;
	int code = store_load(outbox->store, id, &window, &err);

	if (code == 0) {
		uploader_add(uploader, uploader_encode(uploader, id, &window), fresh);
		return true;
	}
	log_warn("a stored window cannot be sent: %s", err.text);
	if (code == -EMFILE || code == -ENFILE || code == -ENOMEM)
		return false;
	outbox->nr_given_up++;
	outbox_settle(outbox, id, false);
	return true;
}

static void release_fresh(struct outbox *outbox, struct uploader *uploader)
{
	struct upload *upload = TAKE(outbox->fresh);

	if (!upload)
		return;
	if (uploader_can_send(uploader, upload)) {
		uploader_add(uploader, upload, true);
		return;
	}
	if (store_is_unsent(outbox->store, upload->id))
		hand_over(outbox, uploader, upload->id, true);
	upload_free(upload);
}

void outbox_add_fresh(struct outbox *outbox, struct uploader *uploader,
		      const struct stored_window *window, uint64_t now_ns)
{
	release_fresh(outbox, uploader);
	outbox->fresh = uploader_encode(uploader, store_last_id(outbox->store), window);
	outbox->fresh_due_ns = now_ns + outbox->pace.turn_ns;
}

static bool find_oldest(const struct outbox *outbox, const struct uploader *uploader,
			uint64_t after_id, struct store_entry *entry)
{
	uint64_t nr_unsent = store_get_stats(outbox->store).unsent;
	bool found = false;

	/* From the end, since the unsent ones are usually the last few of thousands. */
	for (size_t i = store_count(outbox->store); i-- > 0 && nr_unsent;) {
		struct store_entry each = store_entry(outbox->store, i);

		nr_unsent -= each.unsent;
		if (each.unsent && each.id > after_id &&
		    !(outbox->fresh && each.id == outbox->fresh->id) &&
		    !uploader_has_window(uploader, each.id)) {
			*entry = each;
			found = true;
		}
	}
	return found;
}

/* In rotation, so that a window which always fails does not keep those behind it waiting. */
static bool find_next(const struct outbox *outbox, const struct uploader *uploader,
		      struct store_entry *entry)
{
	return find_oldest(outbox, uploader, outbox->backlog_id, entry) ||
	       find_oldest(outbox, uploader, 0, entry);
}

static uint64_t feed_backlog(struct outbox *outbox, struct uploader *uploader, uint64_t now_ns)
{
	struct store_entry entry;

	while (uploader_wants_backlog(uploader) && find_next(outbox, uploader, &entry)) {
		if (now_ns < outbox->backlog_due_ns)
			return outbox->backlog_due_ns;
		outbox->backlog_id = entry.id;
		if (uploader_is_too_old(uploader, entry.time_ns))
			outbox_settle(outbox, entry.id, true);
		else if (hand_over(outbox, uploader, entry.id, false))
			outbox->backlog_due_ns = now_ns + outbox->pace.backlog_gap_ns;
		else
			outbox->backlog_due_ns = now_ns + SHORTAGE_PAUSE_NS;
	}
	return NEVER;
}

uint64_t outbox_feed(struct outbox *outbox, struct uploader *uploader, uint64_t now_ns)
{
	if (now_ns >= outbox->fresh_due_ns)
		release_fresh(outbox, uploader);

	uint64_t due_ns = feed_backlog(outbox, uploader, now_ns);

	return outbox->fresh ? MIN(due_ns, outbox->fresh_due_ns) : due_ns;
}

void outbox_hurry(struct outbox *outbox)
{
	outbox->pace = (struct outbox_pace){ 0 };
	outbox->fresh_due_ns = outbox->backlog_due_ns = 0;
}

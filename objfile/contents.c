#include "objfile/contents.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"

static uint64_t first_lines_due_ns(const struct contents_table *table, struct index *index,
				   const struct index_reply *reply, int lines_fd)
{
	struct index *lines;
	struct error err;

	/* Go's own tables are in the first index, and serve in place of DWARF. */
	if (table->skip_debug_info || index_has_lines(index))
		return UINT64_MAX;
	if (lines_fd >= 0 && index_open(lines_fd, &lines, &err) == 0) {
		index_attach_lines(index, lines);
		return UINT64_MAX;
	}
	return reply->may_have_lines ? 0 : clock_mono_ns() + table->recheck_ns;
}

struct contents *contents_acquire(struct contents_table *table, struct index_reply *reply,
				  struct index_fds fds, uint32_t serial)
{
	struct file_identity identity = reply->identity;
	struct contents *contents = map_get(&table->by_identity, identity.low);

	if (!contents || !file_identity_equal(contents->identity, identity)) {
		struct contents fresh = { identity, reply->program, .serial = serial };

		if (fds.index < 0) {
			error_set(&reply->err, -EMFILE, "receive its index");
			return NULL;
		}
		if (index_open(fds.index, &fresh.index, &reply->err) < 0)
			return NULL;
		fresh.lines_due_ns = first_lines_due_ns(table, fresh.index, reply, fds.lines);
		contents = xmemdup(&fresh, sizeof(fresh));
		map_put(&table->by_identity, identity.low, contents);
	}
	contents->users++;
	return contents;
}

void contents_release(struct contents_table *table, struct contents *contents)
{
	if (!contents || --contents->users)
		return;
	if (map_get(&table->by_identity, contents->identity.low) == contents)
		map_remove(&table->by_identity, contents->identity.low);
	index_free(contents->index);
	free(contents);
}

bool contents_claim_lines(struct contents *contents)
{
	if (contents->lines_due_ns == UINT64_MAX || clock_mono_ns() < contents->lines_due_ns)
		return false;
	contents->lines_due_ns = UINT64_MAX;
	return true;
}

void contents_settle_lines(const struct contents_table *table, struct contents *contents,
			   struct index_reply *reply, int lines_fd, const char *path)
{
	struct index *lines;

	if (!reply->err.code && index_open(lines_fd, &lines, &reply->err) == 0) {
		index_attach_lines(contents->index, lines);
		return;
	}

	int code = reply->err.code;
	bool routine = code == -ENODATA || code == -ENOENT || code == -ESTALE || code == -EALREADY;
	bool for_good = code == -ECANCELED || code == -EBADMSG || code == -EFBIG;

	if (!for_good)
		contents->lines_due_ns = clock_mono_ns() + table->recheck_ns;
	if (routine || contents->lines_logged) {
		log_debug("no lines for %s: %s", path, reply->err.text);
		return;
	}
	log_warn("no lines or inlined frames for %s: %s", path, reply->err.text);
	contents->lines_logged = true;
}

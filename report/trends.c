#include "report/trends.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/unnamed.h"
#include "report/stable_name.h"
#include "report/units.h"
#include "store/history.h"

struct loader {
	const struct selection *selection;
	bool with_functions, needs_stacks;
	struct trends *trends;
	struct store_entry entry;
	struct map numbers;	    /* by service and measure: the trend's index plus one */
	struct interner raw_names;  /* of functions */
	VEC(uint32_t) stable_names; /* by raw name */
};

static void cleanup_loader(struct loader *l)
{
	map_fini(&l->numbers);
	interner_fini(&l->raw_names);
	vec_fini(&l->stable_names);
}

static uint32_t add_word(struct trends *trends, const char *text)
{
	AUTO(free)
	char *repaired = utf8_valid(text, strlen(text)) ? NULL : utf8_repair(text, strlen(text));

	return interner_add_str(&trends->words, repaired ?: text);
}

static uint32_t function_id(struct loader *l, const char *name)
{
	uint32_t raw = interner_add_str(&l->raw_names, name);

	if (raw == l->stable_names.len) {
		AUTO(free) char *copy = xstrdup(name);
		char *offset = unnamed_offset(copy);

		if (offset)
			memcpy(offset, "]", 2);
		stable_name(copy);
		vec_push(&l->stable_names, add_word(l->trends, copy));
	}
	return l->stable_names.items[raw];
}

static void begin_window(void *ctx, unsigned int measures)
{
	struct loader *l = ctx;

	vec_push(&l->trends->windows, (struct trend_window){ l->entry, measures });
}

/* NULL if the service is not wanted. */
static struct trend *find_trend(struct loader *l, const struct digest_row *row)
{
	struct trends *trends = l->trends;
	uint32_t service = add_word(trends, row->service);
	uint64_t key = (uint64_t)service * NR_DIGEST_MEASURES + row->measure;

	if (!map_get_num(&l->numbers, key)) {
		AUTO(labels) struct labels labels = {};

		labels_set(&labels, PROFILE_LABEL_SERVICE, row->service);
		if (!l->needs_stacks && !selection_matches_labels(l->selection, &labels))
			return NULL;
		vec_push(&trends->all,
			 (struct trend){ trends_word(trends, service), row->measure });
		map_put_num(&l->numbers, key, trends->all.len);
	}
	return &trends->all.items[map_get_num(&l->numbers, key) - 1];
}

static void add_row(void *ctx, const struct digest_row *row)
{
	struct loader *l = ctx;
	struct trend *trend = find_trend(l, row);
	size_t count = l->with_functions ? row->nr_functions : 0;

	if (!trend)
		return;
	vec_push(&trend->points,
		 (struct trend_point){ (uint32_t)l->trends->windows.len - 1,
				       add_word(l->trends, row->version), (double)row->total,
				       (double)row->grain, (uint32_t)trend->parts.len,
				       (uint32_t)count });
	for (size_t i = 0; i < count; i++)
		vec_push(&trend->parts, (struct trend_part){ function_id(l, row->functions[i].name),
							     (float)row->functions[i].value });
}

static bool passes(const void *selection, const struct labels *common,
		   const struct profile *profile, const struct profile_sample *sample)
{
	return selection_matches(selection, common, profile, sample);
}

static int add_window(struct loader *l, const struct history *history, struct error *err)
{
	AUTO(bytes) struct bytes digest = {};
	AUTO(stored_window) struct stored_window window = {};

	if (l->needs_stacks || !history_load_digest(history, l->entry, &digest)) {
		if (history_load(history, l->entry, &window, err) < 0)
			return error_code(err);
		digest_make(&window, l->needs_stacks ? passes : NULL, l->selection, &digest);
	}
	if (!digest_read(digest.items, digest.len,
			 &(struct digest_visitor){ begin_window, add_row, l }))
		return error_msg(err, -EBADMSG, "the digest of %s is malformed",
				 store_name_of(l->entry).text);
	return 0;
}

static int load(struct loader *l, const char *path, struct error *err)
{
	AUTO(history) struct history history = {};

	if (history_open(&history, path, err) < 0)
		return error_code(err);
	if (!history.entries.len)
		return error_msg(err, -ENOENT, "%s has no windows; is the daemon running?", path);
	vec_for_each(entry, &history.entries) {
		if (!selection_overlaps(l->selection, entry->time_ns, entry->duration_ns))
			continue;
		l->entry = *entry;

		int code = add_window(l, &history, err);

		if (code == -EACCES)
			return code;
		if (code < 0 && code != -ENOENT)
			log_warn("leaving out a window: %s", err->text);
	}

	struct store_entry last = history.entries.items[history.entries.len - 1];

	if (!l->trends->windows.len)
		return error_msg(err, -ENOENT, "%s has nothing from that time; it covers %s to %s",
				 path, units_time(history.entries.items->time_ns).text,
				 units_time(last.time_ns + last.duration_ns).text);
	return 0;
}

int trends_load(const struct selection *selection, bool with_functions, struct trends *out,
		struct error *err)
{
	AUTO(loader) struct loader l = { selection, with_functions, .trends = out };

	vec_for_each(test, &selection->tests)
		l.needs_stacks |= strcmp(test->key, PROFILE_LABEL_SERVICE) != 0;
	interner_add_str(&out->words, "");

	int code = load(&l, *selection->paths.items, err);

	return code == -EACCES ? error_remedy(err, "the store is for root and the group smolder") :
				 code;
}

void trends_fini(struct trends *trends)
{
	vec_for_each(trend, &trends->all) {
		vec_fini(&trend->points);
		vec_fini(&trend->parts);
	}
	vec_fini(&trends->all);
	vec_fini(&trends->windows);
	interner_fini(&trends->words);
}

#include "report/load.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "profile/lives.h"
#include "profile/merger.h"
#include "profile/transform.h"
#include "report/label_keys.h"
#include "report/process_time.h"
#include "report/units.h"
#include "store/history.h"

/* The profiles of one set of types. */
struct group {
	struct merger *merger;
	struct profile *only; /* a first that needs no change is merged only if a second comes */
	const char *path;     /* of the first */
};

struct input_span {
	uint64_t time_ns, duration_ns;
	bool has_match;
};

struct loader {
	const struct selection *selection;
	const struct load_options *options;
	struct dataset *dataset;
	VEC(struct group) groups;
	struct dataset passed_over;   /* the first profile of each sort that lacks the type */
	VEC(struct input_span) spans; /* of the inputs that count */
	struct process_time process_times[NR_PROFILE_KINDS + 1];
	struct input_span shared; /* the longest input that the other side has too */

	uint64_t slot_start_ns, slot_step_ns; /* with no step, each time has a slot */
	struct map slots, matched_pids;
	struct interner label_keys; /* of the samples before the first that matched */
	bool had_match;

	/* The input being added. */
	const char *path;
	struct labels common;
	const struct profile *lives;
	bool is_window, has_match;
};

static void cleanup_loader(struct loader *l)
{
	vec_for_each(group, &l->groups) {
		merger_free(group->merger);
		profile_free(group->only);
	}
	vec_fini(&l->groups);
	dataset_fini(&l->passed_over);
	for (size_t kind = 0; kind < ARRAY_SIZE(l->process_times); kind++)
		process_time_fini(&l->process_times[kind]);
	map_fini(&l->slots);
	map_fini(&l->matched_pids);
	interner_fini(&l->label_keys);
	vec_fini(&l->spans);
	labels_fini(&l->common);
}

static bool wants(void *ctx, const struct profile *profile, const struct profile_sample *sample)
{
	struct loader *l = ctx;
	bool matches = selection_matches(l->selection, &l->common, profile, sample);
	uint64_t pid = l->is_window ? (uint64_t)lives_pid_of(profile, sample) : 0;

	if (matches && pid)
		map_put_num(&l->matched_pids, pid, true);
	/* A life has no thread's name, but its empty heap outdates that thread's blocks too. */
	if (!matches && profile == l->lives && map_get_num(&l->matched_pids, pid))
		matches = !selection_can_judge(l->selection, &l->common, profile, sample);
	l->has_match |= matches;
	l->had_match |= matches;
	if (l->had_match)
		return matches;
	label_keys_add(&l->label_keys, profile, sample->labels, sample->nr_labels);
	vec_for_each(label, &l->common)
		interner_add_str(&l->label_keys, label->key);
	return false;
}

/* Returns its number, or 0 for none. */
static size_t add_slot(struct loader *l, uint64_t time_ns, uint64_t duration_ns)
{
	uint64_t key = l->slot_step_ns ? (time_ns - l->slot_start_ns) / l->slot_step_ns : time_ns;

	if (!l->options->with_slots || !time_ns)
		return 0;
	if (!map_get_num(&l->slots, key)) {
		vec_push(&l->dataset->slots, (struct time_slot){ time_ns });
		map_put_num(&l->slots, key, l->dataset->slots.len);
	}

	struct time_slot *slot = &l->dataset->slots.items[map_get_num(&l->slots, key) - 1];

	slot->start_ns = MIN(slot->start_ns, time_ns);
	slot->end_ns = MAX(slot->end_ns, time_ns + duration_ns);
	slot->covered_ns = MIN(slot->covered_ns + duration_ns, slot->end_ns - slot->start_ns);
	return map_get_num(&l->slots, key);
}

static const struct profile *sample_of(const struct group *group)
{
	return group->only ?: merger_peek(group->merger);
}

static struct group *find_group(struct loader *l, const struct profile *profile)
{
	struct error ignored;

	vec_for_each(group, &l->groups)
		if (profile_check_compatible(sample_of(group), profile, &ignored) == 0)
			return group;
	return NULL;
}

static int merge_into(struct loader *l, struct group *group, const struct profile *profile,
		      size_t slot, struct error *err)
{
	struct merger_input input = { profile, l->options->edits,
				      l->selection->tests.len ? wants : NULL, l, l->is_window };

	l->lives = profile->lives;
	input.edits.added = &l->common;
	input.edits.rebase = true;
	input.edits.number_key = slot ? DATASET_SLOT_LABEL : NULL;
	input.edits.number = (int64_t)slot;
	return merger_add(group->merger, &input, err);
}

static bool has_type(struct loader *l, struct profile **profile)
{
	struct dataset alone = { .profiles = { profile, 1 } };
	struct measure found;
	struct error ignored;

	if (!l->options->type || dataset_find(&alone, l->options->type, &found, &ignored) == 0)
		return true;
	vec_for_each(other, &l->passed_over.profiles)
		if (profile_check_compatible(*other, *profile, &ignored) == 0)
			return false;
	vec_push(&l->passed_over.profiles, TAKE(*profile));
	return false;
}

/* It may take over *@profile. */
static int add_profile(struct loader *l, struct profile **profile, size_t slot, struct error *err)
{
	const struct copier_edits *edits = &l->options->edits;
	struct group *group = find_group(l, *profile);

	if (l->selection->is_of_processes) {
		if (l->is_window)
			lives_guess(*profile);
		process_time_add(&l->process_times[(*profile)->kind], l->selection, &l->common,
				 *profile);
	}
	if (!group) {
		vec_push(&l->groups, (struct group){ merger_new(), .path = l->path });
		group = &l->groups.items[l->groups.len - 1];
		if (!l->is_window && !slot && !l->selection->tests.len && !edits->drop_keys &&
		    !edits->renames) {
			group->only = TAKE(*profile);
			return 0;
		}
	}

	AUTO(profile) struct profile *first = TAKE(group->only);
	const struct merger_input unchanged = { first, { .rebase = true } };

	if ((first && merger_add(group->merger, &unchanged, err) < 0) ||
	    merge_into(l, group, *profile, slot, err) < 0)
		return error_code(err);
	return profile_check_size(merger_peek(group->merger), err);
}

/* An input may bring several sorts of profile, but must have one in common with those before it. */
static int check_fits(struct loader *l, struct profile *const *profiles, size_t count,
		      struct error *err)
{
	const struct profile *misfit = NULL;

	for (size_t i = 0; i < count; i++) {
		if (profiles[i] && find_group(l, profiles[i]))
			return 0;
		misfit = misfit ?: profiles[i];
	}
	if (!misfit || !l->groups.len || (l->is_window && l->dataset->of_windows) ||
	    profile_check_compatible(sample_of(l->groups.items), misfit, err) == 0)
		return 0;
	error_prepend(err, "with %s", l->groups.items->path);
	return error_remedy(err, "give files of one type");
}

/*
 * A window that spans the boundary between two ranges mixes what was before with what came after.
 * Ranges that overlap are meant to share windows.
 */
static bool is_on_neither_side(struct loader *l, uint64_t time_ns, uint64_t duration_ns)
{
	const struct selection *own = l->selection, *other = l->options->other_side;

	if (!other || !selection_differs_only_in_time(own, other) ||
	    !selection_overlaps(other, time_ns, duration_ns))
		return false;
	if (duration_ns >= l->shared.duration_ns)
		l->shared = (struct input_span){ time_ns, duration_ns };
	return own->until_ns <= other->since_ns || other->until_ns <= own->since_ns;
}

static int add_input(struct loader *l, struct profile **profiles, size_t count, struct error *err)
{
	uint64_t time_ns = profiles[0]->time_ns, duration_ns = profiles[0]->duration_ns;

	if (!time_ns && selection_has_range(l->selection))
		return error_msg(err, -EINVAL,
				 "it does not say when it was taken; leave out the times");
	if (!selection_overlaps(l->selection, time_ns, duration_ns) ||
	    is_on_neither_side(l, time_ns, duration_ns))
		return 0;
	for (size_t i = 0; i < count; i++)
		if (!has_type(l, &profiles[i]))
			profile_free(TAKE(profiles[i]));
	if (check_fits(l, profiles, count, err) < 0)
		return error_code(err);

	size_t slot = 0, nr_added = 0;

	l->has_match = false;
	for (size_t i = 0; i < count; i++) {
		if (profiles[i] && !nr_added++)
			slot = add_slot(l, time_ns, duration_ns);
		if (profiles[i] && add_profile(l, &profiles[i], slot, err) < 0)
			return error_code(err);
	}
	l->dataset->of_windows |= l->is_window;
	if (nr_added || l->is_window)
		vec_push(&l->spans, (struct input_span){ time_ns, duration_ns, l->has_match });
	return 0;
}

static int add_window(struct loader *l, struct stored_window *window, struct error *err)
{
	labels_fini(&l->common);
	l->common = window->labels;
	window->labels = (struct labels){};
	l->is_window = true;
	return window->profiles.len ?
		       add_input(l, window->profiles.items, window->profiles.len, err) :
		       0;
}

static int load_file(struct loader *l, int fd, struct error *err)
{
	AUTO(bytes) struct bytes data = {};
	AUTO(profile_list) struct profile_list profiles = {};
	AUTO(stored_window) struct stored_window window = {};
	struct stat st;
	int code = fstat(fd, &st) == 0 && (uint64_t)st.st_size > INPUT_MAX_BYTES ?
			   -EFBIG :
			   file_read_fd(fd, INPUT_MAX_BYTES, &data);

	if (code == -EFBIG)
		return error_msg(err, code,
				 "it is over the limit of %zu MiB; split it, or fold its stacks",
				 INPUT_MAX_BYTES >> 20);
	if (code < 0)
		return error_set(err, code, "cannot read it");
	if (stored_window_detect(data.items, data.len))
		return stored_window_decode(data.items, data.len, &window, err) ?:
			       add_window(l, &window, err);
	if (input_decode(&data, &profiles, err) < 0)
		return error_code(err);
	vec_fini(&data);
	labels_fini(&l->common);
	l->is_window = false;
	return add_input(l, profiles.items, profiles.len, err);
}

/* Leaves only the chosen ones in @entries. */
static int choose_windows(struct loader *l, struct store_entries *entries, struct error *err)
{
	uint64_t first_ns = UINT64_MAX, last_ns = 0, kept_from_ns = UINT64_MAX, kept_until_ns = 0;
	size_t kept = 0;

	if (!entries->len)
		return error_msg(err, -ENOENT,
				 "it has no windows; is the daemon running? Or give a file");
	vec_for_each(entry, entries) {
		kept_from_ns = MIN(kept_from_ns, entry->time_ns);
		kept_until_ns = MAX(kept_until_ns, entry->time_ns + entry->duration_ns);
		if (!selection_overlaps(l->selection, entry->time_ns, entry->duration_ns))
			continue;
		first_ns = MIN(first_ns, entry->time_ns);
		last_ns = MAX(last_ns, entry->time_ns);
		entries->items[kept++] = *entry;
	}
	entries->len = kept;
	if (!kept)
		return error_msg(err, -ENOENT, "it has nothing from that time; it covers %s to %s",
				 units_time(kept_from_ns).text, units_time(kept_until_ns).text);
	if (kept > DATASET_MAX_SLOTS && !l->slots.len) {
		l->slot_start_ns = first_ns;
		l->slot_step_ns = (last_ns - first_ns) / DATASET_MAX_SLOTS + 1;
	}
	return 0;
}

/* A diff judges noise by the count of CPU samples, or else by the period, so those stay true. */
static void scale_window(struct stored_window *window, double scale)
{
	vec_for_each(it, &window->profiles) {
		struct profile *profile = *it;
		bool is_cpu = profile->kind == PROFILE_CPU;

		for (size_t type = is_cpu; type < profile->types.len; type++) {
			if (profile_type_is_snapshot(profile, type))
				continue;
			for (size_t at = type; at < profile->values.len; at += profile->types.len)
				profile->values.items[at] =
					llround((double)profile->values.items[at] * scale);
		}
		profile->period = llround((double)profile->period * scale);
	}
}

static int compare_picks(const void *a, const void *b)
{
	return COMPARE(((const struct load_pick *)a)->id, ((const struct load_pick *)b)->id);
}

/* 0 for a window that is not to be read. */
static double scale_of(const struct load_picks *picks, uint64_t id)
{
	const struct load_pick *pick = picks && picks->len ?
					       bsearch(&(struct load_pick){ id }, picks->items,
						       picks->len, sizeof(*pick), compare_picks) :
					       NULL;

	return pick ? pick->scale : !picks;
}

static int load_store(struct loader *l, struct error *err)
{
	AUTO(history) struct history history = {};

	if (history_open(&history, l->path, err) < 0 ||
	    choose_windows(l, &history.entries, err) < 0)
		return error_code(err);
	vec_for_each(entry, &history.entries) {
		AUTO(stored_window) struct stored_window window = {};
		double scale = scale_of(l->options->picks, entry->id);
		int code = scale ? history_load(&history, *entry, &window, err) : -ENOENT;

		if (code == 0 && scale != 1)
			scale_window(&window, scale);
		if (code == -EACCES || (code == 0 && add_window(l, &window, err) < 0))
			return error_code(err);
		if (code < 0 && code != -ENOENT)
			log_warn("leaving out a window: %s", err->text);
	}
	return 0;
}

static int load_path(struct loader *l, const char *path, struct error *err)
{
	bool is_stdin = strcmp(path, "-") == 0;
	AUTO(fd)
	int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat st;

	l->path = is_stdin ? "stdin" : path;
	if (fd < 0 || fstat(fd, &st) < 0)
		(void)error_set(err, -errno, "cannot open it");
	else if ((S_ISDIR(st.st_mode) ? load_store(l, err) : load_file(l, fd, err)) == 0)
		return 0;
	if (err->code == -EACCES && (stat(path, &st) < 0 || S_ISDIR(st.st_mode)))
		error_append(err, "the store is for root and the group smolder");
	return error_wrap(err, "%s", l->path);
}

/* CPU time comes first, and so is what people get unless they ask. */
static void add_in_order(struct profile_list *list, struct profile *profile)
{
	size_t at = list->len;

	vec_push(list, profile);
	for (; at && list->items[at - 1]->kind > profile->kind; at--)
		list->items[at] = list->items[at - 1];
	list->items[at] = profile;
}

/* A version that has run for an hour has no rate in the rest of the day. */
static void keep_lifetime(struct loader *l)
{
	uint64_t start_ns = UINT64_MAX, end_ns = 0;
	size_t kept = 0;

	vec_for_each(span, &l->spans) {
		if (span->has_match && span->time_ns) {
			start_ns = MIN(start_ns, span->time_ns);
			end_ns = MAX(end_ns, span->time_ns + span->duration_ns);
		}
	}
	vec_for_each(span, &l->spans)
		if (span->has_match ||
		    (l->dataset->of_windows && span->time_ns >= start_ns && span->time_ns < end_ns))
			l->spans.items[kept++] = *span;
	l->spans.len = kept;
	for (size_t i = 0; end_ns && i < l->dataset->profiles.len; i++) {
		l->dataset->profiles.items[i]->time_ns = start_ns;
		l->dataset->profiles.items[i]->duration_ns = end_ns - start_ns;
	}
}

static uint64_t time_covered(const struct loader *l)
{
	uint64_t sum_ns = 0;

	vec_for_each(span, &l->spans) {
		if (!span->duration_ns)
			return 0;
		sum_ns += span->duration_ns;
	}
	return sum_ns;
}

int load_refuse_shared(uint64_t time_ns, uint64_t duration_ns, struct error *err)
{
	return error_msg(
		err, -EINVAL,
		"this would compare the data from %s to %s with itself, as a window cannot "
		"be split and older ones are merged; choose ranges that are further apart",
		units_time(time_ns).text, units_time(time_ns + duration_ns).text);
}

static int refuse_tests(const struct loader *l, struct error *err)
{
	const struct label_test *known = NULL;
	uint32_t id;

	vec_for_each(test, &l->selection->tests) {
		if (interner_find(&l->label_keys, test->key, strlen(test->key), &id))
			known = known ?: test;
		else if (!test->negated)
			return label_keys_refuse(&l->label_keys, test->key, err);
	}
	if (!known)
		return label_keys_refuse(&l->label_keys, l->selection->tests.items->key, err);
	return error_msg(
		err, -ENOENT,
		"no sample has those labels; without them, smolder report --by %.80s lists its values",
		known->key);
}

int load_dataset(const struct selection *selection, const struct load_options *options,
		 struct dataset *out, struct error *err)
{
	AUTO(loader) struct loader l = { selection, options, out };
	struct measure unused;
	size_t nr_samples = 0;

	vec_for_each(path, &selection->paths)
		if (load_path(&l, *path, err) < 0)
			return error_code(err);
	vec_for_each(group, &l.groups) {
		struct profile *profile = TAKE(group->only) ?: merger_finish(group->merger);

		nr_samples += profile_nr_samples(profile);
		add_in_order(&out->profiles, profile);
	}
	if (selection->is_lifetime)
		keep_lifetime(&l);
	out->covered_ns = time_covered(&l);
	for (size_t kind = 0; kind < ARRAY_SIZE(l.process_times); kind++)
		out->process_ns[kind] = process_time_ns(&l.process_times[kind]);
	if (l.shared.time_ns && !l.spans.len && !l.passed_over.profiles.len)
		return load_refuse_shared(l.shared.time_ns, l.shared.duration_ns, err);
	if (!out->profiles.len && l.passed_over.profiles.len)
		return dataset_find(&l.passed_over, options->type, &unused, err);
	if (!out->profiles.len)
		return error_msg(err, -ENOENT,
				 "none of the input is from that time, or can be read");
	return !nr_samples && selection->tests.len ? refuse_tests(&l, err) : 0;
}

#include "store/incident.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "profile/profile.h"

#define MAX_FILE_BYTES ((size_t)4 << 20)

void incident_fini(struct incident *incident)
{
	free(incident->cause);
	free(incident->function);
	labels_fini(&incident->labels);
	strings_fini(&incident->stack);
	*incident = (struct incident){};
}

void incidents_fini(struct incidents *incidents)
{
	vec_for_each(incident, incidents)
		incident_fini(incident);
	vec_fini(incidents);
}

const char *incident_service(const struct incident *incident)
{
	return labels_get(&incident->labels, PROFILE_LABEL_SERVICE)	 ?:
		       labels_get(&incident->labels, PROFILE_LABEL_COMM) ?:
									   "";
}

const char *incident_cause_text(const struct incident *incident)
{
	return strcmp(incident->cause, INCIDENT_CAUSE_OOM) == 0 ? "killed for memory" :
								  incident->cause;
}

char *incident_path(const char *state_dir, uint64_t id)
{
	return xasprintf("%s/" INCIDENTS_DIR "/%" PRIu64, state_dir, id);
}

uint64_t incident_parse_id(const char *name)
{
	char *end;
	uint64_t id = strtoull(name, &end, 10);

	return *end || *name < '1' || id > INT64_MAX ? 0 : id;
}

json_t *incident_to_json(const struct incident *incident)
{
	json_t *labels = json_object(), *stack = json_array();

	vec_for_each(label, &incident->labels)
		json_object_set_new(labels, label->key, json_string(label->value));
	vec_for_each(frame, &incident->stack)
		json_array_append_new(stack, json_string(*frame));
	return json_pack(
		"{sI sf sI sf ss ss sI sI sI so so}", "id", (json_int_t)incident->id, "time",
		(double)incident->time_ns / NS_PER_SEC, "count", (json_int_t)incident->count,
		"last_time", (double)incident->last_ns / NS_PER_SEC, "cause", incident->cause,
		"function", incident->function, "heap_bytes", (json_int_t)incident->heap_bytes,
		"function_bytes", (json_int_t)incident->function_bytes, "resident_bytes",
		(json_int_t)incident->resident_bytes, "labels", labels, "stack", stack);
}

static uint64_t number_at(const json_t *object, const char *key, double scale)
{
	double value = json_number_value(json_object_get(object, key)) * scale;

	return value > 0 && value < 0x1p63 ? (uint64_t)value : 0;
}

static void from_json(json_t *object, struct incident *incident)
{
	const char *key;
	json_t *value;
	size_t i;

	incident->time_ns = number_at(object, "time", NS_PER_SEC);
	incident->last_ns = number_at(object, "last_time", NS_PER_SEC);
	incident->count = number_at(object, "count", 1);
	incident->heap_bytes = number_at(object, "heap_bytes", 1);
	incident->function_bytes = number_at(object, "function_bytes", 1);
	incident->resident_bytes = number_at(object, "resident_bytes", 1);
	incident->cause = xstrdup(json_string_value(json_object_get(object, "cause")) ?: "");
	incident->function = xstrdup(json_string_value(json_object_get(object, "function")) ?: "");
	json_object_foreach(json_object_get(object, "labels"), key, value)
		labels_set(&incident->labels, key, json_string_value(value) ?: "");
	json_array_foreach(json_object_get(object, "stack"), i, value)
		strings_add(&incident->stack, json_string_value(value) ?: "");
}

static int read_one(const char *state_dir, uint64_t id, struct incidents *out, struct error *err)
{
	AUTO(free) char *dir = incident_path(state_dir, id);
	AUTO(free) char *path = xasprintf("%s/" INCIDENT_FILE, dir);
	AUTO(bytes) struct bytes text = {};
	struct incident incident = { id };

	if (file_read(AT_FDCWD, path, MAX_FILE_BYTES, &text, err) < 0)
		return error_code(err);

	json_t *object = json_loadb((char *)text.items, text.len, 0, NULL);
	bool is_sound = json_is_object(object);

	if (is_sound) {
		from_json(object, &incident);
		vec_push(out, incident);
	}
	json_decref(object);
	return is_sound ? 0 : error_msg(err, -EBADMSG, "%s is damaged; delete its directory", path);
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(((const struct incident *)a)->id, ((const struct incident *)b)->id);
}

int incidents_list(const char *state_dir, struct incidents *out, struct error *err)
{
	AUTO(free) char *path = xasprintf("%s/" INCIDENTS_DIR, state_dir);
	AUTO(dir) DIR *dir = opendir(path);

	if (!dir)
		return errno == ENOENT ? 0 : error_set(err, -errno, "list %s", path);
	for (struct dirent *file; (file = readdir(dir));) {
		uint64_t id = incident_parse_id(file->d_name);

		if (id && read_one(state_dir, id, out, err) < 0 && err->code != -ENOENT)
			log_warn("leaving out an incident: %s", err->text);
	}
	vec_sort(out, compare_ids);
	return 0;
}

/*
 * OTLP profiles over HTTP. Each table of the dictionary starts with an empty entry, so the ids of a
 * normal profile's mappings, functions and locations are their indexes there.
 */
#include "uploader/wire.h"

#include "base/reader.h"
#include "profile/pprof/gzip.h"
#include "uploader/otlp.pb-c.h"
#include "uploader/semconv.h"

static const char *const headers[] = { "Content-Type: application/x-protobuf",
				       "Content-Encoding: gzip", NULL };

/* The message tree lives in the arena, and borrows from the interners and the profile. */
struct builder {
	const struct profile *profile;
	const char *runtime; /* the series' label, or NULL */
	struct arena arena;
	struct interner strings, stacks, links;
	struct interner attributes; /* each is a struct attribute */
};

static void cleanup_builder(struct builder *b)
{
	arena_fini(&b->arena);
	interner_fini(&b->strings);
	interner_fini(&b->stacks);
	interner_fini(&b->attributes);
	interner_fini(&b->links);
}

static void *new_message(struct builder *b, const ProtobufCMessageDescriptor *descriptor)
{
	void *message = arena_alloc(&b->arena, descriptor->sizeof_message);

	protobuf_c_message_init(descriptor, message);
	return message;
}

static void *new_messages(struct builder *b, const ProtobufCMessageDescriptor *descriptor,
			  size_t count)
{
	void **list = arena_alloc(&b->arena, count * sizeof(*list));

	for (size_t i = 0; i < count; i++)
		list[i] = new_message(b, descriptor);
	return list;
}

#define NEW(b, type) new_message(b, &otlp__##type##__descriptor)
/* Gives the repeated @field of @message @count empty entries. */
#define FILL(b, message, field, type, count) \
	((message)->n_##field = (count),     \
	 (message)->field = new_messages(b, &otlp__##type##__descriptor, (message)->n_##field))

static int32_t add_text(struct builder *b, const char *text)
{
	return (int32_t)interner_add_str(&b->strings, text);
}

static int32_t add_string(struct builder *b, uint32_t id)
{
	return add_text(b, profile_string(b->profile, id));
}

static Otlp__AnyValue *build_value(struct builder *b, const char *text)
{
	Otlp__AnyValue *out = NEW(b, any_value);

	out->string_value = (char *)text;
	return out;
}

/* Its value goes in the attribute itself, not in the table of strings. */
struct attribute {
	int32_t key;
	char value[];
};

/* Returns the length of the list in *@out: 1, or 0 if there is no @value. */
static size_t build_attribute(struct builder *b, const char *key, const char *value, int32_t **out)
{
	if (!value || !*value)
		return 0;

	AUTO(bytes) struct bytes entry = {};
	int32_t key_index = add_text(b, key);

	vec_append(&entry, &key_index, sizeof(key_index));
	vec_append(&entry, value, strlen(value) + 1);

	int32_t index = (int32_t)interner_add(&b->attributes, entry.items, entry.len);

	*out = arena_dup(&b->arena, &index, sizeof(index));
	return 1;
}

static Otlp__ValueType *build_type(struct builder *b, struct profile_type type)
{
	Otlp__ValueType *out = NEW(b, value_type);

	out->type = add_string(b, type.type);
	out->unit = add_string(b, type.unit);
	return out;
}

struct link {
	uint8_t trace_id[16], span_id[8];
};

static void parse_id(const char *text, uint8_t *out, size_t size)
{
	for (size_t i = 0; text && strlen(text) == 2 * size && i < size; i++)
		out[i] = (uint8_t)strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
}

/* An id that the program did not give is all zeroes. */
static int32_t add_link(struct builder *b, const struct profile_sample *sample)
{
	struct link link = {};

	parse_id(profile_sample_label(b->profile, sample, PROFILE_LABEL_TRACE), link.trace_id,
		 sizeof(link.trace_id));
	parse_id(profile_sample_label(b->profile, sample, PROFILE_LABEL_SPAN), link.span_id,
		 sizeof(link.span_id));
	return (int32_t)interner_add(&b->links, &link, sizeof(link));
}

static void build_profile(struct builder *b, size_t type, Otlp__Profile *out)
{
	const struct profile *profile = b->profile;

	out->sample_type = build_type(b, profile->types.items[type]);
	out->time_unix_nano = profile->time_ns;
	out->duration_nano = profile->duration_ns;
	if (profile->period_type.type)
		out->period_type = build_type(b, profile->period_type);
	out->period = profile->period;
	out->samples = arena_alloc(&b->arena, profile_nr_samples(profile) * sizeof(void *));
	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		if (!sample.values[type])
			continue;

		Otlp__Sample *message = NEW(b, sample);

		message->stack = (int32_t)interner_add(&b->stacks, sample.locations,
						       sample.nr_locations * sizeof(uint32_t));
		message->link = add_link(b, &sample);
		message->n_values = 1;
		message->values = (int64_t *)&sample.values[type];
		out->samples[out->n_samples++] = message;
	}
}

/* CPU time goes as a count and a period: only so does Pyroscope file it as process_cpu. */
static void build_scope(struct builder *b, Otlp__ScopeProfiles *out)
{
	out->scope = NEW(b, scope);
	out->scope->name = (char *)"smolder";
	out->scope->version = (char *)SMOLDER_VERSION;
	FILL(b, out, profiles, profile, 1);
	build_profile(b, 0, out->profiles[0]);
}

static Otlp__Resource *build_resource(struct builder *b, const struct labels *labels)
{
	Otlp__Resource *out = NEW(b, resource);

	FILL(b, out, attributes, key_value, labels->len);
	for (size_t i = 0; i < labels->len; i++) {
		char *key = labels->items[i].key;

		out->attributes[i]->key =
			strcmp(key, PROFILE_LABEL_SERVICE) == 0 ? (char *)SERIES_OTEL_SERVICE : key;
		out->attributes[i]->value = build_value(b, labels->items[i].value);
	}
	return out;
}

static void build_mapping(struct builder *b, uint32_t id, Otlp__Mapping *out)
{
	const struct profile_mapping *mapping = profile_mapping(b->profile, id);
	const char *build_id = profile_string(b->profile, mapping->build_id);

	out->memory_start = mapping->start;
	out->memory_limit = mapping->limit;
	out->file_offset = mapping->file_off;
	out->filename = add_string(b, mapping->filename);
	out->n_attributes =
		build_attribute(b, "process.executable.build_id.gnu", build_id, &out->attributes);
}

static void build_location(struct builder *b, uint32_t id, Otlp__Location *out)
{
	const struct profile_location *location = profile_location(b->profile, id);

	out->mapping = (int32_t)location->mapping;
	out->address = location->address;
	out->n_attributes = build_attribute(b, "profile.frame.type",
					    semconv_frame_type(b->profile, location, b->runtime),
					    &out->attributes);
	FILL(b, out, lines, line, location->nr_lines);
	for (size_t i = 0; i < location->nr_lines; i++) {
		out->lines[i]->function = (int32_t)location->lines[i].function;
		out->lines[i]->line = location->lines[i].line;
	}
}

static void build_function(struct builder *b, uint32_t id, Otlp__Function *out)
{
	const struct profile_function *function = profile_function(b->profile, id);

	out->name = add_string(b, function->name);
	out->system_name = add_string(b, function->system_name);
	out->filename = add_string(b, function->filename);
	out->start_line = function->start_line;
}

static void build_code_tables(struct builder *b, Otlp__Dictionary *out)
{
	FILL(b, out, mappings, mapping, interner_count(&b->profile->mappings) + 1);
	for (uint32_t id = 1; id < out->n_mappings; id++)
		build_mapping(b, id, out->mappings[id]);
	FILL(b, out, locations, location, interner_count(&b->profile->locations) + 1);
	for (uint32_t id = 1; id < out->n_locations; id++)
		build_location(b, id, out->locations[id]);
	FILL(b, out, functions, function, interner_count(&b->profile->functions) + 1);
	for (uint32_t id = 1; id < out->n_functions; id++)
		build_function(b, id, out->functions[id]);
}

/* After everything that adds to the interners. */
static void build_interned_tables(struct builder *b, Otlp__Dictionary *out)
{
	FILL(b, out, links, link, interner_count(&b->links));
	for (uint32_t i = 0; i < out->n_links; i++) {
		struct link *link = (struct link *)interner_get(&b->links, i);

		out->links[i]->trace_id =
			(ProtobufCBinaryData){ sizeof(link->trace_id), link->trace_id };
		out->links[i]->span_id =
			(ProtobufCBinaryData){ sizeof(link->span_id), link->span_id };
	}
	FILL(b, out, attributes, attribute, interner_count(&b->attributes));
	for (uint32_t i = 1; i < out->n_attributes; i++) {
		const struct attribute *attribute = interner_get(&b->attributes, i);

		out->attributes[i]->key = attribute->key;
		out->attributes[i]->value = build_value(b, attribute->value);
	}
	FILL(b, out, stacks, stack, interner_count(&b->stacks));
	for (uint32_t i = 1; i < out->n_stacks; i++) {
		out->stacks[i]->n_locations = interner_len(&b->stacks, i) / sizeof(int32_t);
		out->stacks[i]->locations = (int32_t *)interner_get(&b->stacks, i);
	}
	out->n_strings = interner_count(&b->strings);
	out->strings = arena_alloc(&b->arena, out->n_strings * sizeof(*out->strings));
	for (uint32_t i = 0; i < out->n_strings; i++)
		out->strings[i] = (char *)interner_get(&b->strings, i);
}

static struct http_request pack(const struct wire_piece *piece)
{
	AUTO(builder)
	struct builder b = { .profile = piece->profile,
			     .runtime = labels_get(piece->labels, "runtime") };
	struct http_request request = { .headers = headers };
	Otlp__Request *root = NEW(&b, request);

	interner_add_str(&b.strings, "");
	interner_add_str(&b.stacks, "");
	interner_add_str(&b.attributes, "");
	interner_add(&b.links, &(struct link){}, sizeof(struct link));
	FILL(&b, root, resource_profiles, resource_profiles, 1);
	root->resource_profiles[0]->resource = build_resource(&b, piece->labels);
	FILL(&b, root->resource_profiles[0], scope_profiles, scope_profiles, 1);
	build_scope(&b, root->resource_profiles[0]->scope_profiles[0]);
	root->dictionary = NEW(&b, dictionary);
	build_code_tables(&b, root->dictionary);
	build_interned_tables(&b, root->dictionary);

	uint8_t *plain = arena_alloc(&b.arena, otlp__request__get_packed_size(root));

	gzip_compress(plain, otlp__request__pack(root, plain), &request.body);
	return request;
}

/* Only a partial success with a long message is so long, and its count comes first. */
static enum protocol_verdict judge_cut_200(const struct http_reply *reply)
{
	enum {
		PARTIAL_SUCCESS_TAG = 0x0a,
		REJECTED_PROFILES_TAG = 0x08
	};
	struct reader r = reader_of(reply->text, reply->text_len);

	if (reader_u8(&r) != PARTIAL_SUCCESS_TAG || !reader_uleb(&r))
		return PROTOCOL_MISDIRECTED;
	return reader_u8(&r) == REJECTED_PROFILES_TAG && reader_uleb(&r) ? PROTOCOL_NOT_AGAIN :
									   PROTOCOL_ACCEPTED;
}

/* A partial success must not be sent again. With nothing rejected, it is only a warning. */
static enum protocol_verdict judge_200(const struct http_reply *reply)
{
	if (strcmp(reply->media_type, "application/x-protobuf") != 0)
		return PROTOCOL_MISDIRECTED;
	if (reply->is_cut)
		return judge_cut_200(reply);

	Otlp__Response *response =
		otlp__response__unpack(NULL, reply->text_len, (const uint8_t *)reply->text);

	if (!response)
		return PROTOCOL_MISDIRECTED;

	bool rejected = response->partial_success && response->partial_success->rejected_profiles;

	otlp__response__free_unpacked(response, NULL);
	return rejected ? PROTOCOL_NOT_AGAIN : PROTOCOL_ACCEPTED;
}

/*
 * Of Pyroscope's 30 labels, the service takes two, as service.name and service_name, and the server
 * adds __name__, __delta__ and __otel__.
 */
const struct protocol_wire wire_otlp = {
	.label_rules = { .max_labels = 25,
			 .rename = semconv_attribute,
			 .keeps_spans = true,
			 .keeps_traces = true },
	.offcpu = { "off_cpu" },
	.pack = pack,
	.judge_200 = judge_200,
	.retries_as_otlp = true,
	.has_profile_for_each_type = true,
};

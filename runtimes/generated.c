#include "runtimes/generated.h"

#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/hash_seed.h"
#include "base/map.h"
#include "objfile/objfiles.h"

/* By id. A name leaves when its last reference goes. */
static struct map shared;
static size_t shared_bytes;

static const char *put_text(char **at, const char *text)
{
	char *copy = *at;

	*at = stpcpy(copy, text) + 1;
	return copy;
}

struct code_name *code_name_new(const struct index_frame *lines, size_t nr_lines)
{
	size_t size = sizeof(struct code_name) + nr_lines * sizeof(*lines);

	for (size_t i = 0; i < nr_lines; i++)
		size += strlen(lines[i].name) + strlen(lines[i].file) + 2;

	struct code_name *name = xmalloc(size);
	char *text = (char *)(name->lines + nr_lines), *at = text;

	*name = (struct code_name){
		.id = hash_seed(), .refs = 1, .size = (uint32_t)size, .nr_lines = (uint32_t)nr_lines
	};
	for (size_t i = 0; i < nr_lines; i++) {
		name->lines[i] = lines[i];
		name->lines[i].name = put_text(&at, lines[i].name);
		name->lines[i].file = put_text(&at, lines[i].file);
		name->id =
			hash_combine(name->id, (uint64_t)lines[i].line << 32 | lines[i].start_line);
	}
	name->id = hash_bytes(text, (size_t)(at - text), name->id);
	return name;
}

struct code_name *code_name_share(struct code_name *name)
{
	struct code_name *same = map_get(&shared, name->id);

	if (same) {
		free(name);
		return code_name_ref(same);
	}
	map_put(&shared, name->id, name);
	objfile_ref(name->source.file);
	shared_bytes += name->size;
	return name;
}

struct code_name *code_name_ref(struct code_name *name)
{
	if (name)
		name->refs++;
	return name;
}

void code_name_unref(struct code_name *name)
{
	if (!name || --name->refs)
		return;
	map_remove(&shared, name->id);
	if (!shared.len)
		map_fini(&shared);
	objfile_unref(name->source.file);
	shared_bytes -= name->size;
	free(name);
}

size_t code_names_bytes(void)
{
	return shared_bytes + shared.cap * sizeof(struct map_slot);
}

struct generated *generated_below(const struct generated *generated, size_t nr_frames)
{
	size_t len = 0;

	while (generated && len < generated->len && generated->names[len].frame < nr_frames)
		len++;
	if (!len)
		return NULL;

	struct generated *copy = xmemdup(generated, sizeof(*copy) + len * sizeof(*copy->names));

	copy->len = len;
	for (size_t i = 0; i < len; i++)
		code_name_ref(copy->names[i].name);
	return copy;
}

void generated_free(struct generated *generated)
{
	for (size_t i = 0; generated && i < generated->len; i++)
		code_name_unref(generated->names[i].name);
	free(generated);
}

uint64_t generated_hash(const struct generated *generated, uint64_t seed)
{
	return generated ? hash_bytes(generated->names, generated->len * sizeof(*generated->names),
				      seed) :
			   seed;
}

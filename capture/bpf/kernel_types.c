#include "capture/bpf/kernel_types.h"

#include <bpf/btf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/interner.h"
#include "objfile/index/cache.h"

#define VMLINUX "/sys/kernel/btf/vmlinux"
/* The extract, then its checksum, which also tells what kernel and what programs it is for. */
#define CACHE_FILE "kernel-types.v1"
#define MAX_EXTRACT_BYTES ((size_t)1 << 20)
#define MAX_NESTING 16

struct extract {
	struct btf *kernel, *out;
	struct interner names; /* of the structs and members that we want */
	struct map copies;     /* the kernel's ids to ours */
};

static void cleanup_extract(struct extract *extract)
{
	btf__free(extract->kernel);
	btf__free(extract->out);
	interner_fini(&extract->names);
	map_fini(&extract->copies);
}

static void collect_names(struct extract *extract, const struct btf *wanted)
{
	for (uint32_t id = 1; id < btf__type_cnt(wanted); id++) {
		const struct btf_type *type = btf__type_by_id(wanted, id);

		if (!btf_is_struct(type))
			continue;
		interner_add_str(&extract->names, btf__name_by_offset(wanted, type->name_off));
		for (int i = 0; i < btf_vlen(type); i++)
			interner_add_str(
				&extract->names,
				btf__name_by_offset(wanted, btf_members(type)[i].name_off));
	}
}

static bool is_wanted(const struct extract *extract, const char *name)
{
	uint32_t id;

	return interner_find(&extract->names, name, strlen(name), &id);
}

static int copy_type(struct extract *extract, uint32_t id, int depth);

/* A member's type has to be added before the struct is begun. */
static int copy_struct(struct extract *extract, const struct btf_type *type, int depth)
{
	const struct btf_member *members = btf_members(type);
	const char *name = btf__name_by_offset(extract->kernel, type->name_off);
	VEC(int) types = {};

	for (int i = 0; i < btf_vlen(type); i++) {
		const char *member = btf__name_by_offset(extract->kernel, members[i].name_off);

		vec_push(&types, !*member || is_wanted(extract, member) ?
					 copy_type(extract, members[i].type, depth + 1) :
					 0);
	}

	int id = (btf_is_struct(type) ? btf__add_struct : btf__add_union)(extract->out, name,
									  type->size);

	vec_for_each(member_type, &types) {
		uint32_t nth = (uint32_t)(member_type - types.items);

		if (id > 0 && *member_type > 0)
			btf__add_field(extract->out,
				       btf__name_by_offset(extract->kernel, members[nth].name_off),
				       *member_type, btf_member_bit_offset(type, nth),
				       btf_member_bitfield_size(type, nth));
	}
	vec_fini(&types);
	return id;
}

/* Returns its id in the extract; 0 or less for a type that no relocation could match. */
static int copy_type(struct extract *extract, uint32_t id, int depth)
{
	int plain = btf__resolve_type(extract->kernel, id);
	int copy = (int)map_get_num(&extract->copies, (uint64_t)plain);

	if (plain <= 0 || copy || depth > MAX_NESTING)
		return copy;

	const struct btf_type *type = btf__type_by_id(extract->kernel, (uint32_t)plain);

	if (btf_is_ptr(type)) {
		copy = btf__add_ptr(extract->out,
				    0); /* what it points to is found by its own name */
	} else if (btf_is_int(type) || btf_is_any_enum(type)) {
		copy = btf__add_type(extract->out, extract->kernel, type);
	} else if (btf_is_composite(type)) {
		copy = copy_struct(extract, type, depth);
	} else if (btf_is_array(type)) {
		int element = copy_type(extract, btf_array(type)->type, depth + 1);
		int index = copy_type(extract, btf_array(type)->index_type, depth + 1);

		copy = btf__add_array(extract->out, index, element, btf_array(type)->nelems);
	}
	if (copy > 0)
		map_put_num(&extract->copies, (uint64_t)plain, (uint64_t)copy);
	return copy;
}

static int make_extract(const struct btf *wanted, struct bytes *out, struct error *err)
{
	AUTO(extract) struct extract extract = { .kernel = btf__parse_raw(VMLINUX) };
	uint32_t size = 0;

	if (!extract.kernel)
		return error_set(err, -errno, "read " VMLINUX);
	extract.out = btf__new_empty();
	if (!extract.out)
		return error_set(err, -errno, "copy the kernel's types");
	btf__set_pointer_size(extract.out, sizeof(void *));
	collect_names(&extract, wanted);
	for (uint32_t id = 1; id < btf__type_cnt(extract.kernel); id++) {
		const struct btf_type *type = btf__type_by_id(extract.kernel, id);

		if (btf_is_struct(type) && type->name_off &&
		    is_wanted(&extract, btf__name_by_offset(extract.kernel, type->name_off)))
			copy_type(&extract, id, 0);
	}

	const void *raw = btf__raw_data(extract.out, &size);

	if (!raw)
		return error_set(err, -ENOMEM, "copy the kernel's types");
	vec_append(out, raw, size);
	return 0;
}

/* The kernel's notes hold its build-id. */
static uint64_t identity_of(const struct btf *wanted)
{
	AUTO(bytes) struct bytes notes = {};
	struct utsname name = {};
	struct error err;
	uint32_t size = 0;
	const void *raw = btf__raw_data(wanted, &size);
	uint64_t hash = hash_bytes(raw, raw ? size : 0, 0);

	uname(&name);
	hash = hash_bytes(name.release, strlen(name.release), hash);
	hash = hash_bytes(name.version, strlen(name.version), hash);
	if (file_read(AT_FDCWD, "/sys/kernel/notes", MAX_EXTRACT_BYTES, &notes, &err) == 0)
		hash = hash_bytes(notes.items, notes.len, hash);
	return hash;
}

static bool read_cached(int dir_fd, uint64_t identity, struct bytes *out)
{
	struct error err;
	uint64_t checksum;

	if (dir_fd < 0 || file_read(dir_fd, CACHE_FILE, MAX_EXTRACT_BYTES, out, &err) < 0 ||
	    out->len < sizeof(checksum))
		return false;
	out->len -= sizeof(checksum);
	memcpy(&checksum, out->items + out->len, sizeof(checksum));
	return checksum == hash_bytes(out->items, out->len, identity);
}

/* A reader that sees half of it finds the checksum wrong, as it does after a failure here. */
static void write_cached(int dir_fd, uint64_t identity, const struct bytes *extract)
{
	uint64_t checksum = hash_bytes(extract->items, extract->len, identity);

	unlinkat(dir_fd, CACHE_FILE, 0);

	AUTO(fd) int fd = openat(dir_fd, CACHE_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0 && (file_write_all(fd, extract->items, extract->len) < 0 ||
			file_write_all(fd, &checksum, sizeof(checksum)) < 0))
		unlinkat(dir_fd, CACHE_FILE, 0);
}

int kernel_types_open(const struct btf *wanted, const char *cache_dir, struct error *err)
{
	AUTO(fd) int dir_fd = cache_dir ? index_cache_open_dir(cache_dir, err) : -1;
	AUTO(bytes) struct bytes extract = {};
	uint64_t identity = identity_of(wanted);

	if (!read_cached(dir_fd, identity, &extract)) {
		extract.len = 0;
		if (make_extract(wanted, &extract, err) < 0)
			return error_code(err);
		if (dir_fd >= 0)
			write_cached(dir_fd, identity, &extract);
	}

	AUTO(fd) int fd = memfd_create("kernel-types", MFD_CLOEXEC);
	int code = fd < 0 ? -errno : file_write_all(fd, extract.items, extract.len);

	return code < 0 ? error_set(err, code, "hold the kernel's types in memory") : take_fd(&fd);
}

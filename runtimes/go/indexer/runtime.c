#include "runtimes/go/indexer/runtime.h"

#include "indexer/code/accessors.h"
#include "objfile/index/index.h"
#include "runtimes/go/indexer/code.h"

/* The releases whose records are known to be laid out as heap/go/records.c reads them. */
#define FIRST_RELEASE 18
#define LAST_RELEASE 27
#define SHORT_COUNTS_RELEASE 27
/* A bucket with its counts, and with no stack. */
#define BUCKET_SIZE 176
#define SHORT_BUCKET_SIZE 112
/* From this release on, the rate's default is in the file. */
#define STATIC_RATE_RELEASE 20
#define DEFAULT_RATE (512 << 10)

#define BUILD_INFO_MAGIC "\xff Go buildinf:"
#define BUILD_INFO_FLAGS 15
#define BUILD_INFO_HAS_STRINGS 2
#define BUILD_INFO_SIZE 32
#define MAX_FUNC_SIZE 4096
/* m.curg comes after a gobuf, which lost a word in this release. */
#define SHORT_GOBUF_RELEASE 25
#define M_CURG 192
/* g.labels lies between these. */
#define MIN_LABEL_FIELD 128
#define MAX_LABEL_FIELD 1024

/* The distinct variables that some code names, in order. Any more than fit are only counted. */
struct variables {
	uint64_t vaddrs[3];
	size_t count;
};

static struct reader find_build_info(const struct elf_file *elf)
{
	const Elf64_Shdr *section = elf_file_section(elf, ".go.buildinfo");

	if (section)
		return elf_file_contents(elf, section);
	vec_for_each(segment, &elf->segments) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;

		struct reader r = elf_file_bytes(elf, segment->p_offset, segment->p_filesz);
		const uint8_t *at =
			memmem(r.data, r.len, BUILD_INFO_MAGIC, strlen(BUILD_INFO_MAGIC));

		if (at)
			return reader_of(at, r.len - (size_t)(at - r.data));
	}
	return reader_of(NULL, 0);
}

/* The N of "go1.N", or 0. */
static uint16_t read_release(struct reader info)
{
	reader_seek(&info, BUILD_INFO_FLAGS);
	if (!(reader_u8(&info) & BUILD_INFO_HAS_STRINGS))
		return 0;
	reader_seek(&info, BUILD_INFO_SIZE);

	struct reader version = reader_sub(&info, reader_uleb(&info));
	const uint8_t *prefix = reader_take(&version, 4);
	unsigned int release = 0;

	if (!prefix || memcmp(prefix, "go1.", 4) != 0)
		return 0;
	for (uint8_t c; release < 1000 && (c = reader_u8(&version)) >= '0' && c <= '9';)
		release = release * 10 + (c - '0');
	return (uint16_t)release;
}

static struct elf_code find_func(const struct elf_file *elf, const struct go_pclntab *go,
				 const char *name)
{
	struct go_func func;

	for (uint32_t nth = 0; nth < go->nr_funcs; nth++)
		if (go_pclntab_func(go, nth, &func) && strcmp(func.name, name) == 0)
			return elf_file_code(elf, func.vaddr, MIN(func.max_size, MAX_FUNC_SIZE));
	return (struct elf_code){ 0 };
}

static bool is_writable(const struct elf_file *elf, uint64_t vaddr)
{
	vec_for_each(segment, &elf->segments)
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
		    vaddr - segment->p_vaddr < segment->p_memsz)
			return true;
	return false;
}

static void add_variable(const struct elf_file *elf, uint64_t vaddr, void *ctx)
{
	struct variables *found = ctx;

	if (!is_writable(elf, vaddr))
		return;
	for (size_t i = 0; i < MIN(found->count, ARRAY_SIZE(found->vaddrs)); i++)
		if (found->vaddrs[i] == vaddr)
			return;
	if (found->count < ARRAY_SIZE(found->vaddrs))
		found->vaddrs[found->count] = vaddr;
	found->count++;
}

static void find_records(const struct elf_file *elf, const struct go_pclntab *go,
			 struct index_go_runtime *runtime)
{
	struct elf_code flush = find_func(elf, go, "runtime.mProf_FlushLocked");
	struct variables list = { 0 }, rate = { 0 };

	/* Where nothing is inlined, as for a debugger, the list comes after two locks. */
	go_code_addresses(elf, flush, add_variable, &list);
	/* The rate comes after mcache0, if getMCache is inlined. nextSample may be, too. */
	go_code_addresses(elf, find_func(elf, go, "runtime.profilealloc"), add_variable, &rate);
	go_code_addresses(elf, find_func(elf, go, "runtime.nextSample"), add_variable, &rate);
	if ((list.count != 1 && list.count != 3) || !rate.count || rate.count > 2)
		return;

	uint64_t rate_vaddr = rate.vaddrs[rate.count - 1];
	struct reader preset = elf_file_at(elf, rate_vaddr);

	if (runtime->release >= STATIC_RATE_RELEASE && reader_u64(&preset) != DEFAULT_RATE)
		return;
	runtime->code_off = flush.file_off;
	runtime->buckets_from_code = list.vaddrs[list.count - 1] - flush.vaddr;
	runtime->rate_from_code = rate_vaddr - flush.vaddr;
	runtime->flags = GO_RUNTIME_READABLE;
	/* The linker turns sampling off when it finds that nothing could read the records. */
	if (!find_func(elf, go, "runtime.MemProfile").size &&
	    !find_func(elf, go, "runtime.memProfileInternal").size)
		runtime->flags |= GO_RUNTIME_SAMPLING_OFF;
}

/* For a release to come, goes by the size that it allocates. 0 if that is not seen. */
static uint16_t find_bucket_size(const struct elf_file *elf, const struct go_pclntab *go,
				 uint16_t release)
{
	struct references references;
	uint16_t size = 0;

	if (release <= LAST_RELEASE)
		return release < SHORT_COUNTS_RELEASE ? BUCKET_SIZE : SHORT_BUCKET_SIZE;

	struct elf_code code = find_func(elf, go, "runtime.newBucket");

	references_read(elf, code.vaddr, code.size, &references);
	accessor_fields(&references, 0, SHORT_BUCKET_SIZE, &size, 1);
	return size;
}

void go_runtime_write(const struct elf_file *elf, const struct go_pclntab *go,
		      struct index_writer *writer)
{
	if (!go && !elf_file_section(elf, ".go.buildinfo"))
		return;

	struct index_go_runtime runtime = { .release = read_release(find_build_info(elf)) };
	uint16_t size = go && runtime.release >= FIRST_RELEASE ?
				find_bucket_size(elf, go, runtime.release) :
				0;

	if (size == BUCKET_SIZE || size == SHORT_BUCKET_SIZE)
		find_records(elf, go, &runtime);
	if (size == SHORT_BUCKET_SIZE)
		runtime.flags |= GO_RUNTIME_SHORT_COUNTS;
	index_writer_begin(writer, INDEX_GO_RUNTIME);
	index_writer_put(writer, &runtime, sizeof(runtime));
}

static void add_field(uint64_t offset, void *ctx)
{
	struct index_labels *out = ctx;

	if (offset >= MIN_LABEL_FIELD && offset <= MAX_LABEL_FIELD)
		out->go_labels = (uint16_t)offset;
}

void go_runtime_find_labels(const struct elf_file *elf, const struct go_pclntab *go,
			    struct index_labels *out)
{
	uint16_t release = read_release(find_build_info(elf));

	if (release < FIRST_RELEASE)
		return;
	/*
	 * Should that move again, BPF finds that the goroutine does not point back to its thread.
	 */
	out->go_curg = release < SHORT_GOBUF_RELEASE ? M_CURG : M_CURG - 8;
	/* All that this function does is to set the running goroutine's labels. */
	go_code_stores(elf, find_func(elf, go, "runtime/pprof.runtime_setProfLabel"), add_field,
		       out);
}

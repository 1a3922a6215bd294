/* Names a frame: from its code to its MethodDesc, and from that to a token in some assembly. */
#include "runtimes/code_copy.h"
#include "runtimes/dotnet/assembly.h"
#include "runtimes/dotnet/dotnet.h"
#include "runtimes/dotnet/il_offsets.h"

#define LAYOUT_IS_MAPPED 1
#define MAX_HANDLERS 256 /* of one method */

/* The runtime's HashMap. Its first bucket holds only the number of the others. */
#define BUCKET_KEYS 4
#define BUCKET_OVERFLOWED (UINT64_C(1) << 63)
#define MAX_PROBES 256

struct bucket {
	uint64_t keys[BUCKET_KEYS], values[BUCKET_KEYS];
};

/* A MethodTable of .NET 8. */
#define TABLE_SLOT_FLAGS 8
#define TABLE_NR_VIRTUALS 12
#define TABLE_CANONICAL 40
#define TABLE_FIRST_SLOT 48
#define TABLE_FIXED_SLOTS 2
#define TABLE_IS_INSTANCE 2 /* the tag of a pointer to the canonical table */
#define TABLE_HAS_MODULE 0x10

struct dotnet_image dotnet_image_of(const struct dotnet *dotnet, struct target_reader *r,
				    uint64_t module)
{
	uint64_t assembly = target_u64(r, module + dotnet->config.module_assembly);
	uint64_t image = target_u64(r, assembly + DOTNET_ASSEMBLY_IMAGE);
	uint64_t layout = image ? target_u64(r, image + dotnet->config.image_layout) : 0;

	if (!layout)
		return (struct dotnet_image){};
	return (struct dotnet_image){ target_u64(r, layout + DOTNET_LAYOUT_BASE),
				      target_u32(r, layout + DOTNET_LAYOUT_FLAGS) &
					      LAYOUT_IS_MAPPED };
}

/*
 * The module that defines a type. In .NET 8, a generic type that another module loaded has that in
 * an optional slot. Two such slots end the table, and the rest follow the virtual methods' groups.
 */
static uint64_t module_of(const struct dotnet *dotnet, struct target_reader *r, uint64_t table)
{
	if (dotnet->release > 8)
		return target_u64(r, table + DOTNET_TABLE_MODULE);

	uint64_t canonical = target_u64(r, table + TABLE_CANONICAL);

	table = canonical & 3 ? canonical & ~UINT64_C(3) : table;

	uint16_t flags = target_u16(r, table + TABLE_SLOT_FLAGS);
	unsigned int earlier = flags % TABLE_HAS_MODULE;
	/* The interface map always has the second slot. */
	uint64_t slot = earlier == 2 ? 0 : (uint64_t)__builtin_popcount(earlier);

	if (!(flags & TABLE_HAS_MODULE))
		return target_u64(r, table + DOTNET_TABLE_MODULE);
	if (slot >= TABLE_FIXED_SLOTS)
		slot += (target_u16(r, table + TABLE_NR_VIRTUALS) + 7u) / 8;
	return target_u64(r, table + TABLE_FIRST_SLOT + 8 * slot);
}

/* The method whose ReadyToRun code starts at @entry, or 0. */
static uint64_t method_at(struct target_reader *r, uint64_t buckets, uint64_t entry)
{
	uint32_t size = target_u32(r, buckets), seed = (uint32_t)(entry >> 2);
	struct bucket bucket = { .values = { BUCKET_OVERFLOWED } };

	for (int i = 0; size > 1 && i < MAX_PROBES && (bucket.values[0] & BUCKET_OVERFLOWED); i++) {
		target_read(r, buckets + (seed % size + UINT64_C(1)) * sizeof(bucket), &bucket,
			    sizeof(bucket));
		for (int k = 0; k < BUCKET_KEYS; k++)
			if (bucket.keys[k] == entry)
				return bucket.values[k] << 1;
		seed += 1 + ((uint32_t)(entry >> 5) + 1) % (size - 1);
	}
	return 0;
}

/* Where a frame is. */
struct site {
	uint64_t method;      /* its MethodDesc */
	uint32_t code_offset; /* from the method's start */
	uint64_t header;      /* of JIT code, or of a ReadyToRun image */
	uint64_t base;	      /* of that image, or 0 */
	uint32_t function;    /* the method's first, in that image */
};

static struct site jitted_site(struct target_reader *r, const struct code_frame *frame)
{
	uint64_t header = target_u64(r, frame->code - sizeof(header));

	return (struct site){ target_u64(r, header + DOTNET_HEADER_METHOD), frame->position,
			      header };
}

/* The runtime has a record of each method that it has run. A handler follows its method. */
static struct site precompiled_site(const struct dotnet *dotnet, struct target_reader *r,
				    const struct code_frame *frame)
{
	uint64_t module = target_u64(r, frame->code + DOTNET_SECTION_MODULE);
	uint64_t info = target_u64(r, module + dotnet->config.module_r2r);
	uint64_t functions = target_u64(r, info + DOTNET_R2R_FUNCTIONS);
	uint64_t whole = target_u64(r, info + DOTNET_R2R_COMPOSITE);
	uint64_t buckets = target_u64(r, whole + dotnet->r2r_methods);
	struct site site = { .header = target_u64(r, whole + DOTNET_R2R_HEADER),
			     .base = target_u64(r, frame->code + DOTNET_SECTION_BEGIN) };

	for (uint64_t back = 0; back <= MIN(frame->check, MAX_HANDLERS) && !site.method; back++) {
		site.function = (uint32_t)(frame->check - back);

		uint32_t begin =
			target_u32(r, functions + site.function * sizeof(struct dotnet_function));

		site.method = method_at(r, buckets, site.base + begin);
		site.code_offset = frame->position - begin;
	}
	return site;
}

/* A failure to read it costs only the line. */
static uint32_t il_offset_of(const struct dotnet *dotnet, struct target_reader *r,
			     const struct site *site)
{
	uint32_t offset =
		site->base ?
			il_offset_in_precompiled(r, site->base, site->header, site->function,
						 site->code_offset) :
			il_offset_in_jitted(r, dotnet->release,
					    target_u64(r, site->header + DOTNET_HEADER_DEBUG_INFO),
					    site->code_offset);

	offset = r->failed ? INDEX_NO_IL_OFFSET : offset;
	r->failed = false;
	return offset;
}

static enum jit_verdict named(struct jit_lines *out, const char *name)
{
	jit_lines_add(out, name, "", 0, 0);
	return JIT_NAMED;
}

enum jit_verdict dotnet_name(void *state, struct target_reader *r, const struct code_frame *frame,
			     uint64_t pc, struct jit_lines *out)
{
	const struct dotnet *dotnet = state;
	char name[ASSEMBLY_MAX_NAME];

	if (CODE_KIND(frame->kind) == DOTNET_STUB)
		return named(out, "[stub]");

	struct site site = CODE_KIND(frame->kind) == DOTNET_PRECOMPILED ?
				   precompiled_site(dotnet, r, frame) :
				   jitted_site(r, frame);
	uint64_t word = target_u64(r, site.method), chunk = DOTNET_CHUNK_OF(site.method, word);

	if (DOTNET_IS_DYNAMIC(word)) {
		target_string(r, target_u64(r, site.method + dotnet->config.method_name), name,
			      DOTNET_MAX_DYNAMIC_NAME + 1);
		return named(out, name[0] ? name : "[dynamic method]");
	}

	uint32_t row = DOTNET_TOKEN_PART(target_u16(r, chunk + DOTNET_CHUNK_TOKEN_RANGE))
			       << DOTNET_TOKEN_BITS |
		       DOTNET_TOKEN_PART(word);
	struct dotnet_image image =
		dotnet_image_of(dotnet, r, module_of(dotnet, r, target_u64(r, chunk)));
	struct assembly assembly;

	if (!image.base)
		return named(out, "[dynamic assembly]");
	if (!assembly_open(&assembly, r, image.base, image.is_mapped) ||
	    !assembly_name_method(&assembly, r, row, name))
		return JIT_GONE;
	out->place.file = assemblies_find(out->assemblies, r, image.base, assembly.stamp);
	out->place.method = row;
	out->place.offset = out->place.file ? il_offset_of(dotnet, r, &site) : 0;
	return named(out, name);
}

/* The walker itself says what is at the address now. It has no stack, so it stops at that frame. */
bool dotnet_is_current(void *state, struct target_reader *r, const struct code_frame *frame,
		       uint64_t pc)
{
	struct code_copy copy = { .cursor.pc = pc };
	struct jit_target target = {};

	if (CODE_KIND(frame->kind) != DOTNET_COLLECTIBLE)
		return true;
	memcpy(target.config, &((struct dotnet *)state)->config, sizeof(struct dotnet_config));
	code_copy_step(&copy, WALKER_DOTNET, &target, r);

	bool is_same = copy.frames.len && copy.frames.items->code == frame->code &&
		       copy.frames.items->check == frame->check;

	code_copy_fini(&copy);
	return is_same;
}

/*
 * Names HotSpot's frames: methods, their lines, and the calls that were inlined in compiled code.
 */
#include "base/text.h"
#include "runtimes/hotspot/class_names.h"
#include "runtimes/hotspot/hotspot.h"

#define MAX_NAME 512
#define HAS_LINE_TABLE 1 /* of a ConstMethod's flags */
#define MAX_LINE_ENTRIES 65536
#define LONG_LINE_ENTRY 0xff
#define MAX_INLINED 256

struct context {
	const struct hotspot *hotspot;
	const uint64_t *at; /* by enum vm_fact */
	const bool *has;
	struct target_reader *r;
};

static struct context context_of(const struct hotspot *hotspot, struct target_reader *r)
{
	return (struct context){ hotspot, hotspot->vm.of, hotspot->vm.has, r };
}

/* UNSIGNED5: up to five bytes, of which all but the last are 192 or more, and carry six bits. */
static uint32_t take_number(const struct context *c, uint64_t *addr)
{
	uint32_t sum = 0;

	for (int i = 0; i < 5; i++) {
		uint32_t byte = target_u8(c->r, (*addr)++);

		sum += (byte - c->hotspot->skips_zero) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}

static uint32_t take_change(const struct context *c, uint64_t *addr)
{
	uint32_t zigzag = take_number(c, addr);

	return zigzag >> 1 ^ -(zigzag & 1);
}

/* The table follows the bytecodes. Its entries are in no order. Sets *@first to its lowest line. */
static uint32_t line_at(const struct context *c, uint64_t const_method, uint32_t wanted,
			uint32_t *first)
{
	uint64_t at = const_method + c->at[VM_SIZEOF_CONST] +
		      target_u16(c->r, const_method + c->at[VM_CONST_CODE_SIZE]);
	uint32_t bci = 0, line = 0, best_bci = 0, best_line = 0;

	*first = 0;
	if (!(target_u8(c->r, const_method + c->at[VM_CONST_FLAGS]) & HAS_LINE_TABLE))
		return 0;
	for (uint32_t i = 0, byte; i < MAX_LINE_ENTRIES && (byte = target_u8(c->r, at++)); i++) {
		bci += byte == LONG_LINE_ENTRY ? take_change(c, &at) : byte >> 3;
		line += byte == LONG_LINE_ENTRY ? take_change(c, &at) : byte & 7;
		*first = *first ? MIN(*first, line) : line;
		if (wanted != HOTSPOT_NO_BCI && bci <= wanted && bci >= best_bci &&
		    !(best_line && best_bci == wanted)) {
			best_bci = bci;
			best_line = line;
		}
	}
	return best_line;
}

static char *read_symbol(const struct context *c, uint64_t symbol, char out[MAX_NAME])
{
	size_t len = MIN(target_u16(c->r, symbol + c->at[VM_SYMBOL_LENGTH]), MAX_NAME - 1);

	target_read(c->r, symbol + c->at[VM_SYMBOL_BODY], out, len);
	out[len] = '\0';
	return out;
}

static char *read_pool_symbol(const struct context *c, uint64_t pool, uint64_t index,
			      char out[MAX_NAME])
{
	*out = '\0';
	return index ? read_symbol(c,
				   target_u64(c->r, pool + c->at[VM_SIZEOF_POOL] + 8 * index) &
					   ~UINT64_C(1),
				   out) :
		       out;
}

static void add_method(const struct context *c, uint64_t method, uint32_t bci,
		       struct jit_lines *out)
{
	uint64_t const_method = target_u64(c->r, method + c->at[VM_METHOD_CONST]);
	uint64_t pool = target_u64(c->r, const_method + c->at[VM_CONST_POOL]);
	uint64_t holder = target_u64(c->r, pool + c->at[VM_POOL_HOLDER]);
	uint64_t source_at = c->has[VM_POOL_SOURCE] ? pool + c->at[VM_POOL_SOURCE] :
						      holder + c->at[VM_CLASS_SOURCE];
	bool has_source = c->has[VM_POOL_SOURCE] || c->has[VM_CLASS_SOURCE];
	char class[MAX_NAME], own[MAX_NAME], source[MAX_NAME], name[2 * MAX_NAME],
		file[2 * MAX_NAME];
	uint32_t first_line, line = line_at(c, const_method, bci, &first_line);

	class_name_make_stable(
		read_symbol(c, target_u64(c->r, holder + c->at[VM_CLASS_NAME]), class));
	read_pool_symbol(c, pool, target_u16(c->r, const_method + c->at[VM_CONST_NAME]), own);
	read_pool_symbol(c, pool, has_source ? target_u16(c->r, source_at) : 0, source);
	snprintf(file, sizeof(file), "%.*s%s", *source ? (int)(text_basename(class) - class) : 0,
		 class, source);
	for (char *slash = class; (slash = strchr(slash, '/'));)
		*slash = '.';
	snprintf(name, sizeof(name), "%s.%s", class, own);
	jit_lines_add(out, name, file, line, first_line);
}

/* Where a compiled method keeps what it knows of its code. */
struct debug_info {
	uint64_t code, descs, descs_end, scopes, metadata;
};

static struct debug_info debug_info_of(const struct context *c, uint64_t blob)
{
	struct target_reader *r = c->r;
	const uint64_t *at = c->at;
	uint64_t base = c->has[VM_NMETHOD_IMMUTABLE] ?
				target_u64(r, blob + at[VM_NMETHOD_IMMUTABLE]) :
				blob;
	struct debug_info info = {
		.code = c->has[VM_BLOB_CODE] ? target_u64(r, blob + at[VM_BLOB_CODE]) :
					       blob + target_u32(r, blob + at[VM_BLOB_CODE_OFFSET]),
		.descs = base + target_u32(r, blob + at[VM_NMETHOD_PCS]),
		.scopes = c->has[VM_NMETHOD_SCOPES] ?
				  target_u64(r, blob + at[VM_NMETHOD_SCOPES]) :
				  base + target_u32(r, blob + at[VM_NMETHOD_SCOPES_OFFSET]),
	};

	if (c->has[VM_BLOB_MUTABLE]) {
		info.descs_end = info.scopes;
		info.metadata = target_u64(r, blob + at[VM_BLOB_MUTABLE]) +
				target_u32(r, blob + at[VM_BLOB_RELOCATION_SIZE]);
	} else {
		info.descs_end = blob + target_u32(r, blob + at[VM_NMETHOD_DEPENDENCIES]);
		info.metadata = blob + target_u32(r, blob + at[VM_NMETHOD_METADATA]);
	}
	return info;
}

/* The first PcDesc at or after @offset, or 0. Each is at the end of a call or a safepoint. */
static uint64_t find_desc(const struct context *c, const struct debug_info *info, int32_t offset)
{
	uint64_t size = MAX(c->at[VM_SIZEOF_DESC], 1);
	uint64_t count = info->descs_end > info->descs ? (info->descs_end - info->descs) / size : 0,
		 low = 0;

	for (uint64_t high = count; low < high;) {
		uint64_t middle = low + (high - low) / 2;

		if ((int32_t)target_u32(c->r, info->descs + middle * size + c->at[VM_DESC_PC]) <
		    offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low < count ? info->descs + low * size : 0;
}

/* A scope is its caller's scope, an index of its method, and its bytecode index plus one. */
static enum jit_verdict name_compiled(const struct context *c, const struct code_frame *frame,
				      struct jit_lines *out)
{
	struct debug_info info = debug_info_of(c, frame->code);
	uint64_t root = target_u64(c->r, frame->code + c->at[VM_NMETHOD_METHOD]), method = 0;
	int32_t offset = (int32_t)(frame->code + frame->position + 1 - info.code);
	uint64_t desc = find_desc(c, &info, offset);
	uint32_t scope = desc ? target_u32(c->r, desc + c->at[VM_DESC_SCOPE]) : 0;

	if (!root)
		return JIT_GONE;
	/* The wrapper of a native method has no descriptions. */
	if (CODE_KIND(frame->kind) == HOTSPOT_CALLING && info.descs_end > info.descs &&
	    (!desc || (int32_t)target_u32(c->r, desc + c->at[VM_DESC_PC]) != offset))
		return JIT_NOT_A_FRAME;
	if (!scope)
		add_method(c, method = root, HOTSPOT_NO_BCI, out);
	for (int depth = 0; scope && depth < MAX_INLINED && !c->r->failed; depth++) {
		uint64_t at = info.scopes + scope;

		scope = take_number(c, &at);
		method = target_u64(c->r, info.metadata + 8 * ((uint64_t)take_number(c, &at) - 1));

		uint32_t bci = take_number(c, &at);

		add_method(c, method, bci ? bci - 1 : 0, out);
	}
	return method == root ? JIT_NAMED : JIT_GONE;
}

enum jit_verdict hotspot_name(void *state, struct target_reader *r, const struct code_frame *frame,
			      uint64_t pc, struct jit_lines *out)
{
	const struct context c = context_of(state, r);
	char stub[64], name[80];

	switch (CODE_KIND(frame->kind)) {
	case HOTSPOT_INTERPRETED:
		add_method(&c, frame->code, frame->position, out);
		return JIT_NAMED;
	case HOTSPOT_COMPILED:
	case HOTSPOT_CALLING:
		return name_compiled(&c, frame, out);
	case HOTSPOT_STUB:
		snprintf(name, sizeof(name), "stub<%s>",
			 target_string(r, frame->check, stub, sizeof(stub)));
		jit_lines_add(out, name, "", 0, 0);
		return JIT_NAMED;
	default:
		jit_lines_add(out,
			      CODE_KIND(frame->kind) == HOTSPOT_ENTRY ? "call_stub" : "Interpreter",
			      "", 0, 0);
		return JIT_NAMED;
	}
}

static uint64_t check_of_method(const struct context *c, uint64_t method)
{
	uint64_t const_method = target_u64(c->r, method + c->at[VM_METHOD_CONST]);
	uint64_t pool = target_u64(c->r, const_method + c->at[VM_CONST_POOL]);
	uint64_t name = target_u64(c->r, target_u64(c->r, pool + c->at[VM_POOL_HOLDER]) +
						 c->at[VM_CLASS_NAME]);

	return hotspot_method_check(
		hotspot_class_check(name, target_u64(c->r, name), c->hotspot->symbol_mask),
		const_method, target_u16(c->r, const_method + c->at[VM_CONST_NAME]),
		target_u16(c->r, const_method + c->at[VM_CONST_CODE_SIZE]));
}

bool hotspot_is_current(void *state, struct target_reader *r, const struct code_frame *frame,
			uint64_t pc)
{
	const struct context c = context_of(state, r);
	uint64_t block = frame->code - c.at[VM_SIZEOF_BLOCK];

	switch (CODE_KIND(frame->kind)) {
	case HOTSPOT_INTERPRETED:
		return check_of_method(&c, frame->code) == frame->check;
	case HOTSPOT_COMPILED:
	case HOTSPOT_CALLING:
		return target_u8(r, block + c.at[VM_BLOCK_USED]) == 1 &&
		       target_u32(r, frame->code + c.at[VM_NMETHOD_ID]) == frame->check;
	case HOTSPOT_STUB:
		return target_u64(r, frame->code + c.at[VM_BLOB_NAME]) == frame->check;
	default:
		return true;
	}
}

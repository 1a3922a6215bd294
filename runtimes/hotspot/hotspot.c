/* Attaches to a JVM: makes the walker's config from the VM's tables and its code cache. */
#include "runtimes/hotspot/hotspot.h"

#include "base/alloc.h"
#include "base/text.h"
#include "runtimes/hotspot/machine.h"

#define MAX_CODELETS 1024
#define INVOKEVIRTUAL 182
#define INVOKEDYNAMIC 186
#define FIRST_JDK_WITHOUT_ZEROES 20

static const enum vm_fact needed[] = {
	VM_HEAP_MEMORY,
	VM_HEAP_SEGMENT_MAP,
	VM_HEAP_SEGMENT_SHIFT,
	VM_SPACE_START,
	VM_SPACE_END,
	VM_BLOCK_USED,
	VM_BLOB_NAME,
	VM_BLOB_SIZE,
	VM_BLOB_FRAME_SIZE,
	VM_BLOB_COMPLETE,
	VM_NMETHOD_METHOD,
	VM_NMETHOD_ID,
	VM_NMETHOD_ORIG_PC,
	VM_NMETHOD_DEOPT,
	VM_NMETHOD_PCS,
	VM_DESC_PC,
	VM_DESC_SCOPE,
	VM_METHOD_CONST,
	VM_CONST_POOL,
	VM_CONST_FLAGS,
	VM_CONST_CODE_SIZE,
	VM_CONST_NAME,
	VM_POOL_HOLDER,
	VM_CLASS_NAME,
	VM_SYMBOL_LENGTH,
	VM_SYMBOL_BODY,
	VM_SYMBOL_REFCOUNT,
	VM_INTERPRETER,
	VM_QUEUE_BUFFER,
	VM_QUEUE_END,
	VM_CODELET_SIZE,
	VM_CODELET_DESCRIPTION,
	VM_CODELET_BYTECODE,
	VM_CALL_STUB_RETURN,
	VM_MAJOR,
	VM_NR_THREADS,
	VM_SIZEOF_BLOCK,
	VM_SIZEOF_DESC,
	VM_SIZEOF_CONST,
	VM_SIZEOF_POOL,
};

static int still_starting(struct error *err)
{
	return error_msg(err, -EAGAIN, "this JVM has not finished starting");
}

/* JDK 8 calls itself 25, and has one code heap. */
static unsigned int release_of(const struct vm_structs *vm, struct target_reader *r)
{
	return vm->has[VM_CODE_HEAPS] ? target_u32(r, vm->of[VM_MAJOR]) : 8;
}

static int compare_heaps(const void *a, const void *b)
{
	return COMPARE(*(const __u64 *)a, *(const __u64 *)b);
}

static int find_heaps(const struct vm_structs *vm, struct target_reader *r,
		      struct hotspot_config *config, struct error *err)
{
	uint64_t list = vm->has[VM_CODE_HEAPS] ? target_u64(r, vm->of[VM_CODE_HEAPS]) : 0;
	uint64_t items = list ? target_u64(r, list + vm->of[VM_ARRAY_DATA]) : vm->of[VM_CODE_HEAP];
	uint32_t count = list ? target_u32(r, list + vm->of[VM_ARRAY_LEN]) : vm->has[VM_CODE_HEAP];
	uint64_t end = 0;

	if (!count || count > HOTSPOT_MAX_HEAPS)
		return error_msg(err, -ENOTSUP, "this JVM has %u code heaps; upgrade smolder",
				 count);
	memset(config->heaps, 0xff, sizeof(config->heaps));
	for (uint64_t i = 0; i < count; i++) {
		uint64_t heap = target_u64(r, items + 8 * i),
			 memory = heap + vm->of[VM_HEAP_MEMORY];

		config->heaps[i].start = target_u64(r, memory + vm->of[VM_SPACE_START]);
		config->heaps[i].segment_map =
			target_u64(r, heap + vm->of[VM_HEAP_SEGMENT_MAP] + vm->of[VM_SPACE_START]);
		config->segment_shift = target_u8(r, heap + vm->of[VM_HEAP_SEGMENT_SHIFT]);
		end = MAX(end, target_u64(r, memory + vm->of[VM_SPACE_END]));
	}
	qsort(config->heaps, count, sizeof(*config->heaps), compare_heaps);
	config->code_start = config->heaps[0].start;
	config->code_size = end - config->code_start;
	return 0;
}

/*
 * The interpreter is a row of codelets: some for returns, the methods' entries, then the bytecodes.
 */
static int find_interpreter(const struct vm_structs *vm, struct target_reader *r,
			    struct hotspot_config *config, struct error *err)
{
	uint64_t queue = target_u64(r, vm->of[VM_INTERPRETER]),
		 start = queue ? target_u64(r, queue + vm->of[VM_QUEUE_BUFFER]) : 0;
	uint32_t end = queue ? target_u32(r, queue + vm->of[VM_QUEUE_END]) : 0, at = 0;
	char description[32] = "";

	for (size_t i = 0; i < MAX_CODELETS && at < end && !r->failed; i++) {
		uint32_t size = target_u32(r, start + at + vm->of[VM_CODELET_SIZE]);
		uint64_t text = target_u64(r, start + at + vm->of[VM_CODELET_DESCRIPTION]);
		int32_t bytecode = (int32_t)target_u32(r, start + at + vm->of[VM_CODELET_BYTECODE]);

		if (!text)
			break;
		if (text_starts_with(target_string(r, text, description, sizeof(description)),
				     "method entry point")) {
			config->entries_start = config->entries_start ?: at;
			config->entries_end = at + size;
		}
		if (bytecode >= 0 && !config->bytecodes_start)
			config->bytecodes_start = at;
		if (bytecode >= INVOKEVIRTUAL && bytecode <= INVOKEDYNAMIC) {
			config->invokes_start = config->invokes_start ?: at;
			config->invokes_end = at + size;
		}
		at += size;
	}
	config->interpreter = start;
	config->interpreter_size = end;

	/* It is whole once its last codelet is there, and surely once it has started a thread. */
	const char *last =
		vm->has[VM_CODE_HEAPS] ? "deoptimization entry points" : "_shouldnotreachhere";
	bool is_whole = strcmp(description, last) == 0 || target_u32(r, vm->of[VM_NR_THREADS]) > 1;

	return is_whole && config->entries_end && config->bytecodes_start ? 0 : still_starting(err);
}

static uint64_t variable(const struct vm_structs *vm, struct target_reader *r,
			 enum hotspot_variable which, size_t size)
{
	return vm->variables[which] ? target_uint(r, vm->variables[which], size) : 0;
}

static int find_virtual_threads(const struct vm_structs *vm, struct target_reader *r,
				struct hotspot_config *config, struct error *err)
{
	config->return_barrier = variable(vm, r, HOTSPOT_RETURN_BARRIER, 8);
	config->continuation_tail = (uint8_t)variable(vm, r, HOTSPOT_CONTINUATION_TAIL, 4);
	config->chunk_parent = (uint8_t)variable(vm, r, HOTSPOT_CHUNK_PARENT, 4);
	config->chunk_sp = (uint8_t)variable(vm, r, HOTSPOT_CHUNK_SP, 4);
	config->chunk_bottom = (uint8_t)variable(vm, r, HOTSPOT_CHUNK_BOTTOM, 4);
	config->chunk_frames =
		config->chunk_bottom ? (uint8_t)variable(vm, r, HOTSPOT_CHUNK_FRAMES, 4) : 0;
	/* The VM sets this when its first virtual thread starts, so the walker reads it then. */
	config->enter_return = vm->variables[HOTSPOT_ENTER_RETURN];
	config->oop_size = variable(vm, r, HOTSPOT_COMPRESSES_OOPS, 1) ? 4 : 8;
	config->oop_base = vm->has[VM_OOP_BASE] ? target_u64(r, vm->of[VM_OOP_BASE]) : 0;
	config->oop_shift = vm->has[VM_OOP_SHIFT] ? target_u8(r, vm->of[VM_OOP_SHIFT]) : 0;
	if (variable(vm, r, HOTSPOT_Z_LOAD_SHIFT, 8))
		config->z_load_shift = vm->variables[HOTSPOT_Z_LOAD_SHIFT];
	return vm->variables[HOTSPOT_CHUNK_FRAMES] && !variable(vm, r, HOTSPOT_CHUNK_FRAMES, 4) ?
		       still_starting(err) :
		       0;
}

/* False if one is too large for the walker. */
static bool take_offsets(const struct vm_structs *vm, struct hotspot_config *config)
{
	const struct {
		__u16 *to;
		enum vm_fact fact;
	} in_blob[] = {
		{ &config->blob_name, VM_BLOB_NAME },
		{ &config->blob_size, VM_BLOB_SIZE },
		{ &config->blob_code, vm->has[VM_BLOB_CODE] ? VM_BLOB_CODE : VM_BLOB_CODE_OFFSET },
		{ &config->blob_frame_size, VM_BLOB_FRAME_SIZE },
		{ &config->blob_complete, VM_BLOB_COMPLETE },
		{ &config->nmethod_id, VM_NMETHOD_ID },
		{ &config->nmethod_orig_pc, VM_NMETHOD_ORIG_PC },
		{ &config->nmethod_deopt, VM_NMETHOD_DEOPT },
		{ &config->nmethod_deopt_mh,
		  vm->has[VM_NMETHOD_DEOPT_MH] ? VM_NMETHOD_DEOPT_MH : VM_NMETHOD_DEOPT },
	};
	const struct {
		__u8 *to;
		enum vm_fact fact;
		uint64_t limit;
	} others[] = {
		{ &config->block_size, VM_SIZEOF_BLOCK, 64 },
		{ &config->block_used, VM_BLOCK_USED, 64 },
		{ &config->method_const, VM_METHOD_CONST, 256 },
		{ &config->const_pool, VM_CONST_POOL, HOTSPOT_MAX_CONST_METHOD },
		{ &config->const_name, VM_CONST_NAME, HOTSPOT_MAX_CONST_METHOD },
		{ &config->const_code_size, VM_CONST_CODE_SIZE, HOTSPOT_MAX_CONST_METHOD },
		{ &config->const_size, VM_SIZEOF_CONST, 256 },
		{ &config->pool_holder, VM_POOL_HOLDER, 256 },
		{ &config->class_name, VM_CLASS_NAME, 256 },
		{ &config->symbol_length, VM_SYMBOL_LENGTH, 256 },
		{ &config->symbol_body, VM_SYMBOL_BODY, 256 },
	};
	bool fits = true;

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		*others[i].to = (__u8)vm->of[others[i].fact];
		fits &= vm->of[others[i].fact] < others[i].limit;
	}
	for (size_t i = 0; i < ARRAY_SIZE(in_blob); i++) {
		*in_blob[i].to = (__u16)(config->block_size + vm->of[in_blob[i].fact]);
		config->header_size = MAX(config->header_size, (__u16)(*in_blob[i].to + 8));
		fits &= vm->of[in_blob[i].fact] < HOTSPOT_MAX_HEADER - 128;
	}
	config->has_offsets = !vm->has[VM_BLOB_CODE];
	config->complete_is_short = vm->has[VM_BLOB_KIND];
	return fits;
}

static int configure(struct hotspot *hotspot, struct target_reader *r,
		     struct hotspot_config *config, struct error *err)
{
	const struct vm_structs *vm = &hotspot->vm;

	vm_structs_read(&hotspot->vm, r);
	if (r->failed)
		return error_msg(err, -EAGAIN, "this JVM's tables cannot be read");
	if (!vm->has[VM_CALL_STUB_RETURN] || !target_u64(r, vm->of[VM_CALL_STUB_RETURN]))
		return still_starting(err);
	/* The tables are filled in as the library loads, which may have ended only just now. */
	if (vm_structs_require(vm, needed, ARRAY_SIZE(needed), err) < 0)
		vm_structs_read(&hotspot->vm, r);
	if (vm_structs_require(vm, needed, ARRAY_SIZE(needed), err) < 0)
		return error_code(err);
	/* JDK 23 and 24 keep a method's metadata in a place that no later release does. */
	if (!take_offsets(vm, config) || vm->has[VM_NMETHOD_IMMUTABLE] != vm->has[VM_BLOB_MUTABLE])
		return error_msg(
			err, -ENOTSUP,
			"the layout of JDK %u is not known; use JDK 8 to 22 or 25, or upgrade smolder",
			release_of(vm, r));
	config->call_stub_return = target_u64(r, vm->of[VM_CALL_STUB_RETURN]);
	hotspot_configure_machine(config, release_of(vm, r));
	config->symbol_mask = hotspot->symbol_mask =
		~(0xffffULL << vm->of[VM_SYMBOL_REFCOUNT] % 8 * 8);
	hotspot->skips_zero = release_of(vm, r) >= FIRST_JDK_WITHOUT_ZEROES;
	if (find_interpreter(vm, r, config, err) < 0 || find_heaps(vm, r, config, err) < 0 ||
	    find_virtual_threads(vm, r, config, err) < 0)
		return error_code(err);
	return r->failed ? still_starting(err) : 0;
}

static int attach(const struct index_runtime *facts, uint64_t code_addr, struct target_reader *r,
		  struct jit_target *out, struct error *err)
{
	AUTO(free) struct hotspot *hotspot = xcalloc(1, sizeof(*hotspot));
	struct hotspot_config config = {};
	struct hotspot_file file;

	memcpy(&file, facts->facts, sizeof(file));
	for (size_t i = 0; i < NR_HOTSPOT_VARIABLES; i++)
		hotspot->vm.variables[i] = file.variables[i] ? code_addr + file.variables[i] : 0;
	if (configure(hotspot, r, &config, err) < 0)
		return error_code(err);
	*out = (struct jit_target){ .state = TAKE(hotspot) };
	memcpy(out->config, &config, sizeof(config));
	return 0;
}

const struct jit_module hotspot_module = {
	.walker = WALKER_HOTSPOT,
	.reuses_frame_pointer = true,
	.describe = hotspot_describe,
	.attach = attach,
	.detach = free,
	.name = hotspot_name,
	.is_current = hotspot_is_current,
};

#include "runtimes/hotspot/structs.h"

#define MAX_ENTRIES 8192
#define MAX_NAME 64

/* A fact with several rows has had several names. A row with no field is a type's size. */
static const struct {
	enum vm_fact fact;
	const char *type, *field;
} rows[] = {
	{ VM_CODE_HEAPS, "CodeCache", "_heaps" },
	{ VM_CODE_HEAP, "CodeCache", "_heap" },
	{ VM_ARRAY_LEN, "GrowableArrayBase", "_len" },
	{ VM_ARRAY_LEN, "GenericGrowableArray", "_len" },
	{ VM_ARRAY_DATA, "GrowableArray<int>", "_data" },
	{ VM_HEAP_MEMORY, "CodeHeap", "_memory" },
	{ VM_HEAP_SEGMENT_MAP, "CodeHeap", "_segmap" },
	{ VM_HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size" },
	{ VM_SPACE_START, "VirtualSpace", "_low_boundary" },
	{ VM_SPACE_END, "VirtualSpace", "_high_boundary" },
	{ VM_BLOCK_USED, "HeapBlock::Header", "_used" },
	{ VM_BLOB_NAME, "CodeBlob", "_name" },
	{ VM_BLOB_SIZE, "CodeBlob", "_size" },
	{ VM_BLOB_KIND, "CodeBlob", "_kind" },
	{ VM_BLOB_CODE, "CodeBlob", "_code_begin" },
	{ VM_BLOB_CODE_OFFSET, "CodeBlob", "_code_offset" },
	{ VM_BLOB_FRAME_SIZE, "CodeBlob", "_frame_size" },
	{ VM_BLOB_COMPLETE, "CodeBlob", "_frame_complete_offset" },
	{ VM_BLOB_MUTABLE, "CodeBlob", "_mutable_data" },
	{ VM_BLOB_RELOCATION_SIZE, "CodeBlob", "_relocation_size" },
	{ VM_NMETHOD_METHOD, "nmethod", "_method" },
	{ VM_NMETHOD_METHOD, "CompiledMethod", "_method" },
	{ VM_NMETHOD_ID, "nmethod", "_compile_id" },
	{ VM_NMETHOD_ORIG_PC, "nmethod", "_orig_pc_offset" },
	{ VM_NMETHOD_DEOPT, "nmethod", "_deoptimize_offset" },
	{ VM_NMETHOD_DEOPT, "nmethod", "_deopt_handler_offset" },
	{ VM_NMETHOD_DEOPT, "CompiledMethod", "_deopt_handler_begin" },
	{ VM_NMETHOD_DEOPT_MH, "nmethod", "_deoptimize_mh_offset" },
	{ VM_NMETHOD_DEOPT_MH, "nmethod", "_deopt_mh_handler_offset" },
	{ VM_NMETHOD_DEOPT_MH, "CompiledMethod", "_deopt_mh_handler_begin" },
	{ VM_NMETHOD_IMMUTABLE, "nmethod", "_immutable_data" },
	{ VM_NMETHOD_METADATA, "nmethod", "_metadata_offset" },
	{ VM_NMETHOD_SCOPES, "CompiledMethod", "_scopes_data_begin" },
	{ VM_NMETHOD_SCOPES_OFFSET, "nmethod", "_scopes_data_offset" },
	{ VM_NMETHOD_PCS, "nmethod", "_scopes_pcs_offset" },
	{ VM_NMETHOD_DEPENDENCIES, "nmethod", "_dependencies_offset" },
	{ VM_DESC_PC, "PcDesc", "_pc_offset" },
	{ VM_DESC_SCOPE, "PcDesc", "_scope_decode_offset" },
	{ VM_METHOD_CONST, "Method", "_constMethod" },
	{ VM_CONST_POOL, "ConstMethod", "_constants" },
	{ VM_CONST_FLAGS, "ConstMethod", "_flags" },
	{ VM_CONST_FLAGS, "ConstMethod", "_flags._flags" },
	{ VM_CONST_CODE_SIZE, "ConstMethod", "_code_size" },
	{ VM_CONST_NAME, "ConstMethod", "_name_index" },
	{ VM_POOL_HOLDER, "ConstantPool", "_pool_holder" },
	{ VM_POOL_SOURCE, "ConstantPool", "_source_file_name_index" },
	{ VM_CLASS_SOURCE, "InstanceKlass", "_source_file_name_index" },
	{ VM_CLASS_NAME, "Klass", "_name" },
	{ VM_SYMBOL_LENGTH, "Symbol", "_length" },
	{ VM_SYMBOL_BODY, "Symbol", "_body" },
	{ VM_SYMBOL_REFCOUNT, "Symbol", "_refcount" },
	{ VM_SYMBOL_REFCOUNT, "Symbol", "_hash_and_refcount" },
	{ VM_INTERPRETER, "AbstractInterpreter", "_code" },
	{ VM_QUEUE_BUFFER, "StubQueue", "_stub_buffer" },
	{ VM_QUEUE_END, "StubQueue", "_queue_end" },
	{ VM_CODELET_SIZE, "InterpreterCodelet", "_size" },
	{ VM_CODELET_DESCRIPTION, "InterpreterCodelet", "_description" },
	{ VM_CODELET_BYTECODE, "InterpreterCodelet", "_bytecode" },
	{ VM_CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address" },
	{ VM_OOP_BASE, "CompressedOops", "_base" },
	{ VM_OOP_BASE, "CompressedOops", "_narrow_oop._base" },
	{ VM_OOP_SHIFT, "CompressedOops", "_shift" },
	{ VM_OOP_SHIFT, "CompressedOops", "_narrow_oop._shift" },
	{ VM_NR_THREADS, "Threads", "_number_of_threads" },
	{ VM_MAJOR, "Abstract_VM_Version", "_vm_major_version" },
	{ VM_SIZEOF_BLOCK, "HeapBlock", "" },
	{ VM_SIZEOF_DESC, "PcDesc", "" },
	{ VM_SIZEOF_CONST, "ConstMethod", "" },
	{ VM_SIZEOF_POOL, "ConstantPool", "" },
};

static uint64_t variable(const struct vm_structs *structs, struct target_reader *r,
			 enum hotspot_variable which)
{
	return target_u64(r, structs->variables[which]);
}

static void note(struct vm_structs *structs, const char *type, const char *field, uint64_t value)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (strcmp(rows[i].field, field) == 0 && strcmp(rows[i].type, type) == 0) {
			structs->of[rows[i].fact] = value;
			structs->has[rows[i].fact] = true;
		}
	}
}

static void read_fields(struct vm_structs *structs, struct target_reader *r)
{
	uint64_t entry = variable(structs, r, HOTSPOT_STRUCTS);
	char type[MAX_NAME], field[MAX_NAME];

	for (size_t i = 0; i < MAX_ENTRIES;
	     i++, entry += variable(structs, r, HOTSPOT_STRUCT_STRIDE)) {
		uint64_t type_at = target_u64(r, entry + variable(structs, r, HOTSPOT_STRUCT_TYPE));
		uint64_t field_at =
			target_u64(r, entry + variable(structs, r, HOTSPOT_STRUCT_FIELD));
		bool is_static =
			target_u32(r, entry + variable(structs, r, HOTSPOT_STRUCT_IS_STATIC));

		if (!type_at || !field_at)
			return;
		note(structs, target_string(r, type_at, type, sizeof(type)),
		     target_string(r, field_at, field, sizeof(field)),
		     target_u64(r, entry + variable(structs, r,
						    is_static ? HOTSPOT_STRUCT_ADDRESS :
								HOTSPOT_STRUCT_OFFSET)));
	}
}

static void read_sizes(struct vm_structs *structs, struct target_reader *r)
{
	uint64_t entry = variable(structs, r, HOTSPOT_TYPES);
	char type[MAX_NAME];

	for (size_t i = 0; i < MAX_ENTRIES;
	     i++, entry += variable(structs, r, HOTSPOT_TYPE_STRIDE)) {
		uint64_t type_at = target_u64(r, entry + variable(structs, r, HOTSPOT_TYPE_NAME));

		if (!type_at)
			return;
		note(structs, target_string(r, type_at, type, sizeof(type)), "",
		     target_u64(r, entry + variable(structs, r, HOTSPOT_TYPE_SIZE)));
	}
}

void vm_structs_read(struct vm_structs *structs, struct target_reader *r)
{
	read_fields(structs, r);
	read_sizes(structs, r);
}

int vm_structs_require(const struct vm_structs *structs, const enum vm_fact *facts, size_t count,
		       struct error *err)
{
	for (size_t i = 0; i < count; i++)
		for (size_t row = 0; row < ARRAY_SIZE(rows); row++)
			if (rows[row].fact == facts[i] && !structs->has[facts[i]])
				return error_msg(
					err, -ENOTSUP,
					"this JVM does not describe %s::%s; upgrade smolder",
					rows[row].type, rows[row].field);
	return 0;
}

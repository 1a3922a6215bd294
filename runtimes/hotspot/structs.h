/* Reads the tables in which a running HotSpot gives the offsets of its structures' fields. */
#pragma once

#include "base/error.h"
#include "process/read/target_reader.h"
#include "runtimes/hotspot/indexer/describe.h"

/* The offset of a field, the address of a static one, or the size of a type. */
enum vm_fact {
	VM_CODE_HEAPS,
	VM_CODE_HEAP,
	VM_ARRAY_LEN,
	VM_ARRAY_DATA,
	VM_HEAP_MEMORY,
	VM_HEAP_SEGMENT_MAP,
	VM_HEAP_SEGMENT_SHIFT,
	VM_SPACE_START,
	VM_SPACE_END,
	VM_BLOCK_USED,
	VM_BLOB_NAME,
	VM_BLOB_SIZE,
	VM_BLOB_KIND,
	VM_BLOB_CODE,
	VM_BLOB_CODE_OFFSET,
	VM_BLOB_FRAME_SIZE,
	VM_BLOB_COMPLETE,
	VM_BLOB_MUTABLE,
	VM_BLOB_RELOCATION_SIZE,
	VM_NMETHOD_METHOD,
	VM_NMETHOD_ID,
	VM_NMETHOD_ORIG_PC,
	VM_NMETHOD_DEOPT,
	VM_NMETHOD_DEOPT_MH,
	VM_NMETHOD_IMMUTABLE,
	VM_NMETHOD_METADATA,
	VM_NMETHOD_SCOPES,
	VM_NMETHOD_SCOPES_OFFSET,
	VM_NMETHOD_PCS,
	VM_NMETHOD_DEPENDENCIES,
	VM_DESC_PC,
	VM_DESC_SCOPE,
	VM_METHOD_CONST,
	VM_CONST_POOL,
	VM_CONST_FLAGS,
	VM_CONST_CODE_SIZE,
	VM_CONST_NAME,
	VM_POOL_HOLDER,
	VM_POOL_SOURCE,
	VM_CLASS_SOURCE,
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
	VM_OOP_BASE,
	VM_OOP_SHIFT,
	VM_MAJOR,
	VM_NR_THREADS,
	VM_SIZEOF_BLOCK,
	VM_SIZEOF_DESC,
	VM_SIZEOF_CONST,
	VM_SIZEOF_POOL,
	NR_VM_FACTS,
};

struct vm_structs {
	uint64_t of[NR_VM_FACTS];
	bool has[NR_VM_FACTS];			  /* which of them a release has tells its layout */
	uint64_t variables[NR_HOTSPOT_VARIABLES]; /* their addresses, or 0 */
};

/* @structs starts as zeroes, but for its variables. */
void vm_structs_read(struct vm_structs *structs, struct target_reader *r);
/* Fails with the name of the first of @facts that the VM does not give. */
MUST_CHECK int vm_structs_require(const struct vm_structs *structs, const enum vm_fact *facts,
				  size_t count, struct error *err);

/* What the .NET walker is told about a process, and what it says of each frame. */
#pragma once

#include "bpf/abi/code.h"

/* Offsets that are the same in .NET 8 to 10. The names are those of the runtime's own structs. */
#define DOTNET_SECTION_BEGIN 0 /* RangeSection */
#define DOTNET_SECTION_FLAGS 16
#define DOTNET_SECTION_MODULE 32
#define DOTNET_SECTION_HEAP 40
#define DOTNET_HEAP_MAP_BASE 32 /* HeapList */
#define DOTNET_HEAP_MAP 40
#define DOTNET_HEADER_DEBUG_INFO 0 /* RealCodeHeader */
#define DOTNET_HEADER_METHOD 24
#define DOTNET_HEADER_NR_FUNCTIONS 32
#define DOTNET_HEADER_FUNCTIONS 36
#define DOTNET_R2R_HEADER 16 /* ReadyToRunInfo */
#define DOTNET_R2R_COMPOSITE 40
#define DOTNET_R2R_FUNCTIONS 80
#define DOTNET_R2R_NR_FUNCTIONS 88
#define DOTNET_CHUNK_TOKEN_RANGE 18 /* MethodDescChunk, which starts with its MethodTable */
#define DOTNET_CHUNK_SIZE 24
#define DOTNET_TABLE_MODULE 24	/* MethodTable; in .NET 8, the module that loaded it */
#define DOTNET_ASSEMBLY_IMAGE 8 /* PEAssembly */
#define DOTNET_LAYOUT_BASE 8	/* PEImageLayout */
#define DOTNET_LAYOUT_FLAGS 20
#define DOTNET_IMAGE_STAMP \
	0x88 /* where compilers put a PE file's time, or a hash of its contents */

/* Fields of a MethodDesc's first word. */
#define DOTNET_TOKEN_BITS 12
#define DOTNET_TOKEN_PART(word) ((word) & ((1u << DOTNET_TOKEN_BITS) - 1))
#define DOTNET_CHUNK_OF(method, word) ((method)-DOTNET_CHUNK_SIZE - 8ULL * (__u8)((word) >> 16))
#define DOTNET_IS_DYNAMIC(word) (((word) >> 48 & 7) == 7)

#define DOTNET_MAX_DYNAMIC_NAME 128 /* this much of the name is in the check value */

/* A RUNTIME_FUNCTION: a method's main body, or one of its exception handlers. */
struct dotnet_function {
	__u32 begin, end, unwind_info; /* from the start of the range section */
};

enum dotnet_frame_kind {
	/* The code is the method's start, and the position counts from there. */
	DOTNET_JITTED,
	DOTNET_COLLECTIBLE, /* the same, for code that can be freed */
	/* The code is the RangeSection, the check a function's number, and the position an RVA. */
	DOTNET_PRECOMPILED,
	DOTNET_STUB,
	NR_DOTNET_FRAME_KINDS,
};

struct dotnet_config {
	__u64 range_map;
	__u64 runtime_start, runtime_size; /* the runtime's own native code */
	/* Offsets that change with the release. */
	__u16 module_assembly, module_r2r, image_layout, method_name;
};

_Static_assert(sizeof(struct dotnet_config) <= sizeof(__u64[CODE_CONFIG_WORDS]), "too big");

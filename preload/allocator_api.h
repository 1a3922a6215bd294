/*
 * The interfaces of the allocators that we know: libc's, jemalloc's, tcmalloc's and mimalloc's, and
 * C++'s operators. The library hooks these functions and the agent probes them, so that neither
 * knows a way to allocate without knowing every way to give the block back.
 */
#pragma once

#include "bpf/abi/heap_call.h"

struct allocator_function {
	char name[40];
	enum heap_call call;
};

/* clang-format off */
/* Each comes plain, and with an allocator's prefix. */
static const struct allocator_function allocator_c_functions[] = {
	{ "malloc", HEAP_MALLOC }, { "calloc", HEAP_CALLOC },
	{ "realloc", HEAP_REALLOC }, { "reallocf", HEAP_REALLOC },
	{ "reallocarray", HEAP_REALLOCARRAY },
	{ "aligned_alloc", HEAP_MEMALIGN }, { "memalign", HEAP_MEMALIGN },
	{ "posix_memalign", HEAP_POSIX_MEMALIGN },
	{ "valloc", HEAP_SIZE_FIRST }, { "pvalloc", HEAP_SIZE_FIRST },
	{ "free", HEAP_FREE }, { "cfree", HEAP_FREE },
	{ "free_sized", HEAP_FREE }, { "free_aligned_sized", HEAP_FREE },
	{ "mallocx", HEAP_SIZE_FIRST }, { "rallocx", HEAP_REALLOC },
	{ "dallocx", HEAP_FREE }, { "sdallocx", HEAP_FREE },
};

static const struct allocator_function allocator_own_functions[] = {
	{ "mi_malloc_small", HEAP_SIZE_FIRST }, { "mi_zalloc_small", HEAP_SIZE_FIRST },
	{ "mi_malloc_aligned", HEAP_SIZE_FIRST }, { "mi_malloc_aligned_at", HEAP_SIZE_FIRST },
	{ "mi_zalloc", HEAP_SIZE_FIRST }, { "mi_zalloc_aligned", HEAP_SIZE_FIRST },
	{ "mi_zalloc_aligned_at", HEAP_SIZE_FIRST }, { "mi_mallocn", HEAP_CALLOC },
	{ "mi_calloc_aligned", HEAP_CALLOC }, { "mi_calloc_aligned_at", HEAP_CALLOC },
	{ "mi_new", HEAP_NEW }, { "mi_new_nothrow", HEAP_NEW },
	{ "mi_new_aligned", HEAP_NEW }, { "mi_new_aligned_nothrow", HEAP_NEW },
	{ "mi_realloc_aligned", HEAP_REALLOC }, { "mi_realloc_aligned_at", HEAP_REALLOC },
	{ "mi_rezalloc", HEAP_REALLOC }, { "mi_rezalloc_aligned", HEAP_REALLOC },
	{ "mi_rezalloc_aligned_at", HEAP_REALLOC },
	{ "mi_reallocn", HEAP_REALLOCARRAY }, { "mi_recalloc", HEAP_REALLOCARRAY },
	{ "mi_recalloc_aligned", HEAP_REALLOCARRAY }, { "mi_recalloc_aligned_at", HEAP_REALLOCARRAY },
	{ "mi_aligned_recalloc", HEAP_REALLOCARRAY },
	{ "mi_aligned_offset_recalloc", HEAP_REALLOCARRAY },
	{ "mi_free_size", HEAP_FREE }, { "mi_free_aligned", HEAP_FREE },
	{ "mi_free_size_aligned", HEAP_FREE },
	/* These may throw, which a return probe would not survive. */
	{ "mi_new_realloc", HEAP_FREE }, { "mi_new_reallocn", HEAP_FREE },
	/* mi_heap_destroy() frees a heap's blocks unseen, so those that move to one are let go. */
	{ "mi_heap_realloc", HEAP_FREE_SECOND }, { "mi_heap_reallocn", HEAP_FREE_SECOND },
	{ "mi_heap_reallocf", HEAP_FREE_SECOND }, { "mi_heap_rezalloc", HEAP_FREE_SECOND },
	{ "mi_heap_recalloc", HEAP_FREE_SECOND }, { "mi_heap_realloc_aligned", HEAP_FREE_SECOND },
	{ "mi_heap_realloc_aligned_at", HEAP_FREE_SECOND },
	{ "mi_heap_rezalloc_aligned", HEAP_FREE_SECOND },
	{ "mi_heap_rezalloc_aligned_at", HEAP_FREE_SECOND },
	{ "mi_heap_recalloc_aligned", HEAP_FREE_SECOND },

	{ "tc_malloc_skip_new_handler", HEAP_SIZE_FIRST },
	{ "tc_new", HEAP_NEW }, { "tc_new_nothrow", HEAP_NEW },
	{ "tc_new_aligned", HEAP_NEW }, { "tc_new_aligned_nothrow", HEAP_NEW },
	{ "tc_newarray", HEAP_NEW }, { "tc_newarray_nothrow", HEAP_NEW },
	{ "tc_newarray_aligned", HEAP_NEW }, { "tc_newarray_aligned_nothrow", HEAP_NEW },
	{ "tc_delete", HEAP_FREE }, { "tc_delete_nothrow", HEAP_FREE },
	{ "tc_delete_sized", HEAP_FREE }, { "tc_delete_sized_aligned", HEAP_FREE },
	{ "tc_delete_aligned", HEAP_FREE }, { "tc_delete_aligned_nothrow", HEAP_FREE },
	{ "tc_deletearray", HEAP_FREE }, { "tc_deletearray_nothrow", HEAP_FREE },
	{ "tc_deletearray_sized", HEAP_FREE }, { "tc_deletearray_sized_aligned", HEAP_FREE },
	{ "tc_deletearray_aligned", HEAP_FREE }, { "tc_deletearray_aligned_nothrow", HEAP_FREE },
};

/* These count only beside an allocator's malloc. Anywhere else they are a caller of malloc. */
static const struct allocator_function allocator_operators[] = {
	{ "_Znwm", HEAP_NEW }, { "_Znam", HEAP_NEW },
	{ "_ZnwmRKSt9nothrow_t", HEAP_NEW }, { "_ZnamRKSt9nothrow_t", HEAP_NEW },
	{ "_ZnwmSt11align_val_t", HEAP_NEW }, { "_ZnamSt11align_val_t", HEAP_NEW },
	{ "_ZnwmSt11align_val_tRKSt9nothrow_t", HEAP_NEW },
	{ "_ZnamSt11align_val_tRKSt9nothrow_t", HEAP_NEW },
	{ "_ZdlPv", HEAP_FREE }, { "_ZdaPv", HEAP_FREE },
	{ "_ZdlPvm", HEAP_FREE }, { "_ZdaPvm", HEAP_FREE },
	{ "_ZdlPvRKSt9nothrow_t", HEAP_FREE }, { "_ZdaPvRKSt9nothrow_t", HEAP_FREE },
	{ "_ZdlPvSt11align_val_t", HEAP_FREE }, { "_ZdaPvSt11align_val_t", HEAP_FREE },
	{ "_ZdlPvmSt11align_val_t", HEAP_FREE }, { "_ZdaPvmSt11align_val_t", HEAP_FREE },
	{ "_ZdlPvSt11align_val_tRKSt9nothrow_t", HEAP_FREE },
	{ "_ZdaPvSt11align_val_tRKSt9nothrow_t", HEAP_FREE },
};
/* clang-format on */

/* Builds of jemalloc choose their own: Redis's, Rust's, Arrow's and DuckDB's are here. */
static const char allocator_prefixes[][12] = { "",	     "je_", "_rjem_", "je_arrow_",
					       "duckdb_je_", "tc_", "mi_" };

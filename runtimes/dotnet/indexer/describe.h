/* Recognizes CoreCLR: libcoreclr.so, or the host of an application that is a single file. */
#pragma once

#include "indexer/elf/elf_symbols.h"
#include "objfile/index/index.h"

/* The facts in the index. */
struct dotnet_file {
	int64_t dac_table; /* the addresses of the runtime's globals; counted from the code */
	uint32_t code_size;
	uint32_t release; /* 0 if the file does not say */
};

bool dotnet_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		     struct index_runtime *out);

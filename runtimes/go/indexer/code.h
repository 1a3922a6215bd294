/* Finding the variables and fields that a Go function uses, by reading its instructions. */
#pragma once

#include "indexer/elf/elf_file.h"

/* Calls @found for each word that @code loads, or takes the address of, in order. */
void go_code_addresses(const struct elf_file *elf, struct elf_code code,
		       void (*found)(const struct elf_file *elf, uint64_t vaddr, void *ctx),
		       void *ctx);
/* Calls @found for each word that @code stores at an offset from a general register. */
void go_code_stores(const struct elf_file *elf, struct elf_code code,
		    void (*found)(uint64_t offset, void *ctx), void *ctx);

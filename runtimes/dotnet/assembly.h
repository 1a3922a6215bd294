/* Reads names from the metadata of an assembly that a process has loaded. */
#pragma once

#include "process/read/target_reader.h"
#include "runtimes/dotnet/indexer/metadata.h"

#define ASSEMBLY_MAX_NAME 1024

struct assembly {
	uint64_t root;	/* the metadata's address */
	uint64_t stamp; /* a hash of the image's headers */
	struct metadata metadata;
};

/* The image at @base is laid out by its sections if @is_mapped, and otherwise as its file is. */
bool assembly_open(struct assembly *out, struct target_reader *r, uint64_t base, bool is_mapped);
/* Writes a name such as Shop.Cart.Total, for the method in this row of the methods' table. */
bool assembly_name_method(const struct assembly *assembly, struct target_reader *r, uint32_t method,
			  char name[ASSEMBLY_MAX_NAME]);

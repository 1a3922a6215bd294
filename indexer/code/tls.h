/* Where a file's code finds a thread-local variable. Addresses are the file's own. */
#pragma once

#include "bpf/abi/tls.h"
#include "indexer/code/references.h"

/* For one that the file exports or imports. Its model is TLS_NONE if there is none. */
struct tls_variable tls_by_name(const struct elf_file *elf, const char *name);
/* For the first that a function loads. */
struct tls_variable tls_by_code(const struct elf_file *elf, const struct references *references);

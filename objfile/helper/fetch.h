/* How a worker comes by the bytes of the ELF file that a request is about. */
#pragma once

#include "objfile/helper/index_build.h"

/*
 * Sets @worker's elf_fd and st, and its reply's opened, watch and member_off. The descriptor is of
 * the file itself, or of a copy of a vDSO or of an archive's member.
 */
MUST_CHECK int fetch_file(struct worker *worker, struct error *err);

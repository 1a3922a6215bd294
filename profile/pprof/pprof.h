/* The pprof file format. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* The most that pprof_decode() reads, after decompression. */
#define PPROF_MAX_BYTES ((size_t)256 << 20)

/*
 * Go's pprof does not relocate a mapping that starts at 0, as the code from Go's linker and from
 * lld would. In a file, such a mapping and its addresses are this much higher than in memory.
 */
#define PPROF_LOAD_ADDRESS 0x10000000

/* Appends @profile to @out, normalized and gzipped. */
void pprof_encode(const struct profile *profile, struct bytes *out);
/* Appends @profile to @out as it is, uncompressed: for one that is normal already. */
void pprof_serialize(const struct profile *profile, struct bytes *out);
/* Reads a profile from any producer, gzipped or not. The caller frees *@out. */
MUST_CHECK int pprof_decode(const void *data, size_t len, struct profile **out, struct error *err);

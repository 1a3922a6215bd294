/*
 * How the kernel identifies a mapped file. On overlayfs and btrfs, stat(), /proc/PID/maps and
 * perf's mmap records can each give another device and inode for the same file, so to compare
 * like with like we map the file ourselves and ask the same source.
 */
#pragma once

#include "process/read/maps_file.h"

/* Our own mapping that holds @address. None of these gives a path. */
bool vma_find_own(uintptr_t address, struct vma *out);
/* What /proc says, and what perf says, about a mapping of @fd. */
bool vma_probe_proc(int fd, struct vma *out);
bool vma_probe_perf(int fd, struct vma *out);

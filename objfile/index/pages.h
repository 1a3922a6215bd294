/*
 * The files that this process maps to read, and a bound on how much of them stays resident. Pages
 * that are let go stay in the page cache, and come back when they are next read.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The range must hold nothing that has been written to. */
void pages_track(const void *start, size_t size);
/* Call it before the range is unmapped. */
void pages_forget(const void *start);
/* Lets go of all of them. */
void pages_release(void);

/* From now on, pages_check() lets go of them when they have grown by @bytes. */
void pages_set_limit(uint64_t bytes);
/* Cheap while the files are smaller than the limit. Safe in a signal handler. */
void pages_check(void);
/* For a new child, which owns neither its parent's files nor its descriptors. */
void pages_start_afresh(void);

/* Indexes on disk, named by file identity. Several processes and agents may share a directory. */
#pragma once

#include <stdatomic.h>

#include "objfile/files/file_identity.h"

struct index_cache {
	int dir_fd; /* with -1, nothing is found and nothing can be created */
	uint64_t limit_bytes;
	/*
	 * Optional, and 0 at first: how much its users may add before the directory is listed
	 * again.
	 */
	_Atomic int64_t *room_bytes;
};

/* Creates @path if need be, and returns its descriptor. Refuses one that others can write. */
MUST_CHECK int index_cache_open_dir(const char *path, struct error *err);
/* A descriptor of a verified index, or -1. Removes a damaged one. */
MUST_CHECK int index_cache_find(const struct index_cache *cache, struct file_identity identity);
/* A descriptor of an empty file that has no name yet, or -1. */
MUST_CHECK int index_cache_create(const struct index_cache *cache);
/* Names a file from index_cache_create(), and evicts the least recently used to fit the limit. */
void index_cache_commit(const struct index_cache *cache, struct file_identity identity, int fd);

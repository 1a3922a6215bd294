/* Indexes on disk, named by file identity. Several processes and agents may share a directory. */
#pragma once

#include "objfile/file_identity.h"

struct index_cache {
	int dir_fd; /* with -1, nothing is found and nothing can be created */
	uint64_t limit_bytes;
};

/* Creates @path if need be, and returns its descriptor. Refuses one that others can write. */
MUST_CHECK int index_cache_open_dir(const char *path, struct error *err);
/* A descriptor of a verified index, or -1. Removes a damaged one. */
MUST_CHECK int index_cache_find(const struct index_cache *cache, struct file_identity identity);
/* A descriptor of an empty file that has no name yet, or -1. */
MUST_CHECK int index_cache_create(const struct index_cache *cache);
/* Names a file from index_cache_create(), then evicts the least recently used over the limit. */
void index_cache_commit(const struct index_cache *cache, struct file_identity identity, int fd);

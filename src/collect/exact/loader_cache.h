/* glibc's /etc/ld.so.cache. The loader's search of it changes with every library that is installed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Writes a cache without the libraries that lie beside libc, which the loader finds by itself. Returns its size, or 0
 * if `cache` is in another format or there is no room. */
size_t loader_cache_prune(const uint8_t *cache, size_t size, uint8_t *pruned, size_t room);

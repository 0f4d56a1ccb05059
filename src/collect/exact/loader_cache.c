#include "collect/exact/loader_cache.h"

#include "base/memory.h"
#include "base/text.h"
#include "contract/loader_cache.h"

#include <stdbool.h>
#include <string.h>

struct library {
    struct loader_cache_entry entry;
    const char *name, *path;
    bool is_needed;
};

static const char *text_at(const uint8_t *cache, size_t size, uint32_t offset) {
    return offset < size && memchr(cache + offset, '\0', size - offset) != NULL ? (const char *)cache + offset : "";
}

static bool share_folder(const char *a, const char *b) {
    size_t length = text_file_name(a) - a;
    return length == (size_t)(text_file_name(b) - b) && memcmp(a, b, length) == 0;
}

/* Of those with one name, the loader takes the first that suits it. So all stay if one does. */
static void mark_needed(struct library *libraries) {
    const char *libcs[8];
    size_t count = arrlenu(libraries), libc_count = 0;
    for (size_t i = 0; i < count && libc_count < COUNT_OF(libcs); i++) {
        if (strcmp(libraries[i].name, "libc.so.6") == 0) {
            libcs[libc_count++] = libraries[i].path;
        }
    }
    for (size_t first = 0, end = 0; first < count;) {
        bool is_needed = false;
        for (; end < count && strcmp(libraries[end].name, libraries[first].name) == 0; end++) {
            bool is_found = false;
            for (size_t i = 0; i < libc_count; i++) {
                is_found |= share_folder(libraries[end].path, libcs[i]);
            }
            is_needed |= !is_found || strcmp(text_file_name(libraries[end].path), libraries[end].name) != 0;
        }
        for (; first < end; first++) {
            libraries[first].is_needed = is_needed;
        }
    }
}

/* Returns its offset. `*size` ends up above `room` if it does not fit. */
static uint32_t append(uint8_t *out, size_t room, size_t *size, const char *text) {
    size_t offset = *size;
    *size += strlen(text) + 1;
    if (*size <= room) {
        memcpy(out + offset, text, *size - offset);
    }
    return offset;
}

/* Builds for a level of the processor refer to the extensions, which are not kept. */
static size_t write_needed(struct loader_cache_header header, const struct library *libraries, uint8_t *out,
                           size_t room) {
    header.count = header.extensions = 0;
    for (size_t i = 0; i < arrlenu(libraries); i++) {
        header.count += libraries[i].is_needed;
        if (libraries[i].is_needed && libraries[i].entry.capabilities != 0) {
            return 0;
        }
    }
    size_t at = sizeof header, size = at + header.count * sizeof(struct loader_cache_entry);
    for (size_t i = 0; i < arrlenu(libraries) && size <= room; i++) {
        if (libraries[i].is_needed) {
            struct loader_cache_entry entry = libraries[i].entry;
            entry.name = append(out, room, &size, libraries[i].name);
            entry.path = append(out, room, &size, libraries[i].path);
            memcpy(out + at, &entry, sizeof entry);
            at += sizeof entry;
        }
    }
    append(out, room, &size, ""); /* the loader refuses a cache that is only a header */
    if (size > room) {
        return 0;
    }
    header.text_size = size - at;
    memcpy(out, &header, sizeof header);
    return size;
}

size_t loader_cache_prune(const uint8_t *cache, size_t size, uint8_t *pruned, size_t room) {
    struct loader_cache_header header;
    if (size < sizeof header || memcmp(cache, LOADER_CACHE_MAGIC, sizeof header.magic) != 0) {
        return 0;
    }
    memcpy(&header, cache, sizeof header);
    if (header.count > (size - sizeof header) / sizeof(struct loader_cache_entry)) {
        return 0;
    }
    struct library *libraries = NULL;
    for (uint32_t i = 0; i < header.count; i++) {
        struct loader_cache_entry entry;
        memcpy(&entry, cache + sizeof header + i * sizeof entry, sizeof entry);
        arrput(libraries,
               ((struct library){entry, text_at(cache, size, entry.name), text_at(cache, size, entry.path)}));
    }
    mark_needed(libraries);
    size_t pruned_size = write_needed(header, libraries, pruned, room);
    arrfree(libraries);
    return pruned_size;
}

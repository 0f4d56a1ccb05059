/* glibc's /etc/ld.so.cache, and the names that its loader looks up there. */
#pragma once

#include <elf.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define LOADER_CACHE_MAGIC "glibc-ld.so.cache1.1"

/* Entries follow it, sorted by name, and then their texts. All offsets are from its start. */
struct loader_cache_header {
    char magic[sizeof LOADER_CACHE_MAGIC - 1];
    uint32_t count, text_size;
    uint8_t byte_order, padding[3];
    uint32_t extensions, unused[3];
};

struct loader_cache_entry {
    int32_t abi;
    uint32_t name, path, kernel;
    uint64_t capabilities;
};

struct loader_file {
    /* Leaves alone the bytes that the file does not have. */
    void (*read)(const struct loader_file *file, void *to, size_t size, uint64_t offset);
    void (*needs)(const char *name);
};

enum { LOADER_MOST_SEGMENTS = 64, LOADER_MOST_TAGS = 512 };

/* Where the file has what is loaded at `address`. */
static inline uint64_t loader_offset(const Elf64_Phdr segments[LOADER_MOST_SEGMENTS], uint64_t address) {
    for (const Elf64_Phdr *segment = segments; segment < segments + LOADER_MOST_SEGMENTS; segment++) {
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
            return address - segment->p_vaddr + segment->p_offset;
        }
    }
    return 0;
}

/* Calls `needs` for each library that an ELF file names. False if it is no such file, or may name more. */
static inline bool loader_list_needs(const struct loader_file *file) {
    Elf64_Ehdr header = {0};
    Elf64_Phdr segments[LOADER_MOST_SEGMENTS] = {0};
    Elf64_Dyn tags[LOADER_MOST_TAGS + 1] = {0};
    file->read(file, &header, sizeof header, 0);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > LOADER_MOST_SEGMENTS) {
        return false;
    }
    file->read(file, segments, header.e_phnum * sizeof *segments, header.e_phoff);
    for (unsigned i = 0; i < header.e_phnum; i++) {
        if (segments[i].p_type == PT_DYNAMIC) {
            file->read(file, tags, LOADER_MOST_TAGS * sizeof *tags, loader_offset(segments, segments[i].p_vaddr));
        }
    }
    uint64_t texts = 0;
    const Elf64_Dyn *end = tags;
    bool is_complete = true;
    for (; end->d_tag != DT_NULL; end++) {
        texts = end->d_tag == DT_STRTAB ? loader_offset(segments, end->d_un.d_ptr) : texts;
        is_complete &= end->d_tag != DT_AUDIT && end->d_tag != DT_DEPAUDIT;
    }
    for (const Elf64_Dyn *tag = tags; tag < end; tag++) {
        if (tag->d_tag == DT_NEEDED || tag->d_tag == DT_AUXILIARY || tag->d_tag == DT_FILTER) {
            char name[NAME_MAX + 1] = {0};
            file->read(file, name, NAME_MAX, texts + tag->d_un.d_val);
            file->needs(name);
        }
    }
    return is_complete && end < tags + LOADER_MOST_TAGS;
}

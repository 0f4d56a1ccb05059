#include "engine/linux/maps.h"

#include "engine/jit/block.h"
#include "engine/jit/hooks.h"
#include "engine/jit/saved.h"
#include "engine/linux/files.h"
#include "engine/record/collector.h"
#include "engine/runtime/fail.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/map.h"
#include "engine/runtime/sys.h"
#include "engine/runtime/text.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct area *maps_find(uint64_t address) {
    struct area *area = maps_from(address);
    return area->start <= address && address < area->end ? area : NULL;
}

bool maps_is_mapped(uint64_t address) {
    return sys(SYS_msync, page_down(address), runtime.page_size, MS_ASYNC) == 0;
}

struct mapped_file *maps_file(uint32_t file) {
    return (struct mapped_file *)process.files.rows + file;
}

static uint32_t add_file(struct mapped_file file) {
    *ARRAY_PUSH(&process.files, struct mapped_file) = file;
    return process.files.count - 1;
}

static struct mapped_file describe(const struct stat *status) {
    return (struct mapped_file){
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = status->st_size,
        .is_fresh =
            status->st_ctim.tv_sec * UINT64_C(1000000000) + status->st_ctim.tv_nsec >= ledger.settings.started_ns,
        .modified_ns = status->st_mtim.tv_sec * UINT64_C(1000000000) + status->st_mtim.tv_nsec,
        .nameless = status->st_nlink == 0 || !S_ISREG(status->st_mode),
    };
}

static uint32_t *file_place(uint64_t device, uint64_t inode) {
    return map_place(&process.files_by_identity, hash_bytes(inode, &device, sizeof device));
}

static bool has_view(uint32_t file) {
    const struct area *area = maps_from(0);
    while (area->start != UINT64_MAX && area->file != file) {
        area = area->next;
    }
    return area->file == file;
}

uint32_t maps_file_for_descriptor(int fd) {
    struct stat status = {0};
    sys(SYS_fstat, fd, &status);
    struct mapped_file file = describe(&status);
    uint32_t *known = file_place(file.device, file.inode);
    struct mapped_file *old = *known != NONE ? maps_file(*known) : NULL;
    /* A file that has been rewritten, or has taken a deleted one's inode, is another image. */
    if (old != NULL &&
        ((old->modified_ns == file.modified_ns && old->size == file.size) || (file.nameless && has_view(*known)))) {
        old->nameless |= file.nameless;
        return *known;
    }
    struct text path;
    files_path_of(fd, &path);
    file.path = process.paths.count;
    file.unwatchable = !file.nameless || (old != NULL && old->unwatchable);
    memcpy(array_extend(&process.paths, path.length + 1, 1), path.bytes, path.length + 1);
    *known = add_file(file);
    return *known;
}

uint32_t maps_known_file(int fd) {
    struct stat status = {0};
    sys(SYS_fstat, fd, &status);
    return map_get(&process.files_by_identity, hash_bytes(status.st_ino, &status.st_dev, sizeof status.st_dev));
}

uint32_t maps_file_for_segment(int id) {
    uint32_t *known = file_place(UINT64_MAX, id);
    if (*known == NONE) {
        *known = add_file((struct mapped_file){.nameless = true, .unwatchable = true});
    }
    return *known;
}

uint32_t maps_new_shared_memory(void) {
    return add_file((struct mapped_file){.nameless = true});
}

/* Whether the bytes can change with no system call about this area. */
static bool area_is_volatile(const struct area *area) {
    return (area->protection & PROT_WRITE) || (area->flags & AREA_SHARED) ||
           (area->file != NONE && maps_file(area->file)->nameless) || !maps_protection_is_trusted();
}

static struct counts_mapping identify(const struct mapped_file *file, uint64_t base) {
    return (struct counts_mapping){base,       file->device,      file->inode,
                                   file->size, file->modified_ns, .kind = MAPPING_FILE};
}

void maps_note_executable(uint32_t number, int fd) {
    struct mapped_file *file = maps_file(number);
    char magic[SELFMAG] = {0};
    if (!file->is_image && sys(SYS_pread64, fd, magic, sizeof magic, 0) > 0 && memcmp(magic, ELFMAG, SELFMAG) == 0) {
        file->is_image = true;
        struct counts_mapping mapping = identify(file, 0);
        if (!ledger.detached) {
            collector_show_image(&mapping, (const char *)process.paths.rows + file->path, fd, file->is_fresh);
        }
    }
}

static struct counts_mapping make_mapping(const struct area *area, enum counts_mapping_kind kind) {
    struct counts_mapping row = {.kind = kind};
    if (kind == MAPPING_VDSO) {
        row.base = area->base;
        row.path = ledger_add_text((const void *)area->start, area->end - area->start);
    } else if (kind == MAPPING_FILE) {
        const struct mapped_file *file = maps_file(area->file);
        row = identify(file, area->base);
        row.path = ledger_add_string((const char *)process.paths.rows + file->path);
    }
    return row;
}

static uint32_t *mapping_of_file(const struct area *area) {
    return map_place(&process.mappings_by_place, hash_bytes(area->base, &area->file, sizeof area->file));
}

/* Its row in the ledger. Asking marks the area as holding code. */
static uint32_t area_mapping(struct area *area) {
    area->flags |= AREA_HAS_CODE;
    if (area->mapping == NONE) {
        const struct mapped_file *file = area->file != NONE ? maps_file(area->file) : NULL;
        bool named = file != NULL && (!file->nameless || file->is_image);
        enum counts_mapping_kind kind = named                     ? MAPPING_FILE
                                        : area->flags & AREA_VDSO ? MAPPING_VDSO
                                                                  : MAPPING_ANONYMOUS;
        uint32_t *known = named ? mapping_of_file(area) : map_place(&process.mappings_by_place, kind);
        if (*known == NONE) {
            struct counts_mapping row = make_mapping(area, kind);
            *known = ledger_append(TABLE_MAPPINGS, &row, 1);
        }
        area->mapping = *known;
    }
    return area->mapping;
}

bool maps_find_code(uint64_t address, struct code_area *found) {
    struct area *area = maps_find(address);
    if (area == NULL || !(area->protection & PROT_EXEC)) {
        return false;
    }
    *found = (struct code_area){area->end, area_mapping(area), area_is_volatile(area)};
    return true;
}

static bool is_steady_code(const struct area *area) {
    return (area->protection & PROT_EXEC) && area->file != NONE && !area_is_volatile(area);
}

bool maps_is_steady_code(uint64_t address) {
    const struct area *area = maps_find(address);
    return area != NULL && is_steady_code(area);
}

static struct new_code as_new_code(const struct area *area, bool is_as_mapped) {
    struct new_code code = {{area->start, area->end}, area->base, NONE};
    if (is_as_mapped && is_steady_code(area) && (area->protection & PROT_READ)) {
        code.mapping = *mapping_of_file(area);
        uint64_t file_end = area->base + page_up(maps_file(area->file)->size);
        code.steady_end = file_end < area->end ? file_end : area->end;
    }
    return code;
}

static void claim_saved_code(struct area *area, bool is_as_mapped) {
    struct new_code code = as_new_code(area, is_as_mapped);
    uint32_t mapping = images_claim(&code);
    area->flags |= mapping != NONE ? AREA_HAS_CODE : 0;
    if (mapping != NONE && code.mapping == NONE) {
        struct counts_mapping row = make_mapping(area, MAPPING_FILE);
        LEDGER_ROWS(MAPPINGS, mapping)[mapping] = row;
        *mapping_of_file(area) = mapping;
        hooks_prepare(mapping);
    }
}

void maps_load_saved_code(void) {
    struct new_code code[8];
    unsigned count = 0;
    for (const struct area *area = maps_from(0); area->start != UINT64_MAX && count < COUNT_OF(code);
         area = area->next) {
        if (is_steady_code(area)) {
            code[count++] = as_new_code(area, true);
        }
    }
    saved_load(process.executable.bytes, code, count);
    for (struct area *area = maps_from(0); area->start != UINT64_MAX; area = area->next) {
        if (area->protection & PROT_EXEC) {
            claim_saved_code(area, true);
        }
    }
}

/* Returns the first area at or after `address`, which no area then straddles. */
static struct area *split(uint64_t address) {
    struct area *area = maps_from(address);
    if (area->start >= address) {
        return area;
    }
    struct area rest = *area;
    rest.start = address;
    struct area *inserted = areas_insert(rest); /* first, so that a death in between loses nothing */
    area->end = address;
    return inserted;
}

static bool continues(const struct area *a, const struct area *b) {
    return a->end == b->start && a->protection == b->protection && a->file == b->file &&
           (a->file == NONE || a->base == b->base) && ((a->flags ^ b->flags) & ~AREA_HAS_CODE) == 0;
}

static void merge(uint64_t start, uint64_t end) {
    process.fresh_listing = 0;
    struct area *kept = maps_from(start - (start != 0));
    while (kept->next != NULL && kept->next->start <= end && kept->next->next != NULL) {
        struct area *next = kept->next;
        if (continues(kept, next)) {
            kept->end = next->end;
            kept->flags |= next->flags;
            areas_erase(next);
        } else {
            kept = next;
        }
    }
}

void maps_retire_code(uint64_t start, uint64_t end) {
    for (const struct area *area = maps_from(start); area->start < end; area = area->next) {
        if (area->flags & AREA_HAS_CODE) {
            block_retire_range(area->start > start ? area->start : start, area->end < end ? area->end : end);
        }
    }
}

void maps_remove(uint64_t start, uint64_t end) {
    process.fresh_listing = 0;
    maps_retire_code(start, end);
    split(end);
    for (struct area *area = split(start); area->start < end; area = maps_from(start)) {
        areas_erase(area);
    }
}

static void note_if_code(struct area *area, bool is_as_mapped) {
    if (!(area->protection & PROT_EXEC)) {
        return;
    }
    claim_saved_code(area, is_as_mapped);
    if (area_is_volatile(area) && !(area->flags & AREA_STACK)) {
        syscall_divert_all();
    }
}

void maps_add(struct area area) {
    area.mapping = NONE;
    area.flags &= ~AREA_HAS_CODE;
    maps_remove(area.start, area.end);
    note_if_code(areas_insert(area), true);
    merge(area.start, area.end);
}

void maps_protect(uint64_t start, uint64_t end, int protection) {
    split(end);
    for (struct area *area = split(start); area->start < end; area = area->next) {
        if (area->protection != protection) {
            maps_retire_code(area->start, area->end);
            area->flags &= ~AREA_HAS_CODE;
            area->protection = protection;
            note_if_code(area, false);
        }
    }
    merge(start, end);
}

void maps_mark(uint64_t start, uint64_t end, enum area_flag flag, bool on) {
    split(end);
    for (struct area *area = split(start); area->start < end; area = area->next) {
        area->flags = on ? area->flags | flag : area->flags & ~flag;
    }
    merge(start, end);
}

void maps_distrust_protection(void) {
    if (!process.protection_distrusted) {
        process.protection_distrusted = true;
        maps_retire_code(0, UINT64_MAX);
    }
}

bool maps_protection_is_trusted(void) {
    return !process.protection_distrusted && !runtime.is_traced;
}

void *maps_reserve(uint64_t address, uint64_t size, int protection) {
    limit_charge((int64_t)size);
    long start = address != 0 ? sys_map_if_free(address, size, protection, MAP_NORESERVE)
                              : sys(SYS_mmap, 0, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (sys_failed(start)) {
        engine_fail((int)-start, "the engine cannot map %lu KiB of %s memory", size >> 10,
                    protection & PROT_EXEC ? "writable and executable" : "low");
    }
    maps_add((struct area){start, start + size, .file = NONE, .flags = AREA_ENGINE});
    return (void *)start;
}

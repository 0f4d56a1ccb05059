#include "engine/linux/maps.h"

#include "engine/block.h"
#include "engine/linux/collector.h"
#include "engine/linux/limit.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/util/map.h"
#include "engine/util/text.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct array regions;

static struct array files, paths;
static struct map files_by_identity, mappings_by_place;
static bool protection_distrusted;

struct region *maps_from(uint64_t address) {
    if (regions.count == 0) {
        *ARRAY_PUSH(&regions, struct region) = (struct region){UINT64_MAX, UINT64_MAX, .file = NONE};
    }
    struct region *rows = regions.rows;
    uint32_t low = 0;
    for (uint32_t high = regions.count - 1; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (rows[middle].end > address) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return &rows[low];
}

struct region *maps_find(uint64_t address) {
    struct region *region = maps_from(address);
    return region->start <= address && address < region->end ? region : NULL;
}

bool maps_is_mapped(uint64_t address) {
    return sys(SYS_msync, page_down(address), PAGE, MS_ASYNC) == 0;
}

struct region *maps_executable(uint64_t address) {
    struct region *region = maps_find(address);
    return region != NULL && (region->protection & PROT_EXEC) ? region : NULL;
}

struct mapped_file *maps_file(uint32_t file) {
    return (struct mapped_file *)files.rows + file;
}

static uint32_t add_file(struct mapped_file file) {
    *ARRAY_PUSH(&files, struct mapped_file) = file;
    return files.count - 1;
}

static struct mapped_file describe(const struct stat *status) {
    return (struct mapped_file){
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = status->st_size,
        .modified_ns = status->st_mtim.tv_sec * UINT64_C(1000000000) + status->st_mtim.tv_nsec,
        .nameless = status->st_nlink == 0 || !S_ISREG(status->st_mode),
    };
}

static uint32_t *file_place(uint64_t device, uint64_t inode) {
    return map_place(&files_by_identity, hash_bytes(inode, &device, sizeof device));
}

static bool has_view(uint32_t file) {
    const struct region *region = maps_from(0);
    while (region->start != UINT64_MAX && region->file != file) {
        region++;
    }
    return region->file == file;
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
    file.path = paths.count;
    file.unwatchable = !file.nameless || (old != NULL && old->unwatchable);
    memcpy(array_extend(&paths, path.length + 1, 1), path.bytes, path.length + 1);
    *known = add_file(file);
    return *known;
}

uint32_t maps_known_file(int fd) {
    struct stat status = {0};
    sys(SYS_fstat, fd, &status);
    return map_get(&files_by_identity, hash_bytes(status.st_ino, &status.st_dev, sizeof status.st_dev));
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

bool region_is_volatile(const struct region *region) {
    return (region->protection & PROT_WRITE) || (region->flags & REGION_SHARED) ||
           (region->file != NONE && maps_file(region->file)->nameless) || protection_distrusted;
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
            collector_show_image(&mapping, (const char *)paths.rows + file->path, fd);
        }
    }
}

static uint32_t add_mapping(const struct region *region, enum counts_mapping_kind kind) {
    struct counts_mapping row = {.kind = kind};
    if (kind == MAPPING_VDSO) {
        row.base = region->base;
        row.path = ledger_add_text((const void *)region->start, region->end - region->start);
    } else if (kind == MAPPING_FILE) {
        const struct mapped_file *file = maps_file(region->file);
        row = (struct counts_mapping){
            region->base, file->device,      file->inode,
            file->size,   file->modified_ns, .path = ledger_add_string((const char *)paths.rows + file->path)};
    }
    return ledger_append(TABLE_MAPPINGS, &row, 1);
}

uint32_t region_mapping(struct region *region) {
    region->flags |= REGION_HAS_CODE;
    if (region->mapping == NONE) {
        const struct mapped_file *file = region->file != NONE ? maps_file(region->file) : NULL;
        bool named = file != NULL && (!file->nameless || file->is_image);
        enum counts_mapping_kind kind = named                         ? MAPPING_FILE
                                        : region->flags & REGION_VDSO ? MAPPING_VDSO
                                                                      : MAPPING_ANONYMOUS;
        uint64_t key = named ? hash_bytes(region->base, &region->file, sizeof region->file) : kind;
        uint32_t *known = map_place(&mappings_by_place, key);
        *known = *known != NONE ? *known : add_mapping(region, kind);
        region->mapping = *known;
    }
    return region->mapping;
}

static struct region *regions_end(void) {
    return (struct region *)regions.rows + regions.count;
}

static void insert(struct region *at, struct region region) {
    ARRAY_PUSH(&regions, struct region);
    memmove(at + 1, at, (regions_end() - 1 - at) * sizeof *at);
    *at = region;
}

static void erase(struct region *from, struct region *to) {
    if (from != to) {
        memmove(from, to, (regions_end() - to) * sizeof *to);
        regions.count -= to - from;
    }
}

/* Returns the first region at or after `address`, which no region then straddles. */
static struct region *split(uint64_t address) {
    struct region *region = maps_from(address);
    if (region->start >= address) {
        return region;
    }
    insert(region, *region);
    region[0].end = region[1].start = address;
    return region + 1;
}

static bool continues(const struct region *a, const struct region *b) {
    return a->end == b->start && a->protection == b->protection && a->file == b->file &&
           (a->file == NONE || a->base == b->base) && ((a->flags ^ b->flags) & ~REGION_HAS_CODE) == 0;
}

static void merge(uint64_t start, uint64_t end) {
    struct region *kept = maps_from(start - (start != 0));
    struct region *next = kept + 1;
    for (; next < regions_end() && next->start <= end; next++) {
        if (continues(kept, next)) {
            kept->end = next->end;
            kept->flags |= next->flags;
        } else {
            *++kept = *next;
        }
    }
    erase(kept + 1, next);
}

void maps_retire_code(uint64_t start, uint64_t end) {
    for (const struct region *region = maps_from(start); region->start < end; region++) {
        if (region->flags & REGION_HAS_CODE) {
            block_visit_range(region->start > start ? region->start : start, region->end < end ? region->end : end,
                              block_retire);
        }
    }
}

void maps_remove(uint64_t start, uint64_t end) {
    maps_retire_code(start, end);
    struct region *first = split(start);
    erase(first, split(end));
}

static void note_if_volatile(const struct region *region) {
    if ((region->protection & PROT_EXEC) && region_is_volatile(region) && !(region->flags & REGION_STACK)) {
        syscall_hook_all();
    }
}

void maps_add(struct region region) {
    region.mapping = NONE;
    region.flags &= ~REGION_HAS_CODE;
    maps_remove(region.start, region.end);
    insert(maps_from(region.start), region);
    note_if_volatile(&region);
    merge(region.start, region.end);
}

void maps_protect(uint64_t start, uint64_t end, int protection) {
    struct region *region = split(start);
    for (const struct region *after = split(end); region < after; region++) {
        if (region->protection != protection) {
            maps_retire_code(region->start, region->end);
            region->flags &= ~REGION_HAS_CODE;
            region->protection = protection;
            note_if_volatile(region);
        }
    }
    merge(start, end);
}

void maps_distrust_protection(void) {
    if (!protection_distrusted) {
        protection_distrusted = true;
        maps_retire_code(0, UINT64_MAX);
    }
}

bool maps_protection_is_trusted(void) {
    return !protection_distrusted;
}

uint64_t maps_find_room(uint64_t size, uint64_t bottom, uint64_t top) {
    const struct region *above = maps_from(top);
    for (;; above--) {
        top = above->start < top ? above->start : top;
        uint64_t floor = above == regions.rows || above[-1].end < bottom ? bottom : above[-1].end;
        if (top >= floor && top - floor >= size) {
            return top - size;
        }
        if (floor == bottom) {
            return 0;
        }
    }
}

void *maps_reserve(uint64_t address, uint64_t size, int protection) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address != 0 ? MAP_FIXED_NOREPLACE : 0);
    limit_charge((int64_t)size);
    long start = sys(SYS_mmap, address, size, protection, flags, -1);
    if (sys_failed(start)) {
        ledger_fail(125, (int)-start, "the engine cannot map %lu KiB of %s memory", size >> 10,
                    protection & PROT_EXEC ? "writable and executable" : "low");
    }
    maps_add((struct region){start, start + size, .file = NONE, .flags = REGION_ENGINE});
    return (void *)start;
}

#include "engine/jit.h"

#include "engine/block.h"
#include "engine/linux/guest.h"
#include "engine/linux/maps.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/util/lock.h"
#include "engine/util/map.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { MAX_DESCRIPTORS = 8, MAX_NAME_FILES = 4, MAX_OBJECT = 256 << 20, MAX_LISTED = 1 << 20 };

/* As GDB's manual defines them. */
struct gdb_descriptor {
    uint32_t version;
    enum { GDB_NOTHING, GDB_REGISTER, GDB_UNREGISTER } action;
    uint64_t relevant, first;
};

struct gdb_entry {
    uint64_t next, previous, object, size;
};

struct name_file {
    enum counts_note_kind kind;
    int fd;
    uint64_t inode;
    uint64_t scanned; /* where the first record not yet seen begins */
    struct counts_text path;
};

static struct {
    uint32_t mapping;
    uint64_t address;
} descriptors[MAX_DESCRIPTORS];
static struct name_file name_files[MAX_NAME_FILES];
static unsigned descriptor_count, name_file_count;
static struct map registered_entries;

static void retire_if_generated(uint32_t block) {
    if (LEDGER_ROWS(MAPPINGS, mapping)[block_row(block)->mapping].kind == MAPPING_ANONYMOUS) {
        block_retire(block);
    }
}

static void rename_range(uint64_t start, uint64_t size) {
    const struct region *region = maps_find(start);
    if (region != NULL && (region->flags & REGION_HAS_CODE) && size != 0) {
        block_visit_range(start, size < region->end - start ? start + size : region->end, retire_if_generated);
    }
    block_forget_retired();
}

/* An object may also be in a format of the JIT's own, for a reader that it loads into GDB. */
static bool read_elf_header(const struct gdb_entry *entry, Elf64_Ehdr *header) {
    return entry->size >= sizeof *header && guest_read(header, entry->object, sizeof *header) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_shoff <= entry->size &&
           header->e_shnum * sizeof(Elf64_Shdr) <= entry->size - header->e_shoff;
}

static void rename_sections(const struct gdb_entry *entry) {
    Elf64_Ehdr header;
    Elf64_Shdr section;
    for (unsigned i = 0; read_elf_header(entry, &header) && i < header.e_shnum; i++) {
        if (guest_read(&section, entry->object + header.e_shoff + i * sizeof section, sizeof section) &&
            (section.sh_flags & SHF_EXECINSTR)) {
            rename_range(section.sh_addr, section.sh_size);
        }
    }
}

static void add_object(uint64_t address, const struct gdb_entry *entry) {
    uint32_t *registered = map_place(&registered_entries, address);
    if (*registered != NONE || entry->size > MAX_OBJECT) {
        return;
    }
    *registered = true;
    struct counts_text object = {ledger.tables[TABLE_TEXT].count, entry->size};
    for (uint64_t done = 0; done < entry->size; done += PAGE) {
        char part[PAGE];
        size_t size = entry->size - done < PAGE ? entry->size - done : PAGE;
        if (!guest_read(part, entry->object + done, size)) {
            return;
        }
        ledger_add_text(part, size);
    }
    rename_sections(entry);
    ledger_note(NOTE_JIT_OBJECT, address, object);
}

void jit_add_descriptor(uint32_t mapping, uint64_t address) {
    struct gdb_descriptor descriptor;
    if (descriptor_count == MAX_DESCRIPTORS || !guest_read(&descriptor, address, sizeof descriptor)) {
        return;
    }
    descriptors[descriptor_count].mapping = mapping;
    descriptors[descriptor_count++].address = address;
    struct gdb_entry entry = {.next = descriptor.first};
    for (uint64_t at = entry.next, i = 0; i < MAX_LISTED && at != 0 && guest_read(&entry, at, sizeof entry);
         at = entry.next, i++) {
        add_object(at, &entry);
    }
}

/* The function is empty, so a linker may have merged it with others: a call need not mean anything. */
void jit_registered(uint32_t mapping) {
    for (unsigned i = 0; i < descriptor_count; i++) {
        struct gdb_descriptor descriptor;
        struct gdb_entry entry;
        if (descriptors[i].mapping != mapping || !guest_read(&descriptor, descriptors[i].address, sizeof descriptor) ||
            descriptor.relevant == 0 || !guest_read(&entry, descriptor.relevant, sizeof entry)) {
            continue;
        }
        if (descriptor.action == GDB_REGISTER) {
            add_object(descriptor.relevant, &entry);
        } else if (descriptor.action == GDB_UNREGISTER && map_get(&registered_entries, descriptor.relevant) != NONE) {
            *map_place(&registered_entries, descriptor.relevant) = NONE;
            rename_sections(&entry);
            ledger_note(NOTE_JIT_REMOVED, descriptor.relevant, (struct counts_text){0});
        }
    }
}

void jit_file_opened(const char *path, int fd) {
    const char *name = last_component(path);
    bool perf_map = starts_with(name, "perf-") && ends_with(name, ".map");
    if (!perf_map && !(starts_with(name, "jit-") && ends_with(name, ".dump"))) {
        return;
    }
    struct text found;
    const char *absolute = files_path_of(fd, &found);
    struct stat status;
    if (found.length == 0 || sys(SYS_fstat, fd, &status) < 0) {
        return;
    }
    unsigned i = 0;
    while (i < name_file_count && strcmp(ledger_text(name_files[i].path), absolute) != 0) {
        i++;
    }
    if (i == MAX_NAME_FILES) {
        return;
    }
    struct counts_text text = i < name_file_count ? name_files[i].path : ledger_add_string(absolute);
    name_files[i] =
        (struct name_file){perf_map ? NOTE_PERF_MAP : NOTE_JITDUMP, fd, status.st_ino, status.st_size, text};
    name_file_count += i == name_file_count;
    ledger_note(name_files[i].kind, status.st_size, text);
    syscall_hook_all();
}

/* A line is `START SIZE name`, in hexadecimal with or without 0x. Returns the bytes up to the last whole one. */
static size_t scan_perf_map(const char *text, size_t size) {
    size_t line = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\n') {
            const char *cursor = text + line + (starts_with(text + line, "0x") ? 2 : 0);
            uint64_t start = parse_number(&cursor, 16);
            cursor += starts_with(cursor, " 0x") ? 3 : *cursor == ' ';
            rename_range(start, parse_number(&cursor, 16));
            line = i + 1;
        }
    }
    return line;
}

/* The layouts are those of perf's jitdump specification. Returns the bytes up to the last whole record. */
static size_t scan_jitdump(const char *bytes, size_t size, bool from_start) {
    enum { CODE_LOAD, CODE_MOVE };
    struct __attribute__((packed)) record {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t vma, address, load_size_or_new_address, move_size;
    };
    size_t at = 0;
    if (from_start) {
        at = size >= 12 ? *(const uint32_t *)(bytes + 8) : SIZE_MAX;
    }
    while (at < size && size - at >= 16) {
        const struct record *record = (const void *)(bytes + at);
        if (record->size < 16 || record->size > size - at) {
            break;
        }
        if (record->size >= sizeof *record && record->kind == CODE_LOAD) {
            rename_range(record->address, record->load_size_or_new_address);
        } else if (record->size >= sizeof *record && record->kind == CODE_MOVE) {
            rename_range(record->load_size_or_new_address, record->move_size);
        }
        at += record->size;
    }
    return at <= size ? at : 0;
}

static void scan(struct name_file *file, uint64_t end) {
    size_t size = end - file->scanned;
    char small[2 * PAGE];
    char *bytes = size <= sizeof small ? small : allocate_pages(size);
    long fd = sys(SYS_open, ledger_text(file->path), O_RDONLY | O_CLOEXEC);
    if (sys(SYS_pread64, fd, bytes, size, file->scanned) == (long)size) {
        file->scanned +=
            file->kind == NOTE_PERF_MAP ? scan_perf_map(bytes, size) : scan_jitdump(bytes, size, file->scanned == 0);
    }
    sys(SYS_close, fd);
    free_pages(bytes != small ? bytes : NULL, size);
    ledger_note(file->kind, end, file->path);
}

void jit_file_written(int fd) {
    for (struct name_file *file = name_files; file < name_files + name_file_count; file++) {
        struct stat status;
        if (file->fd == fd && sys(SYS_fstat, fd, &status) == 0 && status.st_ino == file->inode) {
            engine_lock();
            if ((uint64_t)status.st_size > file->scanned) {
                scan(file, status.st_size);
            }
            engine_unlock();
        }
    }
}

/* GDB's JIT interface: a list of ELF objects, and an empty function that is called after each change. */
#include "engine/runtime/guest.h"
#include "engine/tools/jit_names/jit_names.h"

#include <string.h>

enum { MAX_DESCRIPTORS = 8, MAX_OBJECT = 256 << 20, MAX_LISTED = 1 << 20, COPY_STEP = 4 << 10 };

/* As GDB's manual defines them. */
struct gdb_descriptor {
    uint32_t version;
    enum { GDB_NOTHING, GDB_REGISTER, GDB_UNREGISTER } action;
    uint64_t relevant, first;
};

struct gdb_entry {
    uint64_t next, previous, object, size;
};

static struct {
    struct {
        uint32_t mapping;
        uint64_t address;
    } descriptors[MAX_DESCRIPTORS];
    unsigned descriptor_count;
    struct map registered_entries;
} gdb;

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
            jit_names_change(section.sh_addr, section.sh_size);
        }
    }
}

static void add_object(uint64_t address, const struct gdb_entry *entry) {
    uint32_t *registered = map_place(&gdb.registered_entries, address);
    if (*registered != NONE || entry->size > MAX_OBJECT) {
        return;
    }
    *registered = true;
    struct counts_text object = {ledger.tables[TABLE_TEXT].count, entry->size};
    for (uint64_t done = 0; done < entry->size; done += COPY_STEP) {
        char part[COPY_STEP];
        size_t size = entry->size - done < COPY_STEP ? entry->size - done : COPY_STEP;
        if (!guest_read(part, entry->object + done, size)) {
            return;
        }
        ledger_add_text(part, size);
    }
    rename_sections(entry);
    ledger_note(NOTE_JIT_OBJECT, address, object);
}

void gdb_add_descriptor(uint32_t mapping, uint64_t address) {
    if (gdb.descriptor_count == MAX_DESCRIPTORS) {
        return;
    }
    gdb.descriptors[gdb.descriptor_count].mapping = mapping;
    gdb.descriptors[gdb.descriptor_count++].address = address;
    struct gdb_descriptor descriptor;
    if (!guest_read(&descriptor, address, sizeof descriptor) || descriptor.version != 1) { /* not yet mapped */
        return;
    }
    struct gdb_entry entry = {.next = descriptor.first};
    for (uint64_t at = entry.next, i = 0; i < MAX_LISTED && at != 0 && guest_read(&entry, at, sizeof entry);
         at = entry.next, i++) {
        add_object(at, &entry);
    }
}

/* The function is empty, so a linker may have merged it with others: a call need not mean anything. */
void gdb_registered(uint32_t mapping) {
    for (unsigned i = 0; i < gdb.descriptor_count; i++) {
        struct gdb_descriptor descriptor;
        struct gdb_entry entry;
        if (gdb.descriptors[i].mapping != mapping ||
            !guest_read(&descriptor, gdb.descriptors[i].address, sizeof descriptor) || descriptor.relevant == 0 ||
            !guest_read(&entry, descriptor.relevant, sizeof entry)) {
            continue;
        }
        if (descriptor.action == GDB_REGISTER) {
            add_object(descriptor.relevant, &entry);
        } else if (descriptor.action == GDB_UNREGISTER &&
                   map_get(&gdb.registered_entries, descriptor.relevant) != NONE) {
            *map_place(&gdb.registered_entries, descriptor.relevant) = NONE;
            rename_sections(&entry);
            ledger_note(NOTE_JIT_REMOVED, descriptor.relevant, (struct counts_text){0});
        }
    }
}

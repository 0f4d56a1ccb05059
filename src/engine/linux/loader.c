#include "engine/linux/loader.h"

#include "engine/arch/signal.h"
#include "engine/core/state.h"
#include "engine/linux/files.h"
#include "engine/linux/maps.h"
#include "engine/linux/memory.h"
#include "engine/record/ledger.h"
#include "engine/runtime/fail.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/sys.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { RANDOM_BYTES = 16, FIRST_STACK = 128 << 10, STRINGS_ROOM = 16 << 10, STACK_SHIFTS = 8 << 10 };

struct placement {
    uint64_t bias, interpreter_bias, heap;
    uint64_t path, platform, random;
    struct prctl_mm_map map;
};

static uint64_t map(uint64_t address, uint64_t size, int protection, int flags, int fd, uint64_t offset) {
    long start =
        memory_map(&(struct syscall){NULL, SYS_mmap, {address, size, protection, flags | MAP_PRIVATE, fd, offset}});
    if (sys_failed(start)) {
        engine_fail_with(COUNTS_STATUS_CANNOT_RUN, (int)-start, "cannot map %lu KiB of the program at 0x%lx",
                         size >> 10, address);
    }
    return start;
}

static void map_segment(int fd, const Elf64_Phdr *segment, uint64_t bias) {
    int protection = (segment->p_flags & PF_R ? PROT_READ : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                     (segment->p_flags & PF_X ? PROT_EXEC : 0);
    uint64_t address = bias + segment->p_vaddr;
    uint64_t start = page_down(address);
    uint64_t data_end = address + segment->p_filesz;
    if (segment->p_filesz != 0) {
        map(start, data_end - start, protection, MAP_FIXED, fd, segment->p_offset - (address - start));
        start = page_up(data_end);
        if (segment->p_memsz > segment->p_filesz && (protection & PROT_WRITE)) {
            memset((void *)data_end, 0, start - data_end);
        }
    }
    if (start < address + segment->p_memsz) {
        map(start, address + segment->p_memsz - start, protection | PROT_READ | PROT_WRITE, MAP_FIXED | MAP_ANONYMOUS,
            -1, 0);
    }
}

/* Returns how far the file has moved from the addresses that it names. */
static uint64_t map_file(const struct elf_file *file) {
    uint64_t bias = 0;
    if (file->header.e_type == ET_DYN) {
        uint64_t alignment = runtime.page_size;
        for (unsigned i = 0; i < file->header.e_phnum; i++) {
            uint64_t wanted = file->segments[i].p_type == PT_LOAD ? file->segments[i].p_align : 0;
            alignment = wanted > alignment && (wanted & (wanted - 1)) == 0 ? wanted : alignment;
        }
        uint64_t size = file->end - file->start + alignment - runtime.page_size;
        uint64_t room = map(0, size, PROT_NONE, MAP_ANONYMOUS | MAP_DENYWRITE, -1, 0);
        sys(SYS_munmap, room, size);
        maps_remove(room, room + size);
        bias = (room - file->start + alignment - 1) & -alignment;
    }
    for (unsigned i = 0; i < file->header.e_phnum; i++) {
        if (file->segments[i].p_type == PT_LOAD && file->segments[i].p_memsz != 0) {
            map_segment(file->fd, &file->segments[i], bias);
        }
    }
    return bias;
}

static uint64_t vdso_in(const Elf64_auxv_t *auxiliary) {
    while (auxiliary->a_type != AT_NULL && auxiliary->a_type != AT_SYSINFO_EHDR) {
        auxiliary++;
    }
    return auxiliary->a_un.a_val;
}

static void record_vdso(uint64_t start, bool is_shown) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)start;
    uint64_t end = page_up(start + header->e_shoff + header->e_shnum * header->e_shentsize);
    if (frame_use_vdso((struct range){start, end}) || is_shown) {
        maps_add((struct area){start, end, start, NONE, .protection = PROT_READ | PROT_EXEC, .flags = AREA_VDSO});
    }
}

static uint64_t address_of_segments(const struct elf_file *file) {
    for (unsigned i = 0; i < file->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_LOAD && file->header.e_phoff - segment->p_offset < segment->p_filesz) {
            return segment->p_vaddr + file->header.e_phoff - segment->p_offset;
        }
    }
    return 0;
}

static uint64_t auxiliary_value(const Elf64_auxv_t *own, const struct elf_file *file, const struct placement *placed) {
    switch (own->a_type) {
    case AT_PHDR:
        return placed->bias + address_of_segments(file);
    case AT_PHNUM:
        return file->header.e_phnum;
    case AT_ENTRY:
        return placed->bias + file->header.e_entry;
    case AT_BASE:
        return placed->interpreter_bias;
    case AT_EXECFN:
        return placed->path;
    case AT_PLATFORM:
        return placed->platform;
    case AT_RANDOM:
        memcpy((void *)placed->random, (const void *)own->a_un.a_val, RANDOM_BYTES);
        return placed->random;
    default:
        return own->a_un.a_val;
    }
}

static size_t count_strings(struct strings strings) {
    size_t count = 0;
    for (size_t i = 0; i < strings.size; i++) {
        count += strings.bytes[i] == '\0';
    }
    return count;
}

static uint64_t *write_pointers(uint64_t *word, uint64_t start, uint64_t end) {
    for (; start < end; start += strlen((const char *)start) + 1) {
        *word++ = start;
    }
    *word++ = 0;
    return word;
}

static uint64_t push(uint64_t *sp, const void *bytes, size_t size) {
    *sp -= size;
    memcpy((void *)*sp, bytes, size);
    return *sp;
}

static bool is_free(uint64_t start, uint64_t size) {
    long found = sys_map_if_free(start, size, PROT_NONE, 0);
    if (!sys_failed(found)) {
        sys(SYS_munmap, found, size);
    }
    return found != -EEXIST;
}

/* The stack must lie above all mappings, or they could take its room to grow, and a fortified longjmp to it from a
 * coroutine would abort. The kernel keeps such room below the engine's first stack, which has no further use. In a
 * fixed layout the engine places the mappings, so the stack can have a fixed address unless ASLR has put the engine
 * there. */
static uint64_t choose_stack_top(void) {
    enum { LEFT_TO_ENGINE = 2 << 20, USUAL_STACK = 16 << 20 };
    if (process.has_fixed_layout && is_free(arch.layout.stack_top - USUAL_STACK, USUAL_STACK)) {
        return arch.layout.stack_top;
    }
    if (process.has_fixed_layout) {
        ledger_note(NOTE_WARNING, true,
                    ledger_add_string("the stack's usual place was taken, so this run may differ; run it again"));
    }
    return ((uintptr_t)__builtin_frame_address(0) & -(uint64_t)LEFT_TO_ENGINE) - LEFT_TO_ENGINE;
}

/* The kernel leaves at least 128 MiB. */
static uint64_t stack_room(uint64_t top) {
    const uint64_t least = 120 << 20, most = arch.layout.stack_top - arch.layout.mmaps.end;
    uint64_t limit = page_down(limit_current(RLIMIT_STACK));
    return top == arch.layout.stack_top || limit > most ? most : limit < least ? least : limit;
}

/* Its last page comes from growing, as the kernel reads a path there. */
static bool map_growing_stack(uint64_t top, uint64_t size, int protection) {
    uint64_t start = top - size + runtime.page_size;
    if (sys_failed(sys_map_if_free(start, top - start, protection, MAP_GROWSDOWN))) {
        return false;
    }
    bool grows = sys_access((const char *)start - 1, F_OK) != -EFAULT;
    if (!grows) {
        sys(SYS_munmap, start, top - start);
    }
    return grows;
}

/* gVisor's stacks have their full size from the start, the engine's among them, so this one goes below that. */
static uint64_t map_whole_stack(uint64_t top, size_t needed, int protection) {
    const uint64_t most = 128 << 20, gap = 1 << 20, limit = page_down(limit_current(RLIMIT_STACK));
    uint64_t size = limit > most ? most : limit > needed ? limit : page_up(needed);
    uint64_t hint = top - (top == arch.layout.stack_top ? 0 : size) - size - gap;
    uint64_t start = map(hint, gap + size, protection, MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    map(start, gap, PROT_NONE, MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    maps_add((struct area){start + gap, start + gap + size, .file = NONE, .protection = protection,
                           .flags = AREA_STACK | AREA_GROWS});
    return start + gap + size;
}

/* It grows on demand up to RLIMIT_STACK, as the kernel's own does. Returns its top. */
static uint64_t map_stack(const struct elf_file *file, uint64_t top, size_t needed) {
    int protection = PROT_READ | PROT_WRITE;
    for (unsigned i = 0; i < file->header.e_phnum; i++) {
        protection |= file->segments[i].p_type == PT_GNU_STACK && (file->segments[i].p_flags & PF_X) ? PROT_EXEC : 0;
    }
    uint64_t size = page_up(needed) + FIRST_STACK;
    uint64_t limit = page_down(limit_current(RLIMIT_STACK));
    size = size > limit && limit > needed ? limit : size;
    if (!map_growing_stack(top, size, protection)) {
        return map_whole_stack(top, needed, protection);
    }
    maps_add((struct area){top - stack_room(top), top, .file = NONE, .protection = protection,
                           .flags = AREA_STACK | AREA_GROWS});
    return top;
}

static uint64_t build_stack(const struct launch *launch, struct placement *placed) {
    const struct elf_file *file = &launch->program.executable;
    size_t argument_count = count_strings(launch->arguments);
    size_t pointers = 1 + argument_count + 1 + count_strings(launch->environment) + 1;
    size_t entries = 1;
    while (launch->auxiliary[entries - 1].a_type != AT_NULL) {
        entries++;
    }
    size_t table_size = pointers * sizeof(uint64_t) + entries * sizeof(Elf64_auxv_t);
    /* A fixed layout has room to spare, so that the lengths of paths move neither the stack nor the environment. */
    size_t path_size = strlen(launch->path) + 1;
    size_t path_room = process.has_fixed_layout ? runtime.page_size : path_size;
    size_t alignment = process.has_fixed_layout ? STRINGS_ROOM : 16;
    uint64_t top = map_stack(file, choose_stack_top(),
                             table_size + launch->arguments.size + launch->environment.size + path_room + alignment +
                                 runtime.page_size);

    struct prctl_mm_map *map = &placed->map;
    uint64_t sp = top - sizeof(uint64_t) - path_room + path_size;
    map->env_end = placed->path = push(&sp, launch->path, path_size);
    map->arg_end = map->env_start = push(&sp, launch->environment.bytes, launch->environment.size);
    map->arg_start = push(&sp, launch->arguments.bytes, launch->arguments.size);
    sp = (sp & -alignment) - process.layout_shift % STACK_SHIFTS / 16 * UINT64_C(16);
    placed->platform = push(&sp, arch.name, strlen(arch.name) + 1);
    placed->random = sp - RANDOM_BYTES;
    map->start_stack = (placed->random - table_size) & -UINT64_C(16);

    uint64_t *word = (uint64_t *)map->start_stack;
    *word++ = argument_count;
    word = write_pointers(word, map->arg_start, map->arg_end);
    word = write_pointers(word, map->env_start, map->env_end);
    map->auxv = (__u64 *)word;
    map->auxv_size = entries * sizeof(Elf64_auxv_t);
    for (size_t i = 0; i < entries; i++) {
        *word++ = launch->auxiliary[i].a_type;
        *word++ = auxiliary_value(&launch->auxiliary[i], file, placed);
    }
    return map->start_stack;
}

/* Older kernels name a program that is executed by descriptor after the number, and newer ones after the file. What
 * this one has called the engine shows which it is. */
static const char *process_name(const char *path, struct text *name) {
    if (!ledger.header->launch.is_unnamed || sys(SYS_prctl, PR_GET_NAME, name->bytes) != 0 ||
        (name->bytes[0] >= '0' && name->bytes[0] <= '9')) {
        return last_component(path);
    }
    text_set(name, last_component(process.executable.bytes));
    if (ends_with(name->bytes, " (deleted)")) {
        name->bytes[name->length - strlen(" (deleted)")] = '\0';
    }
    return name->bytes;
}

/* Makes /proc/self show the program. A kernel built without this shows the right command line all the same. */
static void describe_to_kernel(const struct launch *launch, struct placement *placed) {
    struct prctl_mm_map *map = &placed->map;
    map->start_code = placed->bias + launch->program.executable.start;
    map->end_code = map->start_data = map->end_data = placed->bias + launch->program.executable.end;
    map->start_brk = map->brk = placed->heap;
    map->exe_fd = -1;
    struct text name;
    sys(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, map, sizeof *map);
    sys(SYS_prctl, PR_SET_NAME, process_name(launch->path, &name));
}

struct entry loader_load(struct thread *thread, struct launch *launch) {
    uint64_t vdso = vdso_in(launch->auxiliary);
    EACH_TOOL(tool, auxiliary) {
        launch->auxiliary = tool->auxiliary(thread, launch->auxiliary);
    }
    process.lacks_vdso = vdso_in(launch->auxiliary) != vdso;
    const struct elf_file *executable = &launch->program.executable;
    const struct elf_file *interpreter = &launch->program.interpreter;
    struct placement placed = {.bias = map_file(executable)};
    uint64_t entry = placed.bias + executable->header.e_entry;
    process.interpreter_file = NONE;
    if (interpreter->fd >= 0) {
        placed.interpreter_bias = map_file(interpreter);
        process.interpreter_file = maps_known_file(interpreter->fd);
        entry = placed.interpreter_bias + interpreter->header.e_entry;
    }
    placed.heap = executable->header.e_type == ET_EXEC ? executable->end : arch.layout.heap;
    placed.heap += page_down(process.layout_shift);
    process.heap = (struct range){placed.heap, placed.heap};
    uint64_t stack = build_stack(launch, &placed);
    if (vdso != 0) {
        record_vdso(vdso, vdso_in(launch->auxiliary) != 0);
    }
    describe_to_kernel(launch, &placed);
    return (struct entry){entry, stack};
}

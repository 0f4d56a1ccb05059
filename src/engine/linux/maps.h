/* The program's memory map, as the engine has seen it made: what may be executed, what may change, and where it came
 * from. Callers hold the engine's lock; a pointer to an area is good until the map changes. */
#pragma once

#include "engine/linux/areas.h"
#include "engine/linux/state.h"
#include "engine/runtime/guest.h"

/* Anything that two areas can both map. */
struct mapped_file {
    uint64_t device, inode, size, modified_ns;
    bool is_fresh;    /* written during the run */
    uint32_t path;    /* in a private table */
    bool nameless;    /* a memfd, a deleted file or shared anonymous memory, and so probably JIT code */
    bool is_image;    /* an ELF file that has been mapped to be executed */
    bool unwatchable; /* it may change in ways that no guard page would show */
};

struct area *maps_find(uint64_t address);

/* As struct guest_memory has it. */
bool maps_find_code(uint64_t address, struct code_area *found);
bool maps_is_steady_code(uint64_t address);

/* Once the program is loaded: fills the code cache, with saved translations if there are any for it. */
void maps_load_saved_code(void);

/* Whether the kernel has a mapping there, as it may not in a AREA_GROWS. */
bool maps_is_mapped(uint64_t address);

struct mapped_file *maps_file(uint32_t file);
uint32_t maps_file_for_descriptor(int fd);
uint32_t maps_file_for_segment(int id);
uint32_t maps_new_shared_memory(void);

/* The file, open as `fd`, has been mapped to be executed. */
void maps_note_executable(uint32_t number, int fd);

/* The file open as `fd` if it has been mapped, or NONE. */
uint32_t maps_known_file(int fd);

/* These follow system calls that have succeeded, and retire the blocks that they affect. */
void maps_add(struct area area);
void maps_remove(uint64_t start, uint64_t end);
void maps_protect(uint64_t start, uint64_t end, int protection);
void maps_retire_code(uint64_t start, uint64_t end);

/* Sets or clears a flag on all areas in a range. */
void maps_mark(uint64_t start, uint64_t end, enum area_flag flag, bool on);

/* From now on all code is volatile, because the program can write to it through /proc/self/mem. */
void maps_distrust_protection(void);
/* It is also not while the process is traced. */
bool maps_protection_is_trusted(void);

/* Maps memory for the engine, at `address` unless that is 0. */
void *maps_reserve(uint64_t address, uint64_t size, int protection);

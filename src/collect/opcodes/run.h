/* What the parts of the opcode collector share. Apart from the VMs' images, it outlives exact_collect. */
#pragma once

#include "collect/opcodes.h"
#include "contract/opcodes.h"
#include "vm/vm.h"

/* A function that a group's table points to. */
struct group_member {
    uint64_t address;
    const struct runtime_group *group;
};

/* An image that the program mapped. */
struct interpreter {
    const char *path;
    struct vm *vm;                /* NULL if it has no interpreter that can be looked into */
    struct error error;           /* then why not */
    uint32_t first;               /* the number of its first handler, among those of the whole run */
    struct group_member *members; /* stb_ds array, by address */
    uint32_t flags;               /* HANDLER_*, for all its handlers */
    bool is_stripped;
    bool is_replaced;    /* by another file of the same path */
    bool has_reductions; /* and where they are is known */
};

struct numbered_handler {
    const char *name;
    uint64_t direct_entries; /* that did not count as executions */
};

struct opcodes_run {
    const struct opcodes_options *options;
    struct interpreter *interpreters; /* stb_ds arrays */
    struct numbered_handler *handlers;
    uint64_t reductions;
    unsigned sums_read, sums_missed; /* processes that did, or did not, leave their reductions */
    struct arena arena;
};

/* NULL unless that image has a VM. */
const struct interpreter *opcodes_interpreter(const struct opcodes_run *run, const char *path);

/* For struct exact_extension. `context` is the run. */
void opcodes_fold(void *context, const struct counts_file *file, struct fold *fold);

struct group_member *opcodes_find_members(struct vm *vm);
void opcodes_sum_groups(const struct opcodes_run *run, struct profile *profile);

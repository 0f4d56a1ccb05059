/* An interpreter found in a binary: its handlers, their opcodes' names, and the code that makes up its loop. */
#pragma once

#include "base/arena.h"
#include "vm/jump_tables.h"
#include "vm/runtime.h"

struct handler {
    uint64_t address;
    const char *name; /* "A|B" for opcodes that share their code; "#7" if no name is known */
    int64_t opcode;   /* the first that has this handler; -1 where handlers were found without a table */
};

struct vm {
    struct runtime runtime;
    struct binary *binary;
    struct decoder decoder;
    bool is_jit;              /* then it has no handlers, and its loop is the code that it generates */
    bool lacks_names;         /* of all its opcodes */
    bool skips_names;         /* set this before vm_find_handlers to save the time that names take */
    uint64_t table;           /* or 0 */
    struct handler *handlers; /* stb_ds array, by address */
    struct range *loop;       /* stb_ds array: whole functions, with their cold parts */
    struct arena arena;
};

/* Whether the flags describe an interpreter, rather than adjust a known one. */
bool runtime_is_described(const struct runtime *flags);

/* Looks for the interpreter that `flags` describe or, if they describe none, for a known one. An error with a `status`
 * of VM_ABSENT means that the image shows no sign of it. The image and the flags must outlive the result. */
struct vm *vm_find(struct image *image, const struct runtime *flags, struct error *error);
/* The two steps of that. The first reads only the marker, and leaves the handlers and the loop empty. */
struct vm *vm_recognise(struct image *image, const struct runtime *flags, struct error *error);
bool vm_find_handlers(struct vm *vm, struct error *error);
/* Empty if it is not known. */
void vm_version(const struct vm *vm, char version[VERSION_SIZE]);
/* Looks in the file and, for a known runtime, in the libraries that it needs, and insists on handlers. Close `*image`
 * afterwards, even if this fails. */
struct vm *vm_open(const char *path, const struct runtime *flags, struct image **image, struct error *error);
void vm_free(struct vm *vm);

enum { VM_ABSENT = -1 };

#define VM_NAMES_ADVICE "give --names, or --prefix for a build with -g"

/* The handler that starts at `address`, or NULL. */
const struct handler *vm_handler_at(const struct vm *vm, uint64_t address);
/* The jump tables in the loop: those of handlers' own `switch` statements, and perhaps the dispatch table. */
struct jump_table *vm_jump_tables(struct vm *vm);

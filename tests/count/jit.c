/* A JIT that puts three functions at one address in turn, and runs each: a loop of N rounds, 3N + 3 instructions.
 *
 * jit none|map|dump|gdb [prompt|buffered|same] [OBJECT...] */
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CODE_SIZE = 14, PAGE = 4096 };

struct entry {
    struct entry *next, *previous;
    const void *object;
    uint64_t size;
};

struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {.version = 1};

__attribute__((noinline)) void __jit_debug_register_code(void) {
    __asm__ volatile("" ::: "memory");
}

static void tell_debugger(struct entry *entry, uint32_t action) {
    __jit_debug_descriptor.action = action;
    __jit_debug_descriptor.relevant = entry;
    __jit_debug_descriptor.first = action == 1 ? entry : NULL;
    __jit_debug_register_code();
}

/* As LLVM does: the relocatable object, with the address of its code filled in. */
static void register_object(struct entry *entry, const char *path, const uint8_t *code) {
    static _Alignas(Elf64_Ehdr) char object[4 * PAGE];
    int fd = open(path, O_RDONLY);
    *entry = (struct entry){.object = object, .size = read(fd, object, sizeof object)};
    close(fd);
    ((Elf64_Shdr *)(object + ((Elf64_Ehdr *)object)->e_shoff))[1].sh_addr = (uintptr_t)code;
    tell_debugger(entry, 1);
}

static void write_load(FILE *file, const char *name, const uint8_t *code, uint64_t index) {
    uint64_t size = 56 + strlen(name) + 1 + CODE_SIZE;
    fwrite((uint64_t[]){size << 32, index, 0, (uintptr_t)code, (uintptr_t)code, CODE_SIZE, index}, 8, 7, file);
    fwrite(name, 1, strlen(name) + 1, file);
    fwrite(code, 1, CODE_SIZE, file);
}

static FILE *open_names(const char *kind) {
    char path[64];
    snprintf(path, sizeof path, strcmp(kind, "map") == 0 ? "/tmp/perf-%d.map" : "jit-%d.dump", getpid());
    FILE *file = fopen(path, "w+");
    if (strcmp(kind, "dump") == 0) {
        fwrite((uint32_t[10]){0x4a695444, 1, 40, EM_X86_64}, 4, 10, file);
        /* This mapping is how a JIT announces the file to perf. */
        if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED) {
            abort();
        }
    }
    return file;
}

int main(int count, char **words) {
    static const char *const names[] = {"first", "second", "third"};
    const char *kind = words[1];
    uint8_t *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    FILE *file = strcmp(kind, "map") == 0 || strcmp(kind, "dump") == 0 ? open_names(kind) : NULL;
    static struct entry entry;
    for (int i = 0; i < 3; i++) {
        /* With the same code under each name, only the time of naming can tell them apart. */
        int n = count > 2 && strcmp(words[2], "same") == 0 ? 100 : 100 * (i + 1);
        /* mov $N, %ecx; 1: mov $N, %al; dec %ecx; jnz 1b; mov $N, %al; ret */
        memcpy(code, (uint8_t[]){0xb9, n, n >> 8, 0, 0, 0xb0, n, 0xff, 0xc9, 0x75, 0xfa, 0xb0, n, 0xc3}, CODE_SIZE);
        if (strcmp(kind, "map") == 0) {
            fprintf(file, "%lx %x %s\n", (uintptr_t)code, CODE_SIZE, names[i]);
        } else if (strcmp(kind, "dump") == 0) {
            write_load(file, names[i], code, i);
        } else if (strcmp(kind, "gdb") == 0) {
            register_object(&entry, words[3 + i], code);
        }
        if (count <= 2 || strcmp(words[2], "buffered") != 0) {
            fflush(file);
        }
        ((void (*)(void))code)();
        if (strcmp(kind, "gdb") == 0) {
            tell_debugger(&entry, 2);
        }
    }
    return 0;
}

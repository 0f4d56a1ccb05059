/* Compiled code with no C library, so that the oracle and tally see the very same instructions. It sorts, recurses and
 * switches, and calls the one function of the vDSO whose path does not depend on the time. */
#include <elf.h>
#include <stddef.h>
#include <sys/syscall.h>

__asm__(".globl _start; _start: mov %rsp, %rdi; call start");

static long system_call(long number, long first, const void *second, long third) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
}

static int is_same(const char *left, const char *right) {
    return *left == *right && (!*left || is_same(left + 1, right + 1));
}

static const char *find_in_vdso(const char *image, const char *name) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        const Elf64_Sym *symbols = (const Elf64_Sym *)(image + section->sh_offset);
        for (size_t i = 0; section->sh_type == SHT_DYNSYM && i < section->sh_size / sizeof *symbols; i++) {
            if (is_same(image + sections[section->sh_link].sh_offset + symbols[i].st_name, name)) {
                return image + symbols[i].st_value;
            }
        }
    }
    return NULL;
}

static void call_vdso(const long *stack) {
    const long *word = stack + stack[0] + 2;
    while (*word++) {
    }
    while (word[0] != AT_SYSINFO_EHDR) {
        word += 2;
    }
    long (*time)(long *) = (long (*)(long *))find_in_vdso((const char *)word[1], "__vdso_time");
    for (int i = 0; i < 400; i++) {
        time(NULL);
    }
}

static int ascending(unsigned left, unsigned right) {
    return left < right;
}

__attribute__((noinline)) static void sort(unsigned *values, int count, int (*volatile before)(unsigned, unsigned)) {
    for (int i = 1; i < count; i++) {
        unsigned value = values[i];
        int at = i;
        for (; at > 0 && before(value, values[at - 1]); at--) {
            values[at] = values[at - 1];
        }
        values[at] = value;
    }
}

static unsigned fibonacci(unsigned n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static unsigned step(unsigned state) {
    switch (state % 7) {
    case 0:
        return state / 3 + 11;
    case 1:
        return state * state + 1;
    case 2:
        return state + fibonacci(state % 9);
    case 3:
        return (unsigned)(state * 0.37) + 5;
    case 4:
        return ~state;
    default:
        return state * 1103515245 + 12345;
    }
}

void start(const long *stack) {
    unsigned values[48] = {1};
    for (int i = 1; i < 48; i++) {
        values[i] = step(values[i - 1] + i);
    }
    sort(values, 48, ascending);
    call_vdso(stack);
    system_call(SYS_write, 1, values, sizeof values);
    system_call(SYS_exit, 0, NULL, 0);
}

/* Self-checking test programs. `PROGRAM NAME` runs the case NAME, which must pass both bare and under tally.
 *
 * A case states the counts that it expects, worked out by arithmetic, as lines on stderr. cases.py adds them up over
 * all processes and compares them with the report. */
#pragma once

#include "processor.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

#define CASE(name)                                              \
    static void name(void);                                     \
    __attribute__((constructor)) static void add_##name(void) { \
        add_case(#name, name);                                  \
    }                                                           \
    static void name(void)

/* A case with a race in it, which `make stress` repeats. */
#define STRESS_CASE(name) CASE(name)

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define CHECK_EQUAL(found, wanted) check_equal((long)(found), (long)(wanted), __FILE__, __LINE__, #found)
#define CHECK_FAILS(call, error) (CHECK_EQUAL(call, -1), CHECK_EQUAL(errno, error))
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#ifndef PAGE_BYTES
#define PAGE_BYTES 4096
#endif

/* On an emulated machine, the longest loops and floods are shorter, and storms of signals calmer, by this factor. */
#ifndef SLOWNESS
#define SLOWNESS 1
#endif

enum {
    PAGE = PAGE_BYTES,
    HOT = 2000, /* enough runs for the engine to treat code as hot */
    RW = PROT_READ | PROT_WRITE,
    RX = PROT_READ | PROT_EXEC,
    RWX = RW | RX,
};

extern char **arguments;

void add_case(const char *name, void (*run)(void));
_Noreturn void check_failed(const char *file, int line, const char *text);
void check_equal(long found, long wanted, const char *file, int line, const char *text);
_Noreturn void skip(const char *reason);

/* `where` is a function, or "JIT" for all unnamed generated code. */
void expect(const char *where, const char *event, long amount);

/* ---- Work of a known size ---- */

/* Loops through a call, a return, an indirect jump and a conditional branch. */
void spin(long rounds);
void expect_spins(long calls, long rounds);
/* Spins, and expects it. */
void work(long rounds);

/* Calls the function with its stack pointer at `stack`. */
void on_stack(long argument, void (*function)(long), void *stack);

/* A system call whose function holds 9 instructions. Returns -errno. */
long raw_call(long number, long first, long second, long third, long fourth, long fifth);
extern const char raw_call_syscall[];

/* ---- Generated code ---- */

/* An adder returns its argument times its step, by adding in a loop: 4 instructions a round, and ADDER_EXTRA. */
void write_adder(void *code, int32_t step);
long call_code(const void *code, long argument);
/* Checks what the adder returns, and expects its instructions in JIT code when the case ends. */
void check_adder(const void *code, int32_t step, long rounds);
/* Runs an adder until it is hot. */
void heat_adder(const void *code, int32_t step);
/* Runs enough new code to overfill a small code cache. */
void flood_cache(void);
uint8_t *map_pages(size_t pages, int protection);

/* ---- Signals ---- */

#define HANDLER(name)                                                                             \
    static void name(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info, \
                     __attribute__((unused)) void *context)

typedef void handler_function(int number, siginfo_t *info, void *context);
void handle(int number, handler_function *handler, int flags);
sigset_t set_of(int number);
void change_mask(int how, int number);
bool is_blocked(int number);
stack_t use_signal_stack(int flags);
/* Arms the SIGALRM timer; zero disarms it. */
void set_timer(long first_microseconds, long later_microseconds);

struct fault {
    int signal, code; /* 0 if there was none */
    const uint8_t *address;
    gregset_t registers;
};
struct fault catch_fault(const void *code, long argument);

/* ---- Threads, processes and files ---- */

pthread_t start_thread(void *(*run)(void *), void *argument);
void *join(pthread_t thread);
int wait_status(int child);
/* Runs a function in a forked child, and returns its wait status. */
int in_child(void (*run)(void));
/* Returns once that thread or process sleeps in the kernel. */
void wait_until_asleep(int id);
/* Reads up to `size - 1` bytes, and adds a NUL. */
size_t read_file(const char *path, char *text, size_t size);
void write_file(const char *path, const void *bytes, size_t size, int mode);
long resident_kib(int process);

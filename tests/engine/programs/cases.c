#include "cases.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

char **arguments;

static struct {
    const char *name;
    void (*run)(void);
} cases[128];
static size_t case_count;
static _Atomic long adder_instructions;

void add_case(const char *name, void (*run)(void)) {
    CHECK(case_count < LENGTH(cases));
    cases[case_count].name = name;
    cases[case_count++].run = run;
}

void check_failed(const char *file, int line, const char *text) {
    dprintf(STDOUT_FILENO, "%s:%d: failed: %s (errno %d)\n", file, line, text, errno);
    _exit(1);
}

void check_equal(long found, long wanted, const char *file, int line, const char *text) {
    if (found != wanted) {
        dprintf(STDOUT_FILENO, "found %ld (%#lx), wanted %ld (%#lx)\n", found, found, wanted, wanted);
        check_failed(file, line, text);
    }
}

void skip(const char *reason) {
    dprintf(STDERR_FILENO, "%s\n", reason);
    _exit(77);
}

void expect(const char *where, const char *event, long amount) {
    char line[128];
    int size = snprintf(line, sizeof line, "expect %s %s %ld\n", where, event, amount);
    CHECK_EQUAL(write(STDERR_FILENO, line, size), size);
}

void expect_spins(long calls, long rounds) {
    expect("spin", "instructions", calls * (6 * rounds + 1));
    expect("spin", "returns", calls * (rounds + 1));
}

void work(long rounds) {
    spin(rounds);
    expect_spins(1, rounds);
}

void write_adder(void *code, int32_t step) {
    encode_adder(code, step);
    __builtin___clear_cache(code, (char *)code + ADDER_SIZE);
}

long call_code(const void *code, long argument) {
    return ((long (*)(long))code)(argument);
}

void check_adder(const void *code, int32_t step, long rounds) {
    CHECK_EQUAL(call_code(code, rounds), step * rounds);
    adder_instructions += 4 * rounds + ADDER_EXTRA;
}

void heat_adder(const void *code, int32_t step) {
    for (int i = 0; i < HOT; i++) {
        check_adder(code, step, 1 + i % 5);
    }
}

void flood_cache(void) {
    enum { ADDERS = 8192 / SLOWNESS, SPACING = ADDER_ROOM, PAGES = ADDERS * SPACING / PAGE };
    uint8_t *code = map_pages(PAGES, RW);
    for (int i = 0; i < ADDERS; i++) {
        write_adder(code + i * SPACING, i);
    }
    CHECK(mprotect(code, PAGES * PAGE, RX) == 0);
    for (int i = 0; i < ADDERS; i++) {
        check_adder(code + i * SPACING, i, 2);
    }
}

uint8_t *map_pages(size_t pages, int protection) {
    void *memory = mmap(NULL, pages * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

void handle(int number, handler_function *handler, int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    CHECK(sigaction(number, &action, NULL) == 0);
}

sigset_t set_of(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

void change_mask(int how, int number) {
    sigset_t set = set_of(number);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
}

bool is_blocked(int number) {
    sigset_t set;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &set) == 0);
    return sigismember(&set, number);
}

stack_t use_signal_stack(int flags) {
    stack_t stack = {.ss_sp = map_pages(32, RW), .ss_flags = flags, .ss_size = 32 * PAGE};
    CHECK(sigaltstack(&stack, NULL) == 0);
    return stack;
}

void set_timer(long first_microseconds, long later_microseconds) {
    struct itimerval timer = {.it_value.tv_usec = first_microseconds,
                              .it_interval.tv_usec = later_microseconds * SLOWNESS};
    CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

static sigjmp_buf after_fault;
static struct fault last_fault;

static void record_fault(int number, siginfo_t *info, void *context) {
    last_fault = (struct fault){.signal = number, .code = info->si_code, .address = info->si_addr};
    memcpy(last_fault.registers, registers_of(context), sizeof(gregset_t));
    siglongjmp(after_fault, 1);
}

struct fault catch_fault(const void *code, long argument) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    for (size_t i = 0; i < LENGTH(faults); i++) {
        handle(faults[i], record_fault, SA_ONSTACK);
    }
    last_fault.signal = 0;
    if (sigsetjmp(after_fault, 1) == 0) {
        call_code(code, argument);
    }
    for (size_t i = 0; i < LENGTH(faults); i++) {
        signal(faults[i], SIG_DFL);
    }
    return last_fault;
}

pthread_t start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, run, argument), 0);
    return thread;
}

void *join(pthread_t thread) {
    void *result = NULL;
    CHECK_EQUAL(pthread_join(thread, &result), 0);
    return result;
}

int wait_status(int child) {
    int status = 0;
    CHECK(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL | WUNTRACED)) == child);
    return status & ~WCOREFLAG;
}

static void run_to_end(void (*run)(void)) {
    run();
    if (adder_instructions) {
        expect("JIT", "instructions", adder_instructions);
    }
}

int in_child(void (*run)(void)) {
    int child = fork();
    if (child == 0) {
        adder_instructions = 0;
        run_to_end(run);
        _exit(0);
    }
    return wait_status(child);
}

size_t read_file(const char *path, char *text, size_t size) {
    int file = open(path, O_RDONLY);
    ssize_t length = read(file, text, size - 1);
    CHECK(length >= 0 && close(file) == 0);
    text[length] = 0;
    return length;
}

void write_file(const char *path, const void *bytes, size_t size, int mode) {
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
    CHECK(write(file, bytes, size) == (ssize_t)size && close(file) == 0);
}

static const char *status_field(int id, const char *name, char text[PAGE]) {
    snprintf(text, PAGE, "/proc/%d/status", id);
    read_file(text, text, PAGE);
    const char *field = strstr(text, name);
    CHECK(field);
    return field + strlen(name);
}

void wait_until_asleep(int id) {
    char text[PAGE];
    /* Several looks in a row, because under tally a thread may also sleep for a moment on the engine's lock. */
    for (int asleep = 0; asleep < 5; usleep(500)) {
        asleep = *status_field(id, "State:\t", text) == 'S' ? asleep + 1 : 0;
    }
}

long resident_kib(int process) {
    char text[PAGE];
    return strtol(status_field(process, "VmRSS:", text), NULL, 10);
}

int main(int argc, char **argv) {
    arguments = argv;
    for (size_t i = 0; argc > 1 && i < case_count; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            run_to_end(cases[i].run);
            return 0;
        }
    }
    fprintf(stderr, "usage: %s CASE\n", argv[0]);
    return 2;
}

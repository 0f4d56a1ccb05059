/* Calls and returns that do not pair up as a compiler's do, and callers that change while they wait. */
#include "cases.h"

#include <semaphore.h>
#include <setjmp.h>

// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*)
_Noreturn void __longjmp_chk(jmp_buf buffer, int value);
long return_by(long distance);
long stack_after_call(void);
void return_from(const void *const *stack);
void come_back(void);
long descend(long depth);

CASE(a_return_goes_where_the_stack_says) {
    for (long i = 0; i < HOT; i++) {
        long distance = i % 7 == 6 ? 256 : 0; /* so the two addresses agree in their low byte */
        CHECK_EQUAL(return_by(distance), distance);
    }
    expect("return_by", "instructions", 6L * HOT);
}

#ifdef __x86_64__
CASE(a_call_writes_its_return_address_and_nothing_else) {
    for (int i = 0; i < HOT; i++) {
        CHECK_EQUAL(stack_after_call(), 0);
    }
    expect("stack_after_call", "instructions", 7L * HOT);
}

CASE(a_return_needs_no_right_to_write) {
    const void **stack = (const void **)map_pages(1, RW);
    *stack = come_back;
    CHECK(mprotect((void *)stack, PAGE, PROT_READ) == 0);
    for (int i = 0; i < HOT; i++) {
        return_from(stack);
    }
    expect("return_from", "instructions", 3L * HOT);
    expect("come_back", "instructions", 2L * HOT);
}
#endif

CASE(calls_under_way_may_be_many) {
    enum { DEPTH = 1000, ROUNDS = 20 };
    for (int i = 0; i < ROUNDS; i++) {
        CHECK_EQUAL(descend(DEPTH), DEPTH);
    }
    expect("descend", "instructions", ROUNDS * (7L * DEPTH + 4));
}

static jmp_buf first_stack;

static void jump_back(long value) {
    __longjmp_chk(first_stack, (int)value);
}

/* As _FORTIFY_SOURCE has it, a jump may not lead to a lower address. */
CASE(a_checked_longjmp_leaves_a_coroutine) {
    enum { PAGES = 16 };
    uint8_t *stack = map_pages(PAGES, RW);
    if (setjmp(first_stack) == 0) {
        on_stack(1, jump_back, stack + (size_t)PAGES * PAGE);
        CHECK(false);
    }
    work(10);
}

static void ignore(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
}

/* Enough to carry out of 16 bits many times, and so to change the kind of traces. */
STRESS_CASE(millions_of_calls_under_a_storm) {
    enum { ROUNDS = 3000000 / SLOWNESS };
    handle(SIGALRM, ignore, 0);
    set_timer(100, 100);
    for (long i = 0; i < ROUNDS; i++) {
        CHECK_EQUAL(descend(i % 2), i % 2);
    }
    set_timer(0, 0);
    expect("descend", "instructions", ROUNDS * 4L + ROUNDS / 2 * 7L);
}

/* ---- A caller that is rewritten during its call ---- */

static uint8_t *caller;
static int protection;
static int32_t value;
static sem_t called, changed;

static void nothing(void) {
}

static void change_caller(void) {
    CHECK(protection == RWX || mprotect(caller, PAGE, RW) == 0);
    encode_caller(caller, ++value);
    CHECK(protection == RWX || mprotect(caller, PAGE, RX) == 0);
}

static void check_caller(void (*callee)(void)) {
    long result = call_code(caller, (long)callee);
    CHECK_EQUAL(result, value);
}

static void check_changes_during(void (*callee)(void), int wanted_protection) {
    enum { CHANGES = 4 };
    protection = wanted_protection;
    caller = map_pages(1, RW);
    encode_caller(caller, value);
    CHECK(mprotect(caller, PAGE, protection) == 0);
    for (int change = 0; change < CHANGES; change++) {
        for (int i = 0; i < 5 * HOT; i++) {
            check_caller(nothing);
        }
        check_caller(callee);
    }
    expect("JIT", "instructions", (5L * HOT + 1) * CHANGES * CALLER_INSTRUCTIONS);
}

CASE(a_callee_rewrites_its_caller) {
    check_changes_during(change_caller, RWX);
    check_changes_during(change_caller, RX);
}

static void *change_when_called(void *unused) {
    while (sem_wait(&called) == 0) {
        change_caller();
        sem_post(&changed);
    }
    return unused;
}

static void wait_for_change(void) {
    sem_post(&called);
    CHECK(sem_wait(&changed) == 0);
}

STRESS_CASE(another_thread_rewrites_a_waiting_caller) {
    CHECK(sem_init(&called, 0, 0) == 0 && sem_init(&changed, 0, 0) == 0);
    start_thread(change_when_called, NULL);
    check_changes_during(wait_for_change, RWX);
    check_changes_during(wait_for_change, RX);
}

/* Code that changes because it is written to. */
#include "changes.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

CASE(stores_into_a_writable_page) {
    code = map_pages(1, RWX);
    check_changes(by_storing);
}

/* An emulator translates each translation again. */
CASE(code_rewritten_a_hundred_thousand_times) {
    code = map_pages(1, RWX);
    for (int32_t step = 0; step < 100000 / SLOWNESS / SLOWNESS; step++) {
        write_adder(code, step);
        check_adder(code, step, 2);
    }
}

CASE(data_on_the_same_page) {
    code = map_pages(1, RWX);
    volatile long *data = (long *)(code + ADDER_ROOM);
    write_adder(code, 9);
    for (int i = 0; i < 200000 / SLOWNESS; i++) {
        check_adder(code, 9, 3);
        ++*data;
    }
    CHECK_EQUAL(*data, 200000 / SLOWNESS);
    check_changes(by_storing);
}

#ifdef __x86_64__
CASE(a_store_into_the_running_block) {
    /* mov %dil, 1f+1(%rip); 1: mov $0, %eax; ret */
    code = memcpy(map_pages(1, RWX), "\x40\x88\x3d\x01\0\0\0\xb8\0\0\0\0\xc3", 13);
    for (int i = 0; i < 5 * HOT; i++) {
        int value = i < 300 ? i % 256 : i / HOT;
        CHECK_EQUAL(call_code(code, value), value);
    }
    expect("JIT", "instructions", 3 * 5 * HOT);
}

CASE(a_store_changes_the_length_of_the_next_instruction) {
    /* mov %dil, 1f(%rip); 1: nop; nop; nop; nop; nop; ret, where the first nop may become `mov $imm32, %eax` */
    code = memcpy(map_pages(1, RWX), "\x40\x88\x3d\0\0\0\0\x90\x90\x90\x90\x90\xc3", 13);
    for (int i = 0; i < 500; i++) {
        call_code(code, 0x90);
        CHECK_EQUAL(call_code(code, 0xb8), 0x90909090);
    }
    expect("JIT", "instructions", 500 * (7 + 3));
}

CASE(a_hot_loop_patches_its_own_way_out) {
    /* 1: dec %edi; jnz 2f; movw $0x9090, 2f(%rip); 2: jmp 1b; ret */
    code = memcpy(map_pages(1, RWX), "\xff\xcf\x75\x09\x66\xc7\x05\0\0\0\0\x90\x90\xeb\xf1\xc3", 16);
    call_code(code, 100000);
    expect("JIT", "instructions", 3 * 99999 + 6);
}

static uint8_t *make_caller(const uint8_t *callee, uint8_t *at) {
    int32_t distance = (int32_t)(callee - (at + 5));
    at[0] = 0xe8; /* call callee */
    at[5] = 0xc3; /* ret */
    memcpy(at + 1, &distance, sizeof distance);
    return at;
}

CASE(a_callee_changes_under_its_hot_caller) {
    uint8_t *pages = map_pages(3, RWX);
    code = make_caller(pages + 2 * PAGE, pages);
    CHECK(mprotect(pages, PAGE, RX) == 0);
    for (int32_t step = 1; step <= 4; step++) {
        write_adder(pages + 2 * PAGE, step);
        heat_adder(code, step);
    }
    expect("JIT", "instructions", 2 * 4 * HOT);
}

CASE(the_program_patches_its_own_text) {
    extern uint8_t touch_access[];
    long touch(long *address);
    uint8_t *seven = touch_access - 5;
    long zero = 0;
    for (int value = 7; value < 11; value++) {
        for (int i = 0; i < HOT; i++) {
            CHECK_EQUAL(touch(&zero), value + 2);
        }
        CHECK(mprotect((void *)((uintptr_t)seven & -PAGE), PAGE, RWX) == 0);
        ++*seven;
    }
    expect("touch", "instructions", 5 * 4 * HOT);
}
#endif

CASE(read_into_a_code_page) {
    code = map_pages(1, RWX);
    check_changes(by_reading);
}

static void by_proc_self_mem(int32_t step) {
    CHECK_EQUAL(pwrite(file, adder_with(step), ADDER_SIZE, (off_t)code), ADDER_SIZE);
}

CASE(a_write_through_proc_self_mem) {
    code = map_pages(1, RWX);
    file = open("/proc/self/mem", O_RDWR);
    check_changes(by_proc_self_mem);
}

/* Each call writes to a page of its own, which holds hot code. */
static void *beside_hot_code(void) {
    uint8_t *page = map_pages(1, RWX);
    write_adder(page, 2);
    heat_adder(page, 2);
    return page + 64;
}

CASE(system_calls_write_beside_hot_code) {
    int sockets[2];
    CHECK(pipe(beside_hot_code()) == 0);
    CHECK(uname(beside_hot_code()) == 0);
    CHECK(getcwd(beside_hot_code(), 2000));
    CHECK(stat("/", beside_hot_code()) == 0);
    CHECK(getrandom(beside_hot_code(), 16, 0) == 16);
    CHECK(syscall(SYS_clock_gettime, CLOCK_REALTIME, beside_hot_code()) == 0);
    CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, beside_hot_code(), 8) == 0);
    CHECK(syscall(SYS_rt_sigaction, SIGUSR1, NULL, beside_hot_code(), 8) == 0);
    CHECK(sigaltstack(NULL, beside_hot_code()) == 0);
    CHECK(readlink("/proc/self/exe", beside_hot_code(), 2000) > 0);
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets) == 0 && write(sockets[0], "datagram", 8) == 8);
    struct msghdr message = {.msg_iov = &(struct iovec){beside_hot_code(), 99}, .msg_iovlen = 1};
    CHECK_EQUAL(recvmsg(sockets[1], &message, MSG_DONTWAIT), 8);
    int *status = beside_hot_code();
    int child = fork();
    if (child == 0) {
        _exit(5);
    }
    CHECK(waitpid(child, status, 0) == child && WEXITSTATUS(*status) == 5);
}

CASE(a_read_runs_on_into_a_hot_page) {
    uint8_t *pages = map_pages(2, RWX);
    code = pages + PAGE;
    write_adder(code, 1);
    heat_adder(code, 1);
    make_memfd();
    CHECK(pwrite(file, adder_with(2), ADDER_SIZE, PAGE) == ADDER_SIZE);
    CHECK_EQUAL(read(file, pages, 2 * PAGE), PAGE + ADDER_SIZE);
    heat_adder(code, 2);
}

CASE(a_long_array_runs_on_into_a_hot_page) {
    enum { COUNT = 200 };
    code = map_pages(2, RWX) + PAGE + 64;
    write_adder(code, 1);
    struct pollfd *wanted = (struct pollfd *)code - COUNT;
    for (int i = 0; i < COUNT; i++) {
        wanted[i] = (struct pollfd){STDIN_FILENO, POLLOUT, 0};
    }
    heat_adder(code, 1);
    CHECK_EQUAL(poll(wanted, COUNT, 0), COUNT);
}

static void *heat_then_kill(void *child) {
    wait_until_asleep(getpid());
    heat_adder(code, 1);
    CHECK(kill(*(int *)child, SIGTERM) == 0);
    return NULL;
}

static void leave_quietly(int number, siginfo_t *info, void *context) {
    (void)info, (void)context;
    _exit(number);
}

CASE(a_page_gets_hot_while_a_wait_into_it_waits) {
    code = map_pages(1, RWX);
    write_adder(code, 1);
    handle(SIGTERM, leave_quietly, 0);
    int child = fork();
    while (child == 0) {
        pause();
    }
    pthread_t thread = start_thread(heat_then_kill, &child);
    int *status = (int *)(code + 64);
    CHECK_EQUAL(waitpid(child, status, 0), child);
    CHECK_EQUAL(WEXITSTATUS(*status), SIGTERM);
    join(thread);
}

#ifdef __x86_64__
static _Atomic int reader;

static void *read_new_step(void *unused) {
    reader = gettid();
    CHECK_EQUAL(read(file, code + ADDER_STEP_AT, 1), 1);
    return unused;
}

CASE(a_page_gets_hot_while_a_read_into_it_waits) {
    int channel[2];
    CHECK(pipe(channel) == 0);
    file = channel[0];
    code = map_pages(1, RWX);
    write_adder(code, 1);
    pthread_t thread = start_thread(read_new_step, NULL);
    while (!reader) {
        sched_yield();
    }
    wait_until_asleep(reader);
    heat_adder(code, 1);
    CHECK(write(channel[1], "\x2a", 1) == 1);
    join(thread);
    heat_adder(code, 42);
}
#endif

static void flood_in_handler(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    flood_cache();
    write_adder(code, 77);
}

CASE(stacks_beside_hot_code) {
    uint8_t *pages = map_pages(16, RWX);
    code = pages + 16 * PAGE - ADDER_ROOM;
    write_adder(code, 1);
    heat_adder(code, 1);
    CHECK(sigaltstack(&(stack_t){.ss_sp = pages, .ss_size = code - pages}, NULL) == 0);
    handle(SIGUSR1, flood_in_handler, SA_ONSTACK);
    raise(SIGUSR1);
    heat_adder(code, 77);
    on_stack(HOT, spin, code);
    expect_spins(1, HOT);
}

static _Atomic int32_t published, seen;

static void *follow_changes(void *unused) {
    for (int32_t step = 1; step <= 40; step++) {
        while (published != step) {
            sched_yield();
        }
        for (int i = 0; i < (step % 2 ? 1 : HOT); i++) {
            check_adder(code, step, 2);
        }
        seen = step;
    }
    return unused;
}

STRESS_CASE(patches_from_another_thread) {
    code = map_pages(1, RWX);
    pthread_t thread = start_thread(follow_changes, NULL);
    for (int32_t step = 1; step <= 40; step++) {
        write_adder(code, step);
        published = step;
        while (seen != step) {
            sched_yield();
        }
    }
    join(thread);
}

static long (*entry)(long); /* a trace follows a call through a variable */
static pthread_mutex_t code_lock = PTHREAD_MUTEX_INITIALIZER;

static void *call_under_the_lock(void *unused) {
    long calls = 0;
    for (int32_t step = 0; step >= 0; calls++) {
        pthread_mutex_lock(&code_lock);
        step = published;
        long found = entry(1);
        pthread_mutex_unlock(&code_lock);
        CHECK_EQUAL(found, step);
        if (calls % HOT == 0) {
            seen = step;
        }
    }
    expect("JIT", "instructions", calls * (1 + 4 + ADDER_EXTRA));
    return unused;
}

/* A lone jump, which leaves no code in a trace, leads to one of two adders. */
static void redirect(int32_t step) {
    uint8_t distance = step % 2 ? ADDER_ROOM : 2 * ADDER_ROOM;
    write_adder(code + distance, step);
    encode_jump(code, distance);
    published = step;
}

/* On one processor, the caller is often preempted in a trace that takes the lock and runs on into the old code. */
static void change_under_a_lock(int writing, int running) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    code = map_pages(1, RWX);
    entry = (long (*)(long))code;
    redirect(0);
    pthread_t thread = start_thread(call_under_the_lock, NULL);
    for (int32_t step = 1; step <= 40; step++) {
        do {
            usleep(1000);
        } while (seen != published);
        pthread_mutex_lock(&code_lock);
        CHECK(writing == running || mprotect(code, PAGE, writing) == 0);
        redirect(step < 40 ? step : -1);
        CHECK(writing == running || mprotect(code, PAGE, running) == 0);
        pthread_mutex_unlock(&code_lock);
    }
    join(thread);
}

STRESS_CASE(a_preempted_thread_sees_code_that_was_stored) {
    change_under_a_lock(RWX, RWX);
}

STRESS_CASE(a_preempted_thread_sees_code_that_was_flipped) {
    change_under_a_lock(RW, RX);
}

static void *loop_until_patched(void *unused) {
    call_code(code, (long)&seen);
    return unused;
}

static void patch_running_loops(void) {
    for (int i = 0; i < 10; i++, seen = 0) {
        memcpy(alias, COUNTING_LOOP, sizeof COUNTING_LOOP);
        __builtin___clear_cache((char *)code, (char *)code + sizeof COUNTING_LOOP);
        pthread_t thread = start_thread(loop_until_patched, NULL);
        while (seen < 10 * HOT) {
            sched_yield();
        }
        encode_jump(alias + COUNTING_JUMP_AT, JUMP_SIZE);
        join(thread);
        expect("JIT", "instructions", (long)COUNTING_TURN * seen + 1);
    }
}

STRESS_CASE(a_running_loop_is_patched_by_another_thread) {
    code = alias = map_pages(1, RWX);
    patch_running_loops();
}

STRESS_CASE(a_running_loop_is_patched_through_a_second_mapping) {
    map_twice();
    patch_running_loops();
}

static void change_in_child(void) {
    check_changes(by_storing);
}

CASE(a_forked_child_changes_its_own_copy) {
    code = map_pages(1, RWX);
    write_adder(code, 100);
    heat_adder(code, 100);
    CHECK_EQUAL(in_child(change_in_child), 0);
    heat_adder(code, 100);
}

CASE(a_full_cache_loses_no_counts) {
    for (int i = 0; i < 3; i++) {
        work(HOT);
        flood_cache();
    }
}

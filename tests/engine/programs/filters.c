/* Programs that confine themselves with seccomp. */
#include "cases.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET, verdict)
#define ON(value, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ, value, 0, 1), RETURN(verdict)
#define CONFINE(flags, ...) \
    confine(flags, (struct sock_filter[]){__VA_ARGS__}, LENGTH(((struct sock_filter[]){__VA_ARGS__})))

enum { ALLOW = SECCOMP_RET_ALLOW, FAIL = SECCOMP_RET_ERRNO, SOME_CALL = SYS_getpriority };

static long confine(int flags, struct sock_filter *code, size_t length) {
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){length, code});
}

static void judge(int number, uint32_t verdict) {
    CHECK(CONFINE(0, LOAD(nr), ON(number, verdict), RETURN(ALLOW)) == 0);
}

CASE(an_allow_list_does_not_stop_the_engine) {
    uint8_t *code = map_pages(1, RWX);
    CONFINE(0, LOAD(nr), ON(SYS_write, ALLOW), ON(SYS_exit_group, ALLOW), RETURN(SECCOMP_RET_KILL_PROCESS));
    for (int step = 1; step < 4; step++) {
        write_adder(code, step);
        heat_adder(code, step);
    }
    work(100000);
}

static siginfo_t trapped;
static greg_t trapped_argument;

static void answer(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    trapped = *info;
    trapped_argument = registers_of(context)[REG_ARGUMENT];
    CHECK_EQUAL(registers_of(context)[REG_NUMBER], info->si_syscall);
    registers_of(context)[REG_RESULT] = 1234;
}

CASE(any_call_can_be_trapped) {
    static const int numbers[] = {SYS_execve, SYS_clone,          OLD_FORK, SYS_openat, SYS_mmap, SYS_brk,
                                  SYS_exit,   SYS_rt_sigprocmask, SYS_rseq, SYS_getpid, 100000};
    CHECK(realpath("/", NULL) != NULL); /* starts the heap while brk works */
    handle(SIGSYS, answer, 0);
    for (size_t i = 0; i < LENGTH(numbers); i++) {
        judge(numbers[i], SECCOMP_RET_TRAP | i);
    }
    for (size_t i = 0; i < LENGTH(numbers); i++) {
        CHECK_EQUAL(raw_call(numbers[i], 77, 0, 0, 0, 0), 1234);
        CHECK(trapped.si_syscall == numbers[i] && trapped.si_errno == (int)i && trapped_argument == 77);
        CHECK(trapped.si_call_addr == raw_call_syscall + SYSCALL_SIZE && trapped.si_arch == OWN_AUDIT_ARCH);
    }
    expect("raw_call", "instructions", 9 * LENGTH(numbers));
}

#ifdef __x86_64__
CASE(a_filter_sees_the_call_as_it_was_made) {
    static const char path[] = "/proc/self/exe";
    CONFINE(0, LOAD(nr), ON(SYS_vfork, FAIL | EDOM), ON(SYS_open, FAIL | EDOM), LOAD(instruction_pointer),
            ON((uintptr_t)raw_call_syscall + SYSCALL_SIZE, FAIL | ERANGE), LOAD(args[1]),
            ON((uintptr_t)path, FAIL | 5000), RETURN(ALLOW));
    CHECK_FAILS(syscall(SYS_vfork), EDOM);
    CHECK_FAILS(syscall(SYS_open, "/", O_RDONLY), EDOM);
    CHECK_EQUAL(raw_call(SYS_getpid, 0, 0, 0, 0, 0), -ERANGE);
    CHECK_FAILS(openat(AT_FDCWD, path, O_RDONLY), 4095);
    CHECK_EQUAL(prctl(PR_GET_SECCOMP, 0), SECCOMP_MODE_FILTER);
}
#endif

CASE(the_sternest_verdict_wins_and_then_the_newest) {
    judge(SOME_CALL, FAIL | EDOM);
    judge(SOME_CALL, FAIL | ERANGE);
    judge(SOME_CALL, SECCOMP_RET_LOG);
    CHECK_FAILS(syscall(SOME_CALL), ERANGE);
    judge(SYS_getuid, SECCOMP_RET_TRACE);
    CHECK_FAILS(syscall(SYS_getuid), ENOSYS);
}

CASE(bad_filters_are_refused) {
    CHECK_FAILS(CONFINE(0, LOAD(nr)), EINVAL);
    CHECK_FAILS(CONFINE(0, BPF_STMT(BPF_LD | BPF_MEM, 3), RETURN(0)), EINVAL);
    CHECK_FAILS(CONFINE(0, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 64), RETURN(0)), EINVAL);
    CHECK_FAILS(CONFINE(1 << 20, RETURN(0)), EINVAL);
    CHECK_FAILS(confine(0, NULL, 0), EINVAL);
    CHECK_FAILS(confine(0, (void *)8, 1), EFAULT);
    CHECK_EQUAL(prctl(PR_GET_SECCOMP), SECCOMP_MODE_DISABLED);
}

static struct sock_filter random_step(int left) {
    static const uint16_t sums[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_OR, BPF_AND, BPF_XOR, BPF_LSH, BPF_RSH};
    static const uint16_t tests[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    int source = rand() % 2 ? BPF_X : BPF_K, near = left < 3 ? left : 3;
    struct sock_filter steps[] = {
        BPF_STMT(BPF_ALU | sums[rand() % LENGTH(sums)] | source, rand() % 32),
        BPF_STMT(BPF_ALU | sums[rand() % 6] | source, rand()),
        BPF_STMT(BPF_ALU | (rand() % 2 ? BPF_DIV : BPF_NEG), 1 + rand() % 9),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + rand() % 8 * 4),
        BPF_STMT((rand() % 2 ? BPF_LD : BPF_LDX) | (rand() % 2   ? BPF_LEN
                                                    : rand() % 2 ? BPF_MEM
                                                                 : BPF_IMM),
                 0),
        BPF_STMT(rand() % 2 ? BPF_ST : BPF_STX, 0),
        BPF_STMT(BPF_MISC | (rand() % 2 ? BPF_TAX : BPF_TXA), 0),
        BPF_JUMP(BPF_JMP | tests[rand() % LENGTH(tests)] | source, rand(), rand() % near, rand() % near),
        BPF_STMT(BPF_JMP | BPF_JA, rand() % near),
    };
    return steps[rand() % LENGTH(steps)];
}

/* The output must be what it is when the kernel runs them. */
CASE(random_filters) {
    enum { FIRST = 1000, STEPS = 12 };
    for (int number = FIRST; number < FIRST + 300; number++) {
        struct sock_filter code[5 + STEPS + 3] = {
            LOAD(nr),
            BPF_JUMP(BPF_JMP | BPF_JEQ, number, 1, 0),
            RETURN(ALLOW),
            LOAD(args[0]),
            BPF_STMT(BPF_ST, 0),
            [5 + STEPS] = BPF_STMT(BPF_ALU | BPF_AND, 0xfff),
            BPF_STMT(BPF_ALU | BPF_OR, FAIL),
            BPF_STMT(BPF_RET | BPF_A, 0),
        };
        for (int i = 0; i < STEPS; i++) {
            code[5 + i] = random_step(STEPS - i);
        }
        CHECK(confine(0, code, LENGTH(code)) == 0);
        printf("%ld\n", raw_call(number, rand(), -rand(), (long)rand() << 20, rand(), 0));
    }
}

static void *call_and_die(void *unused) {
    (void)unused;
    work(1000);
    syscall(SOME_CALL);
    abort();
}

static void lose_a_thread_then_all(void) {
    judge(SOME_CALL, SECCOMP_RET_KILL_THREAD);
    join(start_thread(call_and_die, NULL));
    puts("the other thread lives on");
    fflush(stdout);
    call_and_die(NULL);
}

static void lose_the_process(void) {
    handle(SIGSYS, answer, 0);
    judge(SOME_CALL, SECCOMP_RET_KILL_PROCESS);
    join(start_thread(call_and_die, NULL));
}

static void trap_while_blocked(void) {
    handle(SIGSYS, answer, 0);
    change_mask(SIG_BLOCK, SIGSYS);
    judge(SOME_CALL, SECCOMP_RET_TRAP);
    call_and_die(NULL);
}

static void be_strict(void) {
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    call_and_die(NULL);
}

CASE(killing_by_verdict) {
    CHECK_EQUAL(WTERMSIG(in_child(lose_a_thread_then_all)), SIGSYS);
    CHECK_EQUAL(WTERMSIG(in_child(lose_the_process)), SIGSYS);
    CHECK_EQUAL(WTERMSIG(in_child(trap_while_blocked)), SIGSYS);
    CHECK(prctl(PR_GET_SECCOMP) != SECCOMP_MODE_DISABLED || in_child(be_strict) == SIGKILL);
}

static pthread_barrier_t barrier;

static void *call_twice(void *unused) {
    (void)unused;
    pthread_barrier_wait(&barrier);
    CHECK(syscall(SOME_CALL, 0, 0) > 0);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    CHECK_FAILS(syscall(SOME_CALL, 0, 0), EDOM);
    return NULL;
}

CASE(a_filter_is_one_threads_until_synchronised) {
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t other = start_thread(call_twice, NULL);
    judge(SOME_CALL, FAIL | EDOM);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    CHECK(CONFINE(SECCOMP_FILTER_FLAG_TSYNC, RETURN(ALLOW)) == 0);
    pthread_barrier_wait(&barrier);
    join(other);
}

CASE(after_exec) {
    if (arguments[2] != NULL) {
        CHECK_FAILS(syscall(SOME_CALL, 0, 0), EDOM);
        work(1000);
    }
}

static void execute_again(void) {
    CHECK_FAILS(execl("/no/such/file", "file", NULL), ENOENT);
    CHECK_FAILS(execl("text", "text", NULL), ENOEXEC);
    execl(arguments[0], arguments[0], "after_exec", "confined", NULL);
    CHECK(false);
}

CASE(filters_outlast_an_exec) {
    write_file("text", "no program", 10, 0700);
    judge(SOME_CALL, FAIL | EDOM);
    CONFINE(0, LOAD(nr), ON(SYS_socket, SECCOMP_RET_KILL_PROCESS), ON(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS),
            ON(SYS_rt_sigprocmask, SECCOMP_RET_KILL_PROCESS), RETURN(ALLOW));
    CHECK_EQUAL(in_child(execute_again), 0);
}

static const char some_path[] = "/dev/null";

/* Refuses each call the first time, and lets it go on the second. */
static void *listen_to(void *listener) {
    for (int i = 0;; i++) {
        struct seccomp_notif call = {0};
        CHECK(ioctl((long)listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0);
        CHECK(call.data.nr != SYS_execve || strcmp((char *)call.data.args[0], some_path) == 0);
        struct seccomp_notif_resp reply = {call.id, 0, i % 2 ? 0 : -EDOM, i % 2 * SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        CHECK(ioctl((long)listener, SECCOMP_IOCTL_NOTIF_SEND, &reply) == 0);
    }
}

enum { ASK = SECCOMP_RET_USER_NOTIF };

static void start_listening(long listener) {
    if (listener < 0) {
        skip("this kernel has no listeners");
    }
    start_thread(listen_to, (void *)listener);
}

CASE(a_listener_hears_of_calls) {
    uint8_t *page = map_pages(1, RW), *heap_end = (uint8_t *)syscall(SYS_brk, 0);
    stack_t stack = {.ss_sp = map_pages(16, RW), .ss_size = 16L * PAGE}, found;
    start_listening(CONFINE(SECCOMP_FILTER_FLAG_NEW_LISTENER, LOAD(nr), ON(SYS_execve, ASK), ON(SYS_sigaltstack, ASK),
                            LOAD(args[0]), ON((uintptr_t)page, ASK), ON((uintptr_t)heap_end + (1 << 20), ASK),
                            RETURN(ALLOW)));
    CHECK_FAILS(mprotect(page, PAGE, RWX), EDOM);
    CHECK(mprotect(page, PAGE, RWX) == 0);
    CHECK_FAILS(execl(some_path, "name", NULL), EDOM);
    CHECK_FAILS(execl(some_path, "name", NULL), EACCES);
    CHECK_FAILS(sigaltstack(&stack, NULL), EDOM);
    CHECK(sigaltstack(&stack, &found) == 0 && found.ss_flags == SS_DISABLE);
    CHECK_FAILS(syscall(SYS_brk, heap_end + (1 << 20)), EDOM);
    CHECK_EQUAL(syscall(SYS_brk, heap_end + (1 << 20)), heap_end + (1 << 20));
}

#ifdef __x86_64__
CASE(a_listener_hears_of_old_calls) {
    start_listening(CONFINE(SECCOMP_FILTER_FLAG_NEW_LISTENER, LOAD(nr), ON(SYS_open, ASK), ON(SYS_fork, ASK),
                            ON(SYS_vfork, ASK), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone, 0, 3), LOAD(args[0]),
                            BPF_JUMP(BPF_JMP | BPF_JSET, CLONE_THREAD, 1, 0), RETURN(ASK), RETURN(ALLOW)));
    CHECK_FAILS(syscall(SYS_open, some_path, O_RDONLY), EDOM);
    CHECK(syscall(SYS_open, some_path, O_RDONLY) >= 0);
    CHECK_FAILS(syscall(SYS_fork), EDOM);
    int child = (int)syscall(SYS_fork);
    if (child == 0) {
        _exit(3);
    }
    CHECK_EQUAL(wait_status(child), 3 << 8);
    CHECK_FAILS(syscall(SYS_vfork), EDOM);
}
#endif

/* What must go on working when ids and clocks are not the kernel's. Each case also passes bare. */
#include "../engine/programs/cases.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum { MS = 1000000, SECOND = 1000 * MS, DELAY_MS = 40, DELAY = DELAY_MS * MS };

static const struct timespec delay = {0, DELAY};

static long now(clockid_t clock) {
    struct timespec time;
    CHECK_EQUAL(clock_gettime(clock, &time), 0);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* Files are stamped with the real time, in steps of up to 10 ms; but on a schedule, with the simulated one. */
static long real_now(void) {
    struct stat status;
    int fd = memfd_create("stamp", 0);
    CHECK_EQUAL(write(fd, "", 1), 1);
    CHECK_EQUAL(fstat(fd, &status), 0);
    close(fd);
    return status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
}

static const struct timespec *deadline(clockid_t clock, long ahead) {
    static struct timespec time;
    long then = now(clock) + ahead;
    time = (struct timespec){then / SECOND, then % SECOND};
    return &time;
}

static long started, really_started;

static void start(void) {
    really_started = real_now();
    started = now(CLOCK_MONOTONIC);
}

static void check_delay(int line) {
    check_equal(now(CLOCK_MONOTONIC) - started >= DELAY, true, __FILE__, line, "the clock shows the delay");
    check_equal(real_now() - really_started >= DELAY - 15 * MS, true, __FILE__, line, "the delay was real");
}

#define CHECK_TAKES_DELAY(call, result) (start(), CHECK_EQUAL(call, result), check_delay(__LINE__))

static siginfo_t received;

static void receive(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    received = *info;
}

CASE(relative_timeouts_run_out) {
    struct epoll_event event;
    int epoll = epoll_create1(0);
    int word = 0;
    sigset_t set = set_of(SIGUSR1);
    struct timeval left = {0, DELAY / 1000};
    CHECK_TAKES_DELAY(nanosleep(&delay, NULL), 0);
    CHECK_TAKES_DELAY(syscall(SYS_nanosleep, &delay, NULL), 0);
    CHECK_TAKES_DELAY(poll(NULL, 0, DELAY_MS), 0);
    CHECK_TAKES_DELAY(ppoll(NULL, 0, &delay, &set), 0);
    CHECK_TAKES_DELAY(pselect(0, NULL, NULL, NULL, &delay, &set), 0);
    CHECK_TAKES_DELAY(epoll_wait(epoll, &event, 1, DELAY_MS), 0);
    CHECK_TAKES_DELAY(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &delay), -1);
    CHECK_TAKES_DELAY(sigtimedwait(&set, NULL, &delay), -1);
    CHECK_TAKES_DELAY(syscall(SYS_select, 0, NULL, NULL, NULL, &left), 0);
    CHECK_EQUAL(left.tv_usec, 0);
}

CASE(absolute_timeouts_run_out) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    pthread_mutex_lock(&mutex);
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_MONOTONIC; clock++) {
        CHECK_TAKES_DELAY(clock_nanosleep(clock, TIMER_ABSTIME, deadline(clock, DELAY), NULL), 0);
        CHECK_TAKES_DELAY(pthread_cond_clockwait(&condition, &mutex, clock, deadline(clock, DELAY)), ETIMEDOUT);
        CHECK_TAKES_DELAY(sem_clockwait(&semaphore, clock, deadline(clock, DELAY)), -1);
        CHECK_EQUAL(clock_nanosleep(clock, TIMER_ABSTIME, deadline(clock, -SECOND), NULL), 0);
    }
}

CASE(bad_times_are_refused) {
    struct timespec time;
    CHECK_FAILS(nanosleep(&(struct timespec){0, SECOND}, NULL), EINVAL);
    CHECK_EQUAL(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){-1, 0}, NULL), EINVAL);
    CHECK_FAILS(clock_gettime(99, &time), EINVAL);
    CHECK_FAILS(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, 8), EFAULT);
    CHECK_FAILS(syscall(SYS_nanosleep, 8, NULL), EFAULT);
}

CASE(a_wait_for_ever_can_be_interrupted) {
    handle(SIGALRM, receive, 0);
    start();
    set_timer(DELAY / 1000, 0);
    CHECK_EQUAL(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){INT64_MAX, 0}, NULL), EINTR);
    check_delay(__LINE__);
    CHECK(now(CLOCK_MONOTONIC) - started < 30L * SECOND);
}

CASE(timers_go_off) {
    sigset_t set = set_of(SIGALRM);
    change_mask(SIG_BLOCK, SIGALRM);
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_MONOTONIC; clock++) {
        timer_t timer;
        struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM, ._sigev_un._tid = gettid()};
        CHECK_EQUAL(timer_create(clock, &event, &timer), 0);
        start();
        timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = *deadline(clock, DELAY)}, NULL);
        CHECK_EQUAL(sigwaitinfo(&set, NULL), SIGALRM);
        check_delay(__LINE__);

        uint64_t expiries = 0;
        int fd = dup(timerfd_create(clock, 0));
        start();
        struct itimerspec periodic = {{0, DELAY / 4}, *deadline(clock, DELAY / 4)};
        CHECK_EQUAL(timerfd_settime(fd, TFD_TIMER_ABSTIME, &periodic, NULL), 0);
        for (uint64_t sum = 0; sum < 4; sum += expiries) {
            CHECK_EQUAL(read(fd, &expiries, sizeof expiries), sizeof expiries);
        }
        check_delay(__LINE__);
        close(fd);
    }
}

/* Lets real time pass without moving the other clock. */
static void idle(long time) {
    for (long end = real_now() + time; real_now() < end;) {
    }
}

/* Sends SIGUSR1 at most once in a millisecond. */
static int start_pestering(void) {
    handle(SIGUSR1, receive, 0);
    int parent = getpid();
    int child = fork();
    while (child == 0 && kill(parent, SIGUSR1) == 0) {
        idle(MS);
    }
    return child;
}

static void stop_pestering(int child) {
    kill(child, SIGKILL);
    while (wait(NULL) != child) {
    }
}

CASE(a_wait_that_is_woken_again_and_again_reaches_its_deadline) {
    int child = start_pestering();
    start();
    const struct timespec *end = deadline(CLOCK_MONOTONIC, DELAY);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, end, NULL) == EINTR) {
    }
    check_delay(__LINE__);
    start();
    for (long left; (left = started + DELAY - now(CLOCK_MONOTONIC)) > 0;) {
        poll(NULL, 0, (int)(left / MS) + 1);
    }
    check_delay(__LINE__);
    start();
    for (struct timespec left = delay; nanosleep(&left, &left) != 0;) {
    }
    check_delay(__LINE__);
    stop_pestering(child);
}

CASE(the_parts_of_a_sleep_add_up) {
    handle(SIGUSR1, receive, 0);
    int child = fork();
    if (child == 0) {
        idle(DELAY / 2);
        _exit(kill(getppid(), SIGUSR1));
    }
    start();
    for (struct timespec left = delay; nanosleep(&left, &left) != 0;) {
    }
    check_delay(__LINE__);
    stop_pestering(child);
}

CASE(short_waits_in_between_do_not_hold_off_a_deadline) {
    int child = start_pestering();
    struct pollfd ready = {open("/dev/null", O_RDONLY), POLLIN, 0};
    int rounds = 0;
    start();
    for (long left; (left = started + DELAY - now(CLOCK_MONOTONIC)) > 0;) {
        ppoll(NULL, 0, &(struct timespec){0, left}, NULL);
        ppoll(&ready, 1, &(struct timespec){0, MS / 10}, NULL);
        CHECK(++rounds < 1000);
    }
    stop_pestering(child);
}

CASE(a_wait_is_not_charged_for_earlier_ones) {
    int child = start_pestering();
    for (long end = real_now() + 8L * DELAY; real_now() < end;) {
        start();
        poll(NULL, 0, 3 * DELAY_MS);
        long shown = now(CLOCK_MONOTONIC) - started;
        CHECK(shown < 3L * DELAY || real_now() - really_started >= DELAY);
    }
    stop_pestering(child);
}

static void *sleep_and_signal(void *thread) {
    nanosleep(&delay, NULL);
    pthread_kill(*(pthread_t *)thread, SIGUSR1);
    return NULL;
}

CASE(a_wait_that_is_taken_up_again_does_not_end_early) {
    handle(SIGUSR1, receive, 0);
    pthread_t self = pthread_self();
    start();
    const struct timespec *end = deadline(CLOCK_MONOTONIC, 2L * DELAY);
    pthread_t other = start_thread(sleep_and_signal, &self);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, end, NULL) == EINTR) {
    }
    CHECK(real_now() - really_started >= 2 * DELAY - 15 * MS);
    join(other);
}

CASE(waiting_by_working_ends) {
    for (long end = now(CLOCK_MONOTONIC) + DELAY; now(CLOCK_MONOTONIC) < end;) {
    }
    for (uint64_t end = __rdtsc() + DELAY; __rdtsc() < end;) {
    }
    long spent = 0;
    for (long rounds = 1; spent < DELAY; rounds *= 2) {
        long before = now(CLOCK_THREAD_CPUTIME_ID);
        work(rounds);
        spent = now(CLOCK_THREAD_CPUTIME_ID) - before;
    }
}

static void *sleep_in_thread(void *unused) {
    nanosleep(&delay, NULL);
    return unused;
}

CASE(time_passes_for_those_who_wait_for_a_sleeper) {
    CHECK_TAKES_DELAY(join(start_thread(sleep_in_thread, NULL)), NULL);
    CHECK_TAKES_DELAY(system("sleep 0.04"), 0);
}

/* SBCL asks for its fixed spaces in this way. */
CASE(a_hint_is_taken_where_there_is_room) {
    static const struct {
        uintptr_t hint;
        int flags;
        bool is_taken;
    } rows[] = {{0x50000000, MAP_32BIT, true},
                {0x50000000, MAP_32BIT, false},
                {0x30000000, 0, true},
                {0x100000000, MAP_32BIT, false},
                {0x100000000, 0, true}};
    for (size_t i = 0; i < LENGTH(rows); i++) {
        void *found = mmap((void *)rows[i].hint, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS | rows[i].flags, -1, 0);
        CHECK(found != MAP_FAILED);
        CHECK_EQUAL((uintptr_t)found == rows[i].hint, rows[i].is_taken);
    }
}

CASE(a_process_can_signal_itself) {
    handle(SIGUSR1, receive, 0);
    CHECK_EQUAL(gettid(), getpid());
    for (int way = 0; way < 5; way++) {
        received.si_pid = 0;
        CHECK_EQUAL(way == 0   ? raise(SIGUSR1)
                    : way == 1 ? kill(getpid(), SIGUSR1)
                    : way == 2 ? tgkill(getpid(), gettid(), SIGUSR1)
                    : way == 3 ? pthread_kill(pthread_self(), SIGUSR1)
                               : sigqueue(getpid(), SIGUSR1, (union sigval){0}),
                    0);
        CHECK_EQUAL(received.si_pid, getpid());
    }
}

CASE(no_thread_has_a_negative_id) {
    cpu_set_t set;
    CHECK_EQUAL(sched_getaffinity(0, sizeof set, &set), 0);
    CHECK_FAILS(sched_setaffinity(-1, sizeof set, &set), ESRCH);
    CHECK_FAILS(sched_getaffinity(-1, sizeof set, &set), ESRCH);
}

CASE(parent_and_child_agree_on_their_ids) {
    int parent = getpid();
    change_mask(SIG_BLOCK, SIGUSR1);
    change_mask(SIG_BLOCK, SIGCHLD);
    int child = fork();
    if (child == 0) {
        CHECK_EQUAL(getppid(), parent);
        CHECK_EQUAL(setpgid(0, 0), 0);
        CHECK_EQUAL(getpgrp(), getpid());
        sigqueue(parent, SIGUSR1, (union sigval){.sival_int = getpid()});
        pause();
    }
    siginfo_t info;
    sigset_t set = set_of(SIGUSR1);
    CHECK_EQUAL(sigwaitinfo(&set, &info), SIGUSR1);
    CHECK_EQUAL(info.si_value.sival_int, child);
    CHECK_EQUAL(getpgid(child), child);
    CHECK_EQUAL(prlimit(child, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL), 0);
    CHECK_EQUAL(kill(-child, SIGTERM), 0);

    struct signalfd_siginfo record;
    set = set_of(SIGCHLD);
    CHECK_EQUAL(read(signalfd(-1, &set, 0), &record, sizeof record), sizeof record);
    CHECK_EQUAL(record.ssi_pid, child);
    CHECK_EQUAL(waitid(P_PID, child, &info, WEXITED | WNOWAIT), 0);
    CHECK_EQUAL(info.si_pid, child);
    CHECK_EQUAL(waitpid(-child, NULL, 0), child);
    CHECK_FAILS(kill(child, 0), ESRCH);
}

CASE(an_id_lasts_through_exec) {
    int child = 0;
    char text[32];
    char *command[] = {"sh", "-c", "echo $$ $PPID >ids", NULL};
    CHECK_EQUAL(posix_spawnp(&child, "sh", NULL, NULL, command, environ), 0);
    CHECK_EQUAL(wait_status(child), 0);
    read_file("ids", text, sizeof text);
    char *rest = NULL;
    CHECK_EQUAL(strtol(text, &rest, 10), child);
    CHECK_EQUAL(strtol(rest, NULL, 10), getpid());
}

static void *look_in_proc(void *unused) {
    char path[64];
    char text[64] = {0};
    pthread_setname_np(pthread_self(), "looker");
    snprintf(path, sizeof path, "/proc/%d/task/%d/comm", getpid(), gettid());
    read_file(path, text, sizeof text);
    CHECK_EQUAL(strcmp(text, "looker\n"), 0);
    snprintf(path, sizeof path, "/proc/self/task/%d", gettid());
    CHECK_EQUAL(access(path, F_OK), 0);
    int found = 0;
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads != NULL);
    for (const struct dirent *entry; (entry = readdir(threads)) != NULL;) {
        long id = strtol(entry->d_name, NULL, 10);
        found += id == gettid() || id == getpid();
    }
    CHECK_EQUAL(found, 2);
    memset(text, 0, sizeof text);
    CHECK(readlink("/proc/self", text, sizeof text - 1) > 0);
    CHECK_EQUAL(strtol(text, NULL, 10), getpid());
    snprintf(path, sizeof path, "/proc/%d/exe", getpid());
    CHECK_EQUAL(strcmp(realpath(path, NULL), realpath(arguments[0], NULL)), 0);
    return unused;
}

CASE(proc_knows_the_ids) {
    join(start_thread(look_in_proc, NULL));
    pthread_attr_t attributes;
    char *bottom = NULL;
    size_t size = 0;
    CHECK_EQUAL(pthread_getattr_np(pthread_self(), &attributes), 0);
    pthread_attr_getstack(&attributes, (void **)&bottom, &size);
    CHECK((size_t)((char *)&size - bottom) < size);
}

CASE(paths_keep_to_their_buffers) {
    char text[PAGE] = "....";
    CHECK_EQUAL(symlink("/abc", "link") == 0 || errno == EEXIST, true);
    CHECK_EQUAL(readlink("link", text, 2), 2);
    CHECK_EQUAL(strcmp(text, "/a.."), 0);
    CHECK_FAILS(syscall(SYS_readlink, "link", text, 0), EINVAL);
    CHECK_FAILS(syscall(SYS_readlink, "link", 8, 8), EFAULT);
    CHECK_FAILS(syscall(SYS_readlink, 8, text, 8), EFAULT);
    long size = syscall(SYS_getcwd, text, sizeof text);
    CHECK_EQUAL(size, strlen(text) + 1);
    CHECK_EQUAL(syscall(SYS_getcwd, text, size), size);
    CHECK_FAILS(syscall(SYS_getcwd, text, size - 1), ERANGE);
}

CASE(sockets_and_owners_take_the_ids) {
    int pair[2];
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    struct ucred own;
    CHECK_EQUAL(getsockopt(pair[0], SOL_SOCKET, SO_PEERCRED, &own, &(socklen_t){sizeof own}), 0);
    CHECK_EQUAL(own.pid, getpid());
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof own)] = {0};
    struct msghdr message = {NULL, 0, &(struct iovec){"x", 1}, 1, control, sizeof control, 0};
    *(struct cmsghdr *)control = (struct cmsghdr){CMSG_LEN(sizeof own), SOL_SOCKET, SCM_CREDENTIALS};
    memcpy(CMSG_DATA((struct cmsghdr *)control), &own, sizeof own);
    CHECK_EQUAL(sendmsg(pair[0], &message, 0), 1);
    CHECK_EQUAL(fcntl(pair[0], F_SETOWN, getpid()), 0);
    CHECK_EQUAL(fcntl(pair[0], F_GETOWN), getpid());
    clockid_t clock = 0;
    CHECK_EQUAL(clock_getcpuclockid(getpid(), &clock), 0);
    CHECK(now(clock) > 0);
}

static void *lock_and_die(void *mutex) {
    CHECK_EQUAL(pthread_mutex_lock(mutex), 0);
    return NULL;
}

CASE(the_kernel_knows_who_holds_a_mutex) {
    pthread_mutexattr_t attributes;
    pthread_mutex_t mutex;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&mutex, &attributes);
    join(start_thread(lock_and_die, &mutex));
    CHECK_EQUAL(pthread_mutex_lock(&mutex), EOWNERDEAD);
}

/* Each way to die leaves the lock to the next process. */
CASE(a_shared_mutex_outlives_its_holder) {
    pthread_mutexattr_t attributes;
    pthread_mutex_t *mutex = mmap(NULL, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(mutex, &attributes);
    for (int way = 0; way < 4; way++) {
        int ends[2];
        CHECK_EQUAL(pipe(ends), 0);
        int child = fork();
        if (child == 0) {
            setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
            pthread_mutex_lock(mutex);
            usleep(100);
            CHECK_EQUAL(pthread_mutex_unlock(mutex), 0);
            pthread_mutex_lock(mutex);
            CHECK_EQUAL(write(ends[1], "", 1), 1);
            way == 0 ? _exit(0) : way == 1 ? __builtin_trap() : way == 2 ? (void)execl("/bin/true", "true", NULL) : 0;
            pause();
        }
        CHECK_EQUAL(read(ends[0], &(char){0}, 1), 1);
        kill(child, way == 3 ? SIGKILL : 0);
        CHECK_EQUAL(pthread_mutex_lock(mutex), EOWNERDEAD);
        pthread_mutex_consistent(mutex);
        pthread_mutex_unlock(mutex);
        CHECK_EQUAL(wait(NULL), child);
    }
}

CASE(proc_tells_the_ids_from_any_folder) {
    char name[32];
    char text[PAGE] = {0};
    int ids[2] = {0};
    snprintf(name, sizeof name, "%d/stat", getpid());
    CHECK(read(openat(open("/proc", O_RDONLY), name, O_RDONLY), text, sizeof text - 1) > 0);
    ids[0] = (int)strtol(text, NULL, 10);
    ids[1] = (int)strtol(strrchr(text, ')') + strlen(") R"), NULL, 10);
    CHECK_EQUAL(ids[0], getpid());
    CHECK_EQUAL(ids[1], getppid());
    read_file("/proc/self/status", text, sizeof text);
    CHECK_EQUAL(strtol(strstr(text, "\nPid:") + strlen("\nPid:"), NULL, 10), getpid());
}

CASE(a_listing_can_be_resumed_and_rewound) {
    enum { FILES = 3000 };
    char name[32] = "listed-XXXXXX";
    CHECK(mkdtemp(name) != NULL);
    CHECK_EQUAL(chdir(name), 0);
    DIR *folder = opendir(".");
    CHECK(folder != NULL && readdir(folder) != NULL);
    for (int i = 0; i < FILES; i++) {
        snprintf(name, sizeof name, "file-%d", i);
        close(creat(name, 0644));
    }
    rewinddir(folder);
    for (int i = 0; i < FILES / 2; i++) {
        CHECK(readdir(folder) != NULL);
    }
    long place = telldir(folder);
    ino_t next = readdir(folder)->d_ino;
    rewinddir(folder);
    seekdir(folder, place);
    CHECK_EQUAL(readdir(folder)->d_ino, next);
    rewinddir(folder);
    int removed = 0;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        removed += unlink(entry->d_name) == 0;
    }
    CHECK_EQUAL(removed, FILES);
}

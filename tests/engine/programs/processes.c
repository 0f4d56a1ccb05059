/* Children, exec, and what a process can find out about itself. */
#include "cases.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

long clone_sharing_stack(volatile long *shared);

static char *worker_arguments[] = {"worker", "worker", NULL};

/* What the other cases execute. */
CASE(worker) {
    work(1000);
}

static void work_a_little(void) {
    work(500);
}

static void exec_worker(void) {
    work(100);
    CHECK(execv(arguments[0], worker_arguments) == 0);
}

/* ---- Children ---- */

static void fork_a_grandchild(void) {
    work(200);
    CHECK_EQUAL(in_child(exec_worker), 0);
}

CASE(counts_before_a_fork_are_not_doubled) {
    work(5000);
    CHECK_EQUAL(in_child(fork_a_grandchild), 0);
    work(5000);
    CHECK_FAILS(wait(NULL), ECHILD);
}

CASE(a_fork_counts_once) {
    long child = raw_call(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        _exit(0);
    }
    CHECK_EQUAL(wait_status(child), 0);
    expect("raw_call", "syscalls", 1);
    expect("raw_call", "instructions", 9 + 1);
}

#ifdef __x86_64__
CASE(the_old_fork_call_works) {
    long child = raw_call(SYS_fork, 0, 0, 0, 0, 0);
    if (child == 0) {
        _exit(3);
    }
    CHECK_EQUAL(wait_status(child), W_EXITCODE(3, 0));
    expect("raw_call", "instructions", 9 + 1);
}
#endif

CASE(clone3_with_a_pidfd) {
    int descriptor = -1;
    struct clone_args request = {.flags = CLONE_PIDFD, .pidfd = (uintptr_t)&descriptor, .exit_signal = SIGCHLD};
    long child = syscall(SYS_clone3, &request, sizeof request);
    if (child == 0) {
        exec_worker();
    }
    if (child < 0 && errno == ENOSYS) {
        skip("clone3 is denied here");
    }
    CHECK(descriptor >= 0 && wait_status(child) == 0);
    CHECK_FAILS(syscall(SYS_clone3, &request, 8), EINVAL);
    CHECK_FAILS(syscall(SYS_clone3, 8, sizeof request), EFAULT);
}

static volatile long shared;

/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): that is what is being tested */
CASE(vfork_shares_memory_but_not_handlers) {
    for (int i = 1; i <= 4; i++) {
        int child = vfork();
        if (child == 0) {
            spin(1000);
            shared++;
            signal(SIGUSR1, SIG_IGN);
            if (shared % 2) {
                execv(arguments[0], worker_arguments);
            }
            _exit(0);
        }
        CHECK(shared == i && wait_status(child) == 0 && signal(SIGUSR1, SIG_DFL) == SIG_DFL);
    }
    expect_spins(4, 1000);
}

CASE(a_vfork_child_is_killed) {
    int child = vfork();
    if (child == 0) {
        spin(1000);
        kill(getpid(), SIGKILL);
    }
    CHECK_EQUAL(wait_status(child), SIGKILL);
    expect_spins(1, 1000);
    CHECK_EQUAL(in_child(exec_worker), 0);
}
/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */

CASE(clone_with_no_new_stack) {
    CHECK_EQUAL(wait_status(clone_sharing_stack(&shared)), W_EXITCODE(9, 0));
    CHECK_EQUAL(shared, 1);
    expect("clone_sharing_stack", "instructions", 8 + 6);
}

static int run_on_new_stack(void *unused) {
    (void)unused;
    spin(1000);
    shared++;
    return 3;
}

CASE(clone_a_process_onto_a_new_stack) {
    static const int flags[] = {SIGCHLD, 0, CLONE_FILES | SIGCHLD, CLONE_VFORK | SIGCHLD, CLONE_VM | SIGCHLD};
    for (size_t i = 0; i < LENGTH(flags); i++) {
        CHECK_EQUAL(wait_status(clone(run_on_new_stack, map_pages(4, RW) + 4 * PAGE, flags[i], NULL)), 3 << 8);
        CHECK_EQUAL(shared, (flags[i] & CLONE_VM) != 0);
    }
    expect_spins(LENGTH(flags), 1000);
}

static void spawn_worker(void) {
    int child = 0;
    CHECK_EQUAL(posix_spawn(&child, arguments[0], NULL, NULL, worker_arguments, environ), 0);
    CHECK_EQUAL(wait_status(child), 0);
}

CASE(posix_spawn_reports_exec_errors) {
    int child = 0;
    CHECK_EQUAL(posix_spawn(&child, "/no/such/program", NULL, NULL, worker_arguments, environ), ENOENT);
    CHECK_EQUAL(posix_spawn(&child, "/etc/passwd", NULL, NULL, worker_arguments, environ), EACCES);
    spawn_worker();
}

static void run_short_children(int count) {
    for (int i = 0; i < count; i++) {
        if (i % 10) {
            CHECK_EQUAL(in_child(work_a_little), 0);
        } else {
            spawn_worker();
        }
    }
}

/* Under tally the parent is the collector. */
STRESS_CASE(a_thousand_short_children_in_flat_memory) {
    run_short_children(200 / SLOWNESS);
    long own = resident_kib(getpid());
    long parents = resident_kib(getppid());
    run_short_children(800 / SLOWNESS);
    CHECK(resident_kib(getpid()) - own < 2000);
    CHECK(resident_kib(getppid()) - parents < 8000);
}

static void fork_in_handler(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    shared = fork();
}

CASE(a_child_returns_from_its_parents_handler) {
    handle(SIGUSR1, fork_in_handler, 0);
    raise(SIGUSR1);
    work(1000);
    CHECK(shared == 0 || wait_status(shared) == 0);
}

/* ---- Exec ---- */

static void write_script(const char *path, const char *first_line) {
    unlink(path);
    write_file(path, first_line, strlen(first_line), 0755);
}

static int copy_of_self(int file) {
    CHECK(sendfile(file, open(arguments[0], O_RDONLY | O_CLOEXEC), NULL, INT_MAX) > 0);
    return file;
}

static int exec_error(const char *path) {
    CHECK_EQUAL(execv(path, worker_arguments), -1);
    return errno;
}

CASE(a_failed_exec_returns_the_kernels_error) {
    static const struct {
        const char *text;
        int error;
    } scripts[] = {
        {"", ENOEXEC},   {"echo\n", ENOEXEC},    {"#!\n", ENOEXEC},           {"\177ELF\2\1\1", ENOEXEC},
        {"#!/", EACCES}, {"#!/no/such", ENOENT}, {"#!/etc/passwd\n", EACCES}, {"#!./script\n", ELOOP},
    };
    for (size_t i = 0; i < LENGTH(scripts); i++) {
        write_script("script", scripts[i].text);
        CHECK_EQUAL(100 * i + exec_error("./script"), 100 * i + scripts[i].error);
    }
    CHECK_EQUAL(exec_error("/no/such"), ENOENT);
    CHECK_EQUAL(exec_error(""), ENOENT);
    CHECK_EQUAL(exec_error("/"), EACCES);
    CHECK_EQUAL(exec_error("/dev/null"), EACCES);
    CHECK_EQUAL(exec_error("/etc/passwd/x"), ENOTDIR);
    CHECK_EQUAL(exec_error((char *)8), EFAULT);
    CHECK_EQUAL(raw_call(SYS_execve, (long)arguments[0], 8, 0, 0, 0), -EFAULT);
    CHECK_EQUAL(raw_call(SYS_execve, (long)arguments[0], (long)worker_arguments, 8, 0, 0), -EFAULT);
    char *huge[] = {memset(map_pages(65, RW), 'x', 64 * PAGE), NULL};
    CHECK_FAILS(execv(arguments[0], huge), E2BIG);
    CHECK_FAILS(execve(arguments[0], worker_arguments, huge), E2BIG);
    expect("raw_call", "instructions", 2 * 9);
    exec_worker();
}

CASE(exec_of_a_program_whose_loader_is_missing) {
    int file = copy_of_self(open("program", O_RDWR | O_CREAT | O_TRUNC, 0755));
    char start[PAGE];
    CHECK(pread(file, start, PAGE, 0) == PAGE);
    char *loader = memmem(start, PAGE, "/ld-linux", 9);
    CHECK(loader && pwrite(file, "/no", 3, loader - start) == 3 && close(file) == 0);
    CHECK_EQUAL(exec_error("./program"), ENOENT);
}

/* The test compares what this prints with the bare run. */
CASE(describe) {
    char text[PAGE];
    for (char **word = arguments; *word; word++) {
        printf("argument %s\n", *word);
    }
    for (char **word = environ; arguments[2] && *word; word++) {
        printf("variable %s\n", *word);
    }
    fwrite(text, 1, read_file("/proc/self/cmdline", text, sizeof text), stdout);
    fwrite(text, 1, read_file("/proc/self/comm", text, sizeof text), stdout);
    printf("%s %s\n", (char *)getauxval(AT_EXECFN), (char *)getauxval(AT_PLATFORM));
    printf("%.*s\n", (int)readlink("/proc/self/exe", text, sizeof text), text);
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        printf("descriptor %s\n", entry->d_name);
    }
    work(100);
}

static char *strange_environment[] = {"A=1", "A=2", "no equals sign", "", "B=\xff\n", "TALLY_COUNTS_FD=1", NULL};
static char *describe_arguments[] = {"another name", "describe", "", "two words", NULL};

CASE(exec_passes_exactly_what_it_is_given) {
    CHECK(dup2(STDIN_FILENO, 7) == 7 && open("/dev/null", O_RDONLY | O_CLOEXEC) == 3);
    CHECK(execve(arguments[0], describe_arguments, strange_environment) == 0);
}

CASE(exec_with_no_environment) {
    CHECK(syscall(SYS_execve, arguments[0], describe_arguments, NULL) == 0);
}

CASE(exec_with_a_megabyte_of_arguments) {
    static char *many[20003];
    if (arguments[2]) {
        CHECK(arguments[LENGTH(many) - 2] && !arguments[LENGTH(many) - 1]);
        return;
    }
    for (size_t i = 0; i < LENGTH(many) - 1; i++) {
        many[i] = i < 2 ? arguments[i] : "forty-nine characters and a NUL make fifty bytes.";
    }
    CHECK(execv(arguments[0], many) == 0);
}

CASE(exec_of_nested_scripts) {
    unlink("link");
    CHECK(symlink(arguments[0], "link") == 0);
    write_script("inner", "#!  ./link \t describe  \nignored");
    write_script("outer", "#!./inner one argument");
    CHECK(execve("./outer", describe_arguments, strange_environment) == 0);
}

CASE(execveat_in_a_folder) {
    CHECK(syscall(SYS_execveat, open("/", O_PATH), arguments[0] + 1, describe_arguments, NULL, 0) == 0);
}

CASE(exec_of_a_descriptor) {
    CHECK(fexecve(open(arguments[0], O_PATH | O_CLOEXEC), describe_arguments, strange_environment) == 0);
}

CASE(exec_of_a_descriptor_by_its_path) {
    CHECK(dup2(open(arguments[0], O_PATH | O_CLOEXEC), 7) == 7);
    CHECK(execve("/dev/fd/7", describe_arguments, strange_environment) == 0);
}

CASE(exec_of_a_memfd) {
    CHECK(fexecve(copy_of_self(memfd_create("copy", MFD_CLOEXEC)), describe_arguments, strange_environment) == 0);
}

CASE(exec_of_proc_self_exe) {
    CHECK(chdir("/") == 0 && execve("/proc/self/exe", describe_arguments, strange_environment) == 0);
}

CASE(exec_through_the_loader) {
    CHECK(execl(LOADER, "loader", arguments[0], "worker", NULL) == 0);
}

/* ---- The process itself ---- */

CASE(proc_self_exe_is_the_program) {
    char by_pid[32], text[PATH_MAX];
    snprintf(by_pid, sizeof by_pid, "/proc/%d/exe", getpid());
    const char *paths[] = {"/proc/self/exe", "/proc/thread-self/exe", by_pid};
    struct stat wanted, found;
    CHECK(stat(arguments[0], &wanted) == 0);
    for (size_t i = 0; i < LENGTH(paths); i++) {
        CHECK_EQUAL(readlink(paths[i], text, sizeof text), strlen(arguments[0]));
        CHECK_EQUAL(readlinkat(AT_FDCWD, paths[i], text, 3), 3);
        CHECK(realpath(paths[i], text) && strcmp(text, arguments[0]) == 0);
        CHECK(fstat(open(paths[i], O_RDONLY), &found) == 0 && found.st_ino == wanted.st_ino);
        CHECK(stat(paths[i], &found) == 0 && found.st_ino == wanted.st_ino);
    }
}

CASE(proc_self_exe_is_found_from_its_folder) {
    char text[PATH_MAX];
    struct stat wanted, found;
    int folder = open("/proc/self", O_PATH | O_CLOEXEC);
    CHECK(stat(arguments[0], &wanted) == 0);
    CHECK_EQUAL(readlinkat(folder, "exe", text, sizeof text), strlen(arguments[0]));
    CHECK(fstat(openat(folder, "exe", O_RDONLY), &found) == 0 && found.st_ino == wanted.st_ino);
    CHECK(fstatat(folder, "exe", &found, 0) == 0 && found.st_ino == wanted.st_ino);
    CHECK(chdir("/proc") == 0 && stat("self/exe", &found) == 0 && found.st_ino == wanted.st_ino);
    CHECK(syscall(SYS_execveat, folder, "exe", worker_arguments, environ, 0) == 0);
}

CASE(another_file_called_exe_is_not_the_program) {
    char text[8];
    write_file("exe", "data", 4, 0644);
    CHECK_EQUAL(read_file("/proc/self/cwd/exe", text, sizeof text), 4);
}

CASE(the_auxiliary_vector_describes_the_program) {
    extern const Elf64_Ehdr __ehdr_start;
    extern const char _start[];
    CHECK_EQUAL(getauxval(AT_PHDR), (char *)&__ehdr_start + __ehdr_start.e_phoff);
    CHECK_EQUAL(getauxval(AT_PHNUM), __ehdr_start.e_phnum);
    CHECK_EQUAL(getauxval(AT_ENTRY), _start);
    CHECK(memcmp((void *)getauxval(AT_BASE), ELFMAG, SELFMAG) == 0 && getauxval(AT_RANDOM) && !getauxval(AT_SECURE));
    printf("%lx %lx %lx\n", getauxval(AT_HWCAP2), getauxval(AT_PAGESZ), getauxval(AT_MINSIGSTKSZ));
}

static void *check_stack_bounds(void *unused) {
    pthread_attr_t attributes;
    void *start = NULL;
    size_t size = 0;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    CHECK(pthread_attr_getstack(&attributes, &start, &size) == 0 && size >= 1 << 20);
    CHECK((size_t)((char *)&size - (char *)start) < size);
    return unused;
}

CASE(threads_find_their_stacks) {
    check_stack_bounds(NULL);
    join(start_thread(check_stack_bounds, NULL));
}

CASE(the_heap_grows_and_shrinks) {
    enum { SIZE = 1 << 30 };
    char *start = sbrk(0);
    CHECK(sbrk(SIZE) == start && start[SIZE - 1] == 0);
    start[SIZE - 1] = 1;
    CHECK(brk(start) == 0 && sbrk(SIZE) == start && start[SIZE - 1] == 0);
    CHECK_EQUAL(raw_call(SYS_brk, 1, 0, 0, 0, 0), start + SIZE);
}

static void *check_one_more_thread(void *unused) {
    struct stat tasks;
    CHECK(stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 2 + 2);
    return unused;
}

CASE(there_are_no_other_threads_or_descriptors) {
    join(start_thread(check_one_more_thread, NULL));
    CHECK_EQUAL(in_child(exec_worker), 0);
    spawn_worker();
    for (int descriptor = 3; descriptor < 1024; descriptor++) {
        CHECK_FAILS(fcntl(descriptor, F_GETFD), EBADF);
    }
}

static void run_all_kinds_of_children(void) {
    CHECK_EQUAL(in_child(work_a_little), 0);
    CHECK_EQUAL(in_child(exec_worker), 0);
    spawn_worker();
}

CASE(closing_descriptors_and_leaving_the_folder) {
    CHECK(close_range(3, ~0U, 0) == 0 && close(STDIN_FILENO) == 0 && chdir("/") == 0);
    run_all_kinds_of_children();
    CHECK_EQUAL(open("/dev/null", O_RDONLY), STDIN_FILENO);
}

CASE(no_descriptor_is_free) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 1024}) == 0);
    while (open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0) {
    }
    flood_cache();
    run_all_kinds_of_children();
}

CASE(a_limit_on_file_size) {
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, RLIM_INFINITY}) == 0);
    run_all_kinds_of_children();
}

static void *work_in_thread(void *unused) {
    work(100);
    return unused;
}

static void live_within(int resource) {
    enum { LIMIT = 200 << 20 };
    struct rlimit limit = {LIMIT, LIMIT};
    CHECK(setrlimit(resource, &limit) == 0 && getrlimit(resource, &limit) == 0);
    CHECK(limit.rlim_cur == LIMIT && limit.rlim_max == LIMIT);
    CHECK_FAILS(setrlimit(resource, &(struct rlimit){LIMIT + 1, LIMIT}), EINVAL);
    CHECK(mmap(NULL, 2L * LIMIT, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    map_pages(LIMIT / 2 / PAGE, RW);
    join(start_thread(work_in_thread, NULL));
    run_all_kinds_of_children();
    CHECK_EQUAL(exec_error("/no/such/program"), ENOENT);
    flood_cache();
    CHECK(execl("/bin/sh", "sh", "-c", "ulimit -Sv; ulimit -Hv; ulimit -Sd; ulimit -Hd", NULL) == 0);
}

CASE(a_limit_on_address_space) {
    live_within(RLIMIT_AS);
}

CASE(a_limit_on_data) {
    live_within(RLIMIT_DATA);
}

static bool is_resident(void *page) {
    unsigned char state = 0;
    return mincore(page, PAGE, &state) == 0 && (state & 1);
}

CASE(all_memory_is_locked) {
    uint8_t *before = map_pages(1, RW);
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur < 8 << 20) {
        skip("`ulimit -l` is below 8 MiB");
    }
    CHECK_EQUAL(mlockall(MCL_CURRENT | MCL_FUTURE), 0);
    CHECK(is_resident(before) && is_resident(map_pages(1, RW)));
    CHECK(resident_kib(getpid()) < 64 << 10);
    run_all_kinds_of_children();
    CHECK(munlockall() == 0 && !is_resident(map_pages(1, RW)));
}

CASE(a_hole_stays_free_for_the_program) {
    enum { PAGES = 1 << 18 };
    uint8_t *hole = map_pages(PAGES, PROT_NONE);
    CHECK(munmap(hole, (size_t)PAGES * PAGE) == 0);
    spawn_worker();
    CHECK(mmap(hole, (size_t)PAGES * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) ==
          hole);
}

static void *exec_when_alone(void *main_thread) {
    join((pthread_t)main_thread);
    while (access("/proc/self/exe", F_OK) == 0) {
        sched_yield();
    }
    exec_worker();
    return NULL;
}

CASE(exec_after_the_main_thread_has_ended) {
    if (arguments[2] == NULL) {
        CHECK(execl(arguments[0], arguments[0], arguments[1], "again", NULL) == 0);
    }
    start_thread(exec_when_alone, (void *)pthread_self());
    pthread_exit(NULL);
}

static volatile int mapper;

static void *map_forever(void *unused) {
    for (mapper = gettid(); mapper != 0;) {
        munmap(map_pages(1, RW), PAGE);
    }
    return unused;
}

static int stop_the_mapper(void *unused) {
    (void)unused;
    for (int i = 0; i < 20; i++) {
        if (ptrace(PTRACE_ATTACH, mapper, 0, 0) != 0) {
            return 1;
        }
        CHECK_EQUAL(waitpid(mapper, NULL, __WALL), mapper);
        munmap(map_pages(1, RW), PAGE);
        CHECK_EQUAL(ptrace(PTRACE_DETACH, mapper, 0, 0), 0);
        usleep(200);
    }
    return 0;
}

/* As LeakSanitizer does. */
STRESS_CASE(a_child_in_the_same_memory_stops_a_thread) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_t thread = start_thread(map_forever, NULL);
    while (mapper == 0) {
        sched_yield();
    }
    int status = wait_status(clone(stop_the_mapper, map_pages(16, RW) + 16L * PAGE, CLONE_VM | SIGCHLD, NULL));
    if (status == W_EXITCODE(1, 0)) {
        skip("ptrace is denied");
    }
    CHECK_EQUAL(status, 0);
    mapper = 0;
    join(thread);
}

CASE(a_changed_root) {
    if (chroot(".") != 0) {
        skip("only root can change its root");
    }
    flood_cache();
    CHECK_EQUAL(in_child(work_a_little), 0);
    CHECK_EQUAL(exec_error("/bin/sh"), ENOENT);
}

static int change_root(void *unused) {
    (void)unused;
    return chroot(".") != 0;
}

/* Go starts such children in its own memory. */
CASE(a_childs_changed_root_is_its_own) {
    if (wait_status(clone(change_root, map_pages(4, RW) + 4 * PAGE, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL)) != 0) {
        skip("only root can change its root");
    }
    spawn_worker();
}

CASE(a_changed_user) {
    if (setgid(65534) != 0 || setuid(65534) != 0) {
        skip("only root can change its user");
    }
    CHECK_EQUAL(in_child(work_a_little), 0);
    CHECK(execl("/bin/sh", "sh", "-c", "id -u", NULL) == 0);
}

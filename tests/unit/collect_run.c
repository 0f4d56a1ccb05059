/* The collector's side of a run. This program stands in for the engine too, and plays the scene that argv[1] names. */
#include "collect/exact.h"
#include "synthetic_counts.h"

#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cmocka.h>

/* ---- The stand-in engine ---- */

int __jit_debug_descriptor = 1;

__attribute__((noinline)) void __jit_debug_register_code(void) {
    __jit_debug_descriptor++;
}

extern const char __executable_start[];

static int send_request(const struct counts_settings *settings, struct counts_request *request, int fd) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(settings->socket);
    memcpy(address.sun_path + 1, settings->socket, length);
    memcpy(request->token, settings->token, sizeof request->token);
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof fd)];
    } control = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){request, sizeof *request},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = fd >= 0 ? sizeof control : 0};
    int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (connect(connection, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) != 0 ||
        sendmsg(connection, &message, 0) < 0) {
        abort();
    }
    return connection;
}

/* While a file is mapped, it is not final. */
static void begin(struct synthetic *file) {
    void *header = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);
    if (header == MAP_FAILED || madvise(header, 4096, MADV_DONTFORK) != 0) {
        abort();
    }
    synthetic_finish(file, COUNTS_RUNNING);
}

/* Returns once the child, which runs 100 instructions, has handed over its file. */
static pid_t start_child(const struct counts_settings *settings, enum counts_state end, useconds_t lifetime) {
    int ready[2];
    pid_t pid = pipe(ready) == 0 ? fork() : -1;
    if (pid == 0) {
        struct synthetic file = synthetic_new(getpid(), "child");
        synthetic_run(&file, 0, 0x1000, ".", 100);
        begin(&file);
        send_request(settings, &(struct counts_request){.kind = REQUEST_ADOPT}, file.fd);
        close(ready[1]);
        usleep(lifetime);
        synthetic_finish(&file, end);
        _exit(0);
    }
    close(ready[1]);
    char nothing = 0;
    if (read(ready[0], &nothing, 1) != 0) {
        abort();
    }
    close(ready[0]);
    return pid;
}

static int play_children(struct synthetic *file) {
    for (int i = 0; i < 200; i++) {
        waitpid(start_child(&file->header.settings, COUNTS_EXITED, 0), NULL, 0);
    }
    return 3;
}

static int play_straggler(struct synthetic *file) {
    return start_child(&file->header.settings, COUNTS_EXITED, 20000) < 0;
}

static int play_daemon(struct synthetic *file) {
    return start_child(&file->header.settings, COUNTS_EXITED, 30000000) < 0;
}

static int play_killed_child(struct synthetic *file) {
    return start_child(&file->header.settings, COUNTS_RUNNING, 0) < 0;
}

static int play_killed_helper(struct synthetic *file) {
    synthetic_run(file, 0, 0x2000, ".", 1000000);
    return play_killed_child(file);
}

static int play_wrong_token(struct synthetic *file) {
    struct counts_settings settings = file->header.settings;
    settings.token[15] ^= 1;
    return start_child(&settings, COUNTS_EXITED, 0) < 0;
}

static int play_killed(struct synthetic *file) {
    (void)file;
    return raise(SIGKILL);
}

static int play_failure(struct synthetic *file) {
    strcpy(file->header.failure, "it is for another processor");
    file->header.failure_status = 126;
    synthetic_finish(file, COUNTS_FAILED);
    _exit(126);
}

static int play_truncation(struct synthetic *file) {
    _exit(ftruncate(file->fd, 0));
}

static int play_hooks(struct synthetic *file) {
    struct counts_request request = {.kind = REQUEST_HOOKS,
                                     .wanted = 1 << HOOK_JIT_REGISTER | 1 << HOOK_JIT_DESCRIPTOR};
    struct stat status;
    if (realpath("/proc/self/exe", request.path) == NULL || stat(request.path, &status) != 0) {
        abort();
    }
    request.mapping = (struct counts_mapping){(uintptr_t)__executable_start,
                                              status.st_dev,
                                              status.st_ino,
                                              status.st_size,
                                              status.st_mtim.tv_sec * UINT64_C(1000000000) + status.st_mtim.tv_nsec,
                                              synthetic_text(file, request.path),
                                              MAPPING_FILE,
                                              0};
    uint32_t mapping = synthetic_rows(file, TABLE_MAPPINGS, &request.mapping, sizeof request.mapping, 1);
    synthetic_run(file, mapping, (uintptr_t)__jit_debug_register_code, "..", 21);
    struct counts_hook hooks[COUNTS_HOOKS_PER_MESSAGE];
    int connection = send_request(&file->header.settings, &request, -1);
    bool right = read(connection, hooks, sizeof hooks) == 2 * sizeof *hooks &&
                 hooks[0].address == (uintptr_t)__jit_debug_register_code && hooks[0].kind == HOOK_JIT_REGISTER &&
                 hooks[1].address == (uintptr_t)&__jit_debug_descriptor && read(connection, hooks, sizeof hooks) == 0;
    return !right;
}

static int play(const char *name, int fd) {
#define SCENE(name) \
    { #name, play_##name }
    static const struct {
        const char *name;
        int (*play)(struct synthetic *file);
    } scenes[] = {SCENE(children),    SCENE(straggler), SCENE(daemon),  SCENE(killed_child), SCENE(killed_helper),
                  SCENE(wrong_token), SCENE(killed),    SCENE(failure), SCENE(truncation),   SCENE(hooks)};
    for (size_t i = 0; i < COUNT_OF(scenes); i++) {
        if (strcmp(scenes[i].name, name) == 0) {
            struct synthetic file = synthetic_adopt(fd, getpid(), name);
            synthetic_run(&file, 0, 0x1000, ".", 7);
            begin(&file);
            int status = scenes[i].play(&file);
            synthetic_finish(&file, COUNTS_EXITED);
            return status;
        }
    }
    return 1;
}

/* ---- The tests ---- */

static struct error error;
static struct profile *profile;

static void run_scene(char *name) {
    char self[PATH_MAX];
    assert_non_null(realpath("/proc/self/exe", self));
    profile = exact_collect((char *[]){"true", name, NULL}, &(struct exact_options){.engine = self}, &error);
}

static void expect(uint64_t instructions, bool complete, const char *warning) {
    assert_non_null(profile);
    assert_int_equal(profile->events[EVENT_INSTRUCTIONS].total, instructions);
    assert_int_equal(profile->complete, complete);
    assert_int_equal(arrlen(profile->remarks[REMARK_WARNING]), warning != NULL);
    assert_true(warning == NULL || strstr(profile->remarks[REMARK_WARNING][0], warning) != NULL);
}

static int tear_down(void **state) {
    (void)state;
    profile_free(profile);
    return 0;
}

static void children_are_adopted(void **state) {
    (void)state;
    run_scene("children");
    expect(7 + 200 * 100, true, NULL);
    assert_int_equal(arrlen(profile->processes), 201);
    assert_int_equal(profile->exit_code, 3);
}

static void a_child_that_ends_soon_after_is_waited_for(void **state) {
    (void)state;
    run_scene("straggler");
    expect(107, true, NULL);
}

static void a_daemon_is_counted_so_far_and_named(void **state) {
    (void)state;
    run_scene("daemon");
    assert_int_equal(kill((pid_t)arrlast(profile->processes).pid, SIGKILL), 0);
    expect(107, false, "(child) outlived");
}

static void a_killed_child_is_a_warning(void **state) {
    (void)state;
    run_scene("killed_child");
    expect(107, true, "a signal killed");
}

static void a_killed_child_that_hardly_ran_is_a_note(void **state) {
    (void)state;
    run_scene("killed_helper");
    expect(1000107, true, NULL);
    assert_non_null(strstr(profile->remarks[REMARK_NOTE][0], "a signal killed"));
}

static void a_file_without_the_token_is_ignored(void **state) {
    (void)state;
    run_scene("wrong_token");
    expect(7, true, NULL);
}

static void a_killed_program_is_incomplete(void **state) {
    (void)state;
    run_scene("killed");
    expect(7, false, "signal 9");
    assert_int_equal(profile->exit_signal, SIGKILL);
}

static void a_failure_of_the_engine_is_the_error(void **state) {
    (void)state;
    run_scene("failure");
    assert_null(profile);
    assert_string_equal(error.message, "it is for another processor");
    assert_int_equal(error.status, 126);
}

static void an_engine_that_never_starts_is_an_error(void **state) {
    (void)state;
    run_scene("no such scene");
    assert_null(profile);
    assert_non_null(strstr(error.message, "before it could start"));
}

static void losing_all_counts_is_an_error(void **state) {
    (void)state;
    run_scene("truncation");
    assert_null(profile);
    assert_non_null(strstr(error.message, "damaged"));
}

static void hooks_and_functions_are_found_in_the_process(void **state) {
    (void)state;
    run_scene("hooks");
    expect(7 + 42, true, NULL);
    assert_int_equal(profile->exit_code, 0);
    assert_string_equal(profile->functions[1].name, "__jit_debug_register_code");
    assert_int_equal(profile->images[profile->functions[1].image].kind, IMAGE_EXECUTABLE);
}

int main(int count, char **arguments) {
    const char *fd = getenv(COUNTS_FD_VARIABLE);
    if (fd != NULL && count == 2) {
        return play(arguments[1], (int)strtol(fd, NULL, 10));
    }
#define TEST(name) cmocka_unit_test_teardown(name, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(children_are_adopted),
        TEST(a_child_that_ends_soon_after_is_waited_for),
        TEST(a_daemon_is_counted_so_far_and_named),
        TEST(a_killed_child_is_a_warning),
        TEST(a_killed_child_that_hardly_ran_is_a_note),
        TEST(a_file_without_the_token_is_ignored),
        TEST(a_killed_program_is_incomplete),
        TEST(a_failure_of_the_engine_is_the_error),
        TEST(an_engine_that_never_starts_is_an_error),
        TEST(losing_all_counts_is_an_error),
        TEST(hooks_and_functions_are_found_in_the_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

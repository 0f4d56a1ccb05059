/* Programs that leave their root, their network or their own file behind, as build sandboxes do. */
#include "cases.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        count += entry->d_name[0] != '.';
    }
    closedir(folder);
    return count - 1;
}

static void work_a_little(void) {
    work(1000);
}

/* The argument says how many more execs there are to make. */
CASE(after_exec) {
    if (arguments[2] != NULL) {
        CHECK_EQUAL(in_child(work_a_little), 0);
        CHECK_EQUAL(dup(0), 3);
        close(3);
    }
    if (arguments[2] != NULL && arguments[2][0] != '\0') {
        execl(arguments[0], arguments[0], "after_exec", arguments[2] + 1, NULL);
        CHECK(false);
    }
}

static int close_all_and_execute(void *unused) {
    (void)unused;
    CHECK_EQUAL(in_child(work_a_little), 0);
    for (int fd = 3; fd < 2000; fd++) {
        CHECK(fd % 2 ? dup2(0, fd) < 0 || close(fd) == 0 : close(fd) < 0);
    }
    CHECK(syscall(SYS_close_range, 3, ~0U, 0) == 0 || errno == ENOSYS);
    CHECK_EQUAL(open_descriptors(), 3);
    execl(arguments[0], arguments[0], "after_exec", "..", NULL);
    return 1;
}

static void enter_namespaces(int kinds) {
    if (unshare(CLONE_NEWUSER | kinds) != 0) {
        skip("namespaces are denied");
    }
}

CASE(another_network) {
    enter_namespaces(CLONE_NEWNET);
    exit(close_all_and_execute(NULL));
}

static int execute(void *unused) {
    (void)unused;
    return execl(arguments[0], arguments[0], "after_exec", ".", NULL);
}

CASE(children_in_other_networks) {
    enter_namespaces(0);
    uint8_t *stack = map_pages(32, RW) + 32 * PAGE;
    CHECK_EQUAL(wait_status(clone(close_all_and_execute, stack, CLONE_NEWNET | CLONE_NEWPID | SIGCHLD, NULL)), 0);
    CHECK_EQUAL(wait_status(clone(execute, stack, CLONE_NEWNET | CLONE_VM | CLONE_VFORK | SIGCHLD, NULL)), 0);
    CHECK_EQUAL(in_child(work_a_little), 0);
}

static void copy_program(int to) {
    CHECK(sendfile(to, open("/proc/self/exe", O_RDONLY | O_CLOEXEC), NULL, 1 << 30) > 0);
}

static void copy_program_to(const char *path) {
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT, 0755);
    copy_program(fd);
    close(fd);
}

/* It needs a static build. */
CASE(an_empty_root) {
    copy_program_to("copy");
    enter_namespaces(CLONE_NEWNET);
    CHECK(chroot(".") == 0);
    execl("/copy", "/copy", "after_exec", "..", NULL);
    CHECK(false);
}

CASE(landlock_forbids_other_programs) {
    enum { CREATE = 444, ADD_RULE, RESTRICT, EXECUTE = 1, BENEATH = 1 };
    int rules = syscall(CREATE, &(uint64_t){EXECUTE}, sizeof(uint64_t), 0);
    if (rules < 0) {
        skip("this kernel has no Landlock");
    }
    uint64_t rule[] = {EXECUTE, open(arguments[0], O_PATH | O_CLOEXEC)};
    CHECK(syscall(ADD_RULE, rules, BENEATH, rule, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(RESTRICT, rules, 0) == 0);
    CHECK_FAILS(execl("/bin/sh", "sh", NULL), EACCES);
    CHECK(execute(NULL) == 0);
}

static void check_own_file(const char *ending) {
    char text[PAGE] = {0};
    CHECK(readlink("/proc/self/exe", text, sizeof text) > 0);
    CHECK(strcmp(text + strlen(text) - strlen(ending), ending) == 0);
    struct stat by_path, by_descriptor;
    CHECK_EQUAL(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), 3);
    CHECK(stat("/proc/self/exe", &by_path) == 0 && fstat(3, &by_descriptor) == 0 && close(3) == 0);
    CHECK(by_path.st_ino == by_descriptor.st_ino && open_descriptors() == 3);
}

CASE(as_a_copy) {
    if (arguments[2] == NULL) {
        return;
    }
    if (strcmp(arguments[2], "named") == 0) {
        CHECK(rename("copy", "moved") == 0);
        write_file("copy", "other", 5, 0700);
        check_own_file("/moved");
        CHECK(unlink("moved") == 0);
    }
    check_own_file(" (deleted)");
    execl("/proc/self/exe", "/proc/self/exe", "after_exec", ".", NULL);
    CHECK(false);
}

CASE(a_program_that_loses_its_name) {
    copy_program_to("copy");
    CHECK(execl("./copy", "copy", "as_a_copy", "named", NULL) == 0);
}

CASE(a_program_in_memory) {
    int fd = memfd_create("program", MFD_CLOEXEC);
    copy_program(fd);
    CHECK(fexecve(fd, (char *[]){"copy", "as_a_copy", "nameless", NULL}, environ) == 0);
}

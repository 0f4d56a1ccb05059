/* The rarer calls that change memory, and those that wait for another thread while they do. */
#include "cases.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MSEAL = 462, DONTNEED_LOCKED = 24, POPULATE_WRITE = 23, GUARD_INSTALL = 102 };

static uint8_t *code;

/* The code is far from the address that a call is given, which the engine looks at in any case. */
enum { PAGES = 4, SIZE = PAGES * PAGE, FAR = 2 * PAGE };

/* Each SIZE bytes have an adder, with steps from 1. */
static int fill(int file) {
    static uint8_t bytes[2 * SIZE];
    write_adder(bytes + FAR, 1);
    write_adder(bytes + SIZE + FAR, 2);
    CHECK_EQUAL(pwrite(file, bytes, sizeof bytes, 0), sizeof bytes);
    return file;
}

static void map_hot_code(void) {
    code = map_pages(PAGES, RWX);
    write_adder(code + FAR, 1);
    heat_adder(code + FAR, 1);
}

CASE(sealed_code_can_still_be_written) {
    map_hot_code();
    if (syscall(MSEAL, code, SIZE, 0) != 0) {
        skip("this kernel has no mseal");
    }
    for (int step = 2; step < 5; step++) {
        write_adder(code + FAR, step);
        heat_adder(code + FAR, step);
    }
}

CASE(hot_code_can_be_populated_for_writing) {
    map_hot_code();
    if (madvise(map_pages(1, RW), PAGE, POPULATE_WRITE) != 0) {
        skip("this kernel has no MADV_POPULATE_WRITE");
    }
    CHECK(madvise(code, SIZE, POPULATE_WRITE) == 0);
}

CASE(pages_of_a_file_are_rearranged) {
    code = mmap(NULL, SIZE, RX, MAP_SHARED, fill(memfd_create("code", 0)), 0);
    heat_adder(code + FAR, 1);
    CHECK(remap_file_pages(code, SIZE, 0, PAGES, 0) == 0);
    heat_adder(code + FAR, 2);
}

CASE(a_memfd_is_emptied_and_grows_again) {
    int file = fill(memfd_create("code", 0));
    code = mmap(NULL, SIZE, RX, MAP_SHARED, file, 0);
    heat_adder(code + FAR, 1);
    CHECK(ftruncate(file, 0) == 0 && ftruncate(file, SIZE) == 0);
    CHECK_EQUAL(catch_fault(code + FAR, 1).signal, SIGNAL_OF_ZEROS);
}

static void patch_private_copy(void) {
    code = mmap(NULL, SIZE, RW, MAP_PRIVATE, fill(open("code", O_RDWR | O_CREAT, 0600)), 0);
    write_adder(code + FAR, 3);
    CHECK(mprotect(code, SIZE, RX) == 0);
    for (int i = 0; i < HOT; i++) {
        CHECK_EQUAL(call_code(code + FAR, 1), 3);
    }
}

CASE(locked_pages_are_discarded) {
    patch_private_copy();
    if (madvise(code, SIZE, DONTNEED_LOCKED) != 0) {
        skip("this kernel has no MADV_DONTNEED_LOCKED");
    }
    CHECK_EQUAL(call_code(code + FAR, 1), 1);
}

CASE(pages_are_discarded_through_a_pidfd) {
    patch_private_copy();
    int self = syscall(SYS_pidfd_open, getpid(), 0);
    if (syscall(SYS_process_madvise, self, &(struct iovec){code, SIZE}, 1, MADV_DONTNEED, 0) != SIZE) {
        skip("this kernel's process_madvise cannot discard");
    }
    CHECK_EQUAL(call_code(code + FAR, 1), 1);
}

static void map_steady_code(void) {
    map_hot_code();
    CHECK(mprotect(code, SIZE, RX) == 0);
    heat_adder(code + FAR, 1);
}

CASE(code_becomes_a_guard_region) {
    map_steady_code();
    if (madvise(code, SIZE, GUARD_INSTALL) != 0) {
        skip("this kernel has no guard regions");
    }
    struct fault fault = catch_fault(code + FAR, 1);
    CHECK(fault.signal == SIGSEGV && fault.code == SEGV_MAPERR && fault.address == code + FAR);
}

static void find_code_gone(void) {
    struct fault fault = catch_fault(code + FAR, 1);
    CHECK(fault.signal == SIGSEGV || fault.signal == SIGNAL_OF_ZEROS);
    CHECK_EQUAL(fault.registers[REG_PC], code + FAR);
}

CASE(code_is_kept_from_a_child) {
    for (int i = 0; i < 2; i++) {
        map_steady_code();
        CHECK(madvise(code, SIZE, i ? MADV_DONTFORK : MADV_WIPEONFORK) == 0);
        heat_adder(code + FAR, 1);
        CHECK_EQUAL(in_child(find_code_gone), 0);
        heat_adder(code + FAR, 1);
    }
}

CASE(a_segment_replaces_hot_code) {
    map_hot_code();
    int id = shmget(IPC_PRIVATE, SIZE, 0700);
    CHECK(shmat(id, code, SHM_REMAP | SHM_EXEC) == code && shmctl(id, IPC_RMID, NULL) == 0);
    for (int step = 2; step < 4; step++) {
        write_adder(code + FAR, step);
        heat_adder(code + FAR, step);
    }
}

CASE(what_can_be_read_can_be_executed) {
    CHECK(personality(READ_IMPLIES_EXEC) >= 0);
    code = map_pages(1, RW);
    for (int step = 1; step < 3; step++) {
        write_adder(code, step);
        heat_adder(code, step);
    }
}

/* ---- userfaultfd ---- */

static int faults;
static _Atomic int events;

/* It runs new code and maps memory, both of which need the engine. */
static void *serve(void *unused) {
    for (struct uffd_msg message; read(faults, &message, sizeof message) == sizeof message; events++) {
        uint8_t *own = map_pages(PAGES, RW);
        write_adder(own, 7);
        CHECK(mprotect(own, SIZE, RX) == 0);
        usleep(1000);
        check_adder(own, 7, 1);
    }
    return unused;
}

static void *serve_later(void *unused) {
    usleep(5000);
    check_adder(code, 5, 1);
    return serve(unused);
}

static uint8_t *map_watched(void) {
    uint8_t *pages = map_pages(PAGES, RW);
    CHECK(ioctl(faults, UFFDIO_REGISTER,
                &(struct uffdio_register){{(uintptr_t)pages, SIZE}, UFFDIO_REGISTER_MODE_MISSING}) == 0);
    return pages;
}

STRESS_CASE(changes_wait_for_a_userfaultfd_of_the_same_process) {
    enum { USER_MODE_ONLY = 1 };
    faults = syscall(SYS_userfaultfd, USER_MODE_ONLY);
    struct uffdio_api api = {UFFD_API, UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_UNMAP};
    if (ioctl(faults, UFFDIO_API, &api) != 0) {
        skip("userfaultfd is denied");
    }
    code = map_pages(1, RWX);
    write_adder(code, 5);
    start_thread(serve_later, NULL);
    for (int i = 0; i < 5; i++) {
        CHECK(madvise(map_watched(), SIZE, MADV_DONTNEED) == 0);
        CHECK(munmap(map_watched(), SIZE) == 0);
        CHECK(mmap(map_watched(), SIZE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
        CHECK(mremap(map_watched(), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, map_pages(PAGES, RW)) != MAP_FAILED);
    }
    while (events < 5 * 5) { /* a move also unmaps */
        usleep(1000);
    }
}

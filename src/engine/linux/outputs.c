#include "engine/linux/outputs.h"

#include "engine/core/state.h"
#include "engine/linux/guard.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* Any argument of any call might point at a struct of up to this size. The table has what goes beyond. */
enum { LARGE_STRUCT = 512 };

enum output_kind { NO_OUTPUT, TO_ARRAY, TO_VECTOR, TO_MESSAGE, TO_MESSAGES, TO_FILE, TO_SIZE };

/* The number of elements is the argument after `argument`. */
static const struct output {
    uint8_t kind, argument, element_size;
} outputs[KNOWN_SYSCALLS] = {
    [SYS_read] = {TO_ARRAY, 1, 1},
    [SYS_pread64] = {TO_ARRAY, 1, 1},
    [SYS_recvfrom] = {TO_ARRAY, 1, 1},
    [SYS_getrandom] = {TO_ARRAY, 0, 1},
    [SYS_getdents64] = {TO_ARRAY, 1, 1},
    [SYS_getcwd] = {TO_ARRAY, 0, 1},
    [SYS_readlinkat] = {TO_ARRAY, 2, 1},
    [SYS_getxattr] = {TO_ARRAY, 2, 1},
    [SYS_lgetxattr] = {TO_ARRAY, 2, 1},
    [SYS_fgetxattr] = {TO_ARRAY, 2, 1},
    [SYS_msgrcv] = {TO_ARRAY, 1, 1},
    [SYS_mq_timedreceive] = {TO_ARRAY, 1, 1},
    [OLD_POLL] = {TO_ARRAY, 0, sizeof(struct pollfd)},
    [SYS_ppoll] = {TO_ARRAY, 0, sizeof(struct pollfd)},
    [OLD_EPOLL_WAIT] = {TO_ARRAY, 1, sizeof(struct epoll_event)},
    [SYS_epoll_pwait] = {TO_ARRAY, 1, sizeof(struct epoll_event)},
    [SYSCALL_EPOLL_PWAIT2] = {TO_ARRAY, 1, sizeof(struct epoll_event)},
    [SYS_readv] = {TO_VECTOR, 1, 0},
    [SYS_preadv] = {TO_VECTOR, 1, 0},
    [SYS_preadv2] = {TO_VECTOR, 1, 0},
    [SYS_process_vm_readv] = {TO_VECTOR, 1, 0},
    [SYS_process_vm_writev] = {TO_VECTOR, 3, 0},
    [SYS_recvmsg] = {TO_MESSAGE, 1, 0},
    [SYS_recvmmsg] = {TO_MESSAGES, 1, 0},
    [SYS_write] = {TO_FILE, 0, 0},
    [SYS_pwrite64] = {TO_FILE, 0, 0},
    [SYS_writev] = {TO_FILE, 0, 0},
    [SYS_pwritev] = {TO_FILE, 0, 0},
    [SYS_pwritev2] = {TO_FILE, 0, 0},
    [SYS_sendfile] = {TO_FILE, 0, 0},
    [SYS_fallocate] = {TO_FILE, 0, 0},
    [SYS_ftruncate] = {TO_SIZE, 0, 0},
    [SYS_splice] = {TO_FILE, 2, 0},
    [SYS_copy_file_range] = {TO_FILE, 2, 0},
};

int outputs_descriptor(const struct syscall *call) {
    const struct output *output = &outputs[call->number];
    return output->kind == TO_FILE ? (int)call->arguments[output->argument] : -1;
}

static void forbid_vector(uint64_t vector, uint64_t count) {
    struct iovec part;
    for (uint64_t i = 0; i < count && i < UIO_MAXIOV && guest_read(&part, vector + i * sizeof part, sizeof part); i++) {
        guard_forbid((uintptr_t)part.iov_base, (uintptr_t)part.iov_base + part.iov_len);
    }
}

static void forbid_messages(uint64_t array, uint32_t count) {
    struct msghdr message;
    for (uint32_t i = 0;
         i < count && i < UIO_MAXIOV && guest_read(&message, array + i * sizeof(struct mmsghdr), sizeof message); i++) {
        forbid_vector((uintptr_t)message.msg_iov, message.msg_iovlen);
    }
}

void outputs_make_way(const struct syscall *call) {
    const struct output *output = &outputs[call->number];
    uint64_t place = call->arguments[output->argument];
    uint32_t count = call->arguments[output->argument + 1];
    engine_lock();
    if (output->kind == TO_ARRAY) {
        guard_forbid(place, place + (uint64_t)count * output->element_size);
    } else if (output->kind == TO_VECTOR) {
        forbid_vector(place, count);
    } else if (output->kind == TO_MESSAGE || output->kind == TO_MESSAGES) {
        forbid_messages(place, output->kind == TO_MESSAGE ? 1 : count);
    } else if (output->kind == TO_FILE) {
        guard_forbid_file((int)place);
    } else if (output->kind == TO_SIZE) {
        guard_release_shared(NONE);
    }
    for (int i = 0; i < 6; i++) {
        linux_thread(call->thread)->call[i] = call->arguments[i];
        guard_release_if_any(call->arguments[i], call->arguments[i] + LARGE_STRUCT);
    }
    engine_unlock();
}

void outputs_done(struct thread *thread) {
    for (int i = 0; i < 6; i++) {
        __atomic_store_n(&linux_thread(thread)->call[i], 0, __ATOMIC_RELAXED);
    }
}

bool outputs_may_reach(uint64_t page) {
    for (const struct thread *thread = core.threads; thread != NULL; thread = thread->next) {
        for (int i = 0; i < 6 && thread->live; i++) {
            if (linux_thread(thread)->call[i] + LARGE_STRUCT - page < LARGE_STRUCT + runtime.page_size) {
                return true;
            }
        }
    }
    return false;
}

#include "engine/linux/tracers.h"

#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/jit/state.h"
#include "engine/linux/filters.h"
#include "engine/linux/guard.h"
#include "engine/linux/maps.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <linux/ptrace.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>

bool tracers_are_present(void) {
    static const char field[] = "\nTracerPid:\t";
    char text[512] = {0};
    bool is_main = sys(SYS_gettid) == sys(SYS_getpid); /* PRoot takes the other folder for its own */
    int fd = sys_open_to_read(is_main ? "/proc/self/status" : OWN_PROC "/status");
    sys(SYS_read, fd, text, sizeof text - 1);
    sys(SYS_close, fd);
    for (const char *at = text; *at != '\0'; at++) {
        if (starts_with(at, field)) {
            return at[strlen(field)] != '0';
        }
    }
    return runtime.is_traced;
}

void tracers_expect(void) {
    if (!runtime.is_traced) {
        runtime.is_traced = runtime.was_traced = true;
        jit.saved.key = COUNTS_NO_KEY;
        guard_release((struct range){0, UINT64_MAX});
        maps_retire_code(0, UINT64_MAX);
        syscall_divert_all();
    }
}

static bool expects_own_signals(struct thread *thread) {
    return log_is_on() || process.guards.count != 0 || linux_thread(thread)->signals.failed_copy.number != 0;
}

bool tracers_catch_up(struct thread *thread) {
    volatile uint8_t *doorbell = (volatile uint8_t *)arch.layout.doorbell;
    bool before = runtime.is_traced;
    if (!before && *doorbell == DOORBELL_RUNG) {
        tracers_expect();
    } else if (!before && expects_own_signals(thread)) {
        tracers_heed_report();
    } else if (before && __sync_bool_compare_and_swap(&ledger.header->tracer, TRACER_LEFT, TRACER_NONE)) {
        *doorbell = true;
        runtime.is_traced = tracers_are_present(); /* another may have come since */
        if (!runtime.is_traced) {
            maps_retire_code(0, UINT64_MAX);
        }
    }
    return runtime.is_traced != before;
}

/* Tells another engine that it is traced. The doorbell follows its table of diverted calls, so this also brings it in
 * at its next call. */
static void ring_doorbell(uint32_t tid) {
    struct text path;
    struct stat own, other;
    text_set(&path, "/proc/");
    text_add_number(&path, tid);
    if (sys_stat(OWN_PROC "/exe", &own) == 0 && sys_stat(text_add(&path, "/exe"), &other) == 0 &&
        own.st_dev == other.st_dev && own.st_ino == other.st_ino) {
        char bytes[SYSCALL_LIMIT + 1];
        struct iovec from = {memset(bytes, DOORBELL_RUNG, sizeof bytes), sizeof bytes};
        struct iovec to = {(char *)arch.layout.doorbell - SYSCALL_LIMIT, sizeof bytes};
        sys(SYS_process_vm_writev, tid, &from, 1, &to, 1, 0);
    }
}

static bool is_in_this_memory(uint32_t tid) {
    for (const struct thread *thread = core.threads; thread != NULL; thread = thread->next) {
        if (thread->live && thread->tid == tid) {
            return true;
        }
    }
    return false;
}

/* One that takes longer is held up in the kernel or off the processor, and will stop before it runs again. */
static void await_stop(uint32_t tid) {
    enum { TRIES = 100, PAUSE_NS = 100000 };
    siginfo_t info = {0};
    for (int i = 0; i < TRIES; i++) {
        if (sys(SYS_waitid, P_PID, tid, &info, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL) < 0 ||
            info.si_pid != 0) {
            return;
        }
        sys(SYS_nanosleep, &(struct timespec){.tv_nsec = PAUSE_NS});
    }
}

/* LeakSanitizer stops all threads from a child in the same memory. None may stop with the lock that the child needs. */
long filter_ptrace(struct syscall *call) {
    const uint64_t *a = call->arguments;
    if (a[0] != PTRACE_TRACEME && a[0] != PTRACE_ATTACH && a[0] != PTRACE_SEIZE && a[0] != PTRACE_INTERRUPT) {
        return syscall_forward(call);
    }
    engine_lock();
    long result = syscall_force(call);
    if (result == 0 && a[0] == PTRACE_TRACEME) {
        linux_thread(call->thread)->asked_for_tracer = true;
        if (call->thread->pid == ledger.pid) { /* a vfork child's memory is its tracer's, and it is about to exec */
            tracers_expect();
        }
    } else if (result == 0 && !is_in_this_memory(a[1])) {
        ring_doorbell(a[1]);
    } else if (result == 0 && a[0] != PTRACE_SEIZE) {
        await_stop(a[1]);
    }
    engine_unlock();
    return result;
}

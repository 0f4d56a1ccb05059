/* Robust locks. One holds the id that the thread library knows its owner by, but when the owner dies, the kernel frees
 * only those with the real id. So they have that whenever the owner is not running the program. */
#include "engine/runtime/guest.h"
#include "engine/runtime/primitives.h"
#include "engine/tools/schedule/syscalls.h"

#include <linux/futex.h>

long schedule_robust_list(struct syscall *call) {
    long result = schedule_pass(call);
    if (result == 0) {
        schedule_thread(call->thread)->robust_list = call->arguments[0];
    }
    return result;
}

/* The lowest bit of a link marks a lock with priority inheritance. */
static uint64_t entry_of(const struct robust_list *link) {
    return (uintptr_t)link & ~UINT64_C(1);
}

static void sign(uint64_t address, uint32_t old, uint32_t new) {
    uint32_t word = 0;
    if (guest_read(&word, address, sizeof word) && (word & FUTEX_TID_MASK) == old) {
        word = (word & ~FUTEX_TID_MASK) | new;
        copy_until_fault((void *)address, &word, sizeof word); /* the engine's lock may be held */
    }
}

static void sign_all(const struct thread *thread, uint32_t old, uint32_t new) {
    uint64_t list = schedule_thread(thread)->robust_list;
    struct robust_list_head head;
    if (old == new || list == 0 || !guest_read(&head, list, sizeof head)) {
        return;
    }
    if (head.list_op_pending != NULL) {
        sign(entry_of(head.list_op_pending) + head.futex_offset, old, new);
    }
    struct robust_list link = head.list;
    for (int i = 0; i < ROBUST_LIST_LIMIT && link.next != NULL && entry_of(link.next) != list; i++) {
        sign(entry_of(link.next) + head.futex_offset, old, new);
        if (!guest_read(&link, entry_of(link.next), sizeof link)) {
            return;
        }
    }
}

void robust_sign_for_kernel(const struct thread *thread) {
    sign_all(thread, library_tid(thread), thread->tid);
}

void robust_sign_for_program(const struct thread *thread) {
    sign_all(thread, thread->tid, library_tid(thread));
}

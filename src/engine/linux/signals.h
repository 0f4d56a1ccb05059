/* Signals.
 *
 * The kernel delivers every handled signal to the engine, on the thread's engine stack. The engine recovers the
 * program's state, builds the frame that the kernel would have built, and goes on at the program's handler. A signal
 * that finds the thread in the engine becomes pending, with all others blocked, until the thread is about to return to
 * translated code; there it traps, so that every delivery starts from a fresh kernel frame.
 *
 * The five signals that an instruction can raise are reserved: the engine always handles them and never blocks them,
 * and keeps the program's action and mask for them on the side. One that is sent while the program blocks it is held
 * on the side too, and lent to the kernel for the length of each system call, since that may look for it.
 *
 * Each function acts for the calling thread, and needs no lock. */
#pragma once

#include "engine/arch/signal.h"
#include "engine/core/thread.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
#define RESERVED_SIGNALS \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP))

enum { SIGNAL_LIMIT = 65, MAX_POSTPONED = 5, LAST_RESERVED = SIGSEGV };

struct signal_kind {
    int number, code;
};

struct signal_event {
    siginfo_t info;
    uint64_t mask;         /* the real one, to go back to */
    uint64_t waiting_mask; /* what a call such as sigsuspend had put in its place */
    struct fault_detail detail;
    bool in_wait;
    bool is_made_up; /* by the engine, so no tracer has seen it */
    bool fault;      /* raised by an instruction, and so fatal unless handled */
};

struct thread_signals {
    struct signal_event event; /* that awaits delivery, if the thread has `signal_pending` */
    bool stepping;             /* the engine is taking the thread on by one instruction */
    const uint8_t *trial;      /* `event` is no signal yet: this code must show whether its instruction is illegal */
    uint64_t blocked;          /* reserved signals that the program has blocked */
    volatile bool waiting;     /* in a call that replaces the mask with `waiting_mask` */
    uint64_t waiting_mask;
    stack_t stack; /* the program's alternate stack */
    unsigned postponed_count;
    siginfo_t postponed[MAX_POSTPONED]; /* reserved signals that were sent while another was pending */
    uint64_t held;                      /* reserved signals that were sent while blocked */
    siginfo_t held_info[LAST_RESERVED + 1];
    struct signal_kind failed_copy; /* what the engine's latest bad access to the program's memory raised */
    unsigned exec_restarts;         /* in a row, each for a signal */
    void *kept_context;             /* of the latest signal while traced, or NULL */
    bool is_showing;                /* `event` is being sent, for a tracer to see */
    bool dies_unseen;               /* of `event`, in a thread that is not traced */
    struct signal_action *actions;
    struct signal_action own_actions[SIGNAL_LIMIT]; /* for a child that shares memory but not handlers */
};

/* Takes over the reserved signals of a new process, and starts its first thread. */
void signals_init(struct thread *thread);

/* Sets up a child's state as clone with these flags does. Then, in the child, signals_start_thread. */
void signals_inherit(struct thread *child, struct thread *parent, uint64_t clone_flags);
void signals_clear_handlers(struct thread *thread);
void signals_start_thread(struct thread *thread);

/* Blocks all but the reserved signals and yields the old mask. False if a signal is pending and must go first. */
bool signals_hold(struct thread *thread, uint64_t *old_mask);

/* Undoes that. A signal that has become pending meanwhile gets `old_mask` as the one to go back to. */
void signals_release(struct thread *thread, uint64_t old_mask);

/* In between: takes one signal that `mask` does not block, if there is one. With `in_wait`, that is the mask of a call
 * such as sigsuspend, which the handler then starts from. */
void signals_admit(struct thread *thread, uint64_t mask, bool in_wait);

/* Makes the signals that are held pending in the kernel. The result goes to signals_take_back. */
uint64_t signals_lend(struct thread *thread);
void signals_take_back(uint64_t lent);

/* Raises those that are held but no longer blocked. */
void signals_raise_held(struct thread *thread);

/* Gives a signal back to the kernel, for the calling thread. */
void signals_send(const siginfo_t *info);

/* For an exec, gives the kernel the program's view of the reserved signals; and takes that back if it fails. */
void signals_before_exec(struct thread *thread, uint64_t mask);
void signals_after_failed_exec(struct thread *thread, long result);

/* Whether the engine takes that signal even while the program leaves it to end the process. */
bool signals_sees_default(const struct thread *thread, int number);

/* Takes over those of them that the kernel would still act on by itself. */
void signals_install_fatal(const struct thread *thread);

/* Installs the engine's stand-in for the program's action. Returns 0 or -errno. */
long signals_install(const struct thread *thread, int number, const struct signal_action *action,
                     struct signal_action *old);

/* Each makes a signal pending at the program's `pc`, unless one is pending already. */
void signals_raise_fetch_fault(struct thread *thread, uint64_t address);
void signals_raise_protection_fault(struct thread *thread);
void signals_try_instruction(struct thread *thread, const uint8_t *code);

/* Ends the process. */
_Noreturn void signals_die(const siginfo_t *info);

void signals_handler(int number, siginfo_t *info, void *context);

bool signals_on_stack(const stack_t *stack, uint64_t sp);
long signals_set_stack(struct thread *thread, const stack_t *stack);

/* What a thread does between two stretches of translated code: a system call, an instruction that the engine carries
 * out, or a search for the next code. See arch/switch.h. */
#include "engine/arch/emulate.h"
#include "engine/core/log.h"
#include "engine/core/relay.h"
#include "engine/core/state.h"
#include "engine/jit/dispatch.h"
#include "engine/jit/link.h"
#include "engine/jit/recover.h"
#include "engine/jit/translate.h"
#include "engine/linux/syscall.h"
#include "engine/linux/tracers.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"

#include <string.h>

static void serve_request(struct thread *thread, uint32_t block, const struct emulated *request) {
    uint64_t words[3];
    if (guest_read(words, request->arguments[0], sizeof words)) {
        EACH_TOOL(tool, request) {
            tool->request(thread, block, words, request->result);
        }
    }
}

/* False if a signal comes first. */
static bool make_emulated_syscall(struct thread *thread, const struct emulated *call) {
    engine_unlock();
    long result = seccomp_perform(thread, call->number, call->arguments, &call->made, call->made_number);
    engine_lock();
    if (result != SYS_RESTART) {
        *call->result = result;
    }
    return result != SYS_RESTART;
}

/* False if the instruction has not been completed, because a signal comes first. */
static bool carry_out(struct thread *thread, uint32_t block, const struct instruction *instruction) {
    struct emulated left = emulate(&thread->cpu, instruction, core.machine);
    if (left.outcome == EMULATED_REQUEST) {
        serve_request(thread, block, &left);
    } else if (left.outcome == EMULATED_PAUSE) {
        thread->fuel.stop = STOP_PAUSED;
    } else if (left.outcome == EMULATED_FAULT) {
        signals_raise_protection_fault(thread);
        return false;
    }
    return left.outcome != EMULATED_SYSCALL || make_emulated_syscall(thread, &left);
}

static void run_without_code(struct thread *thread, uint64_t bad_address) {
    struct registers before = thread->cpu.registers;
    struct emulated entry = emulate_entry(&thread->cpu);
    if (entry.outcome != EMULATED_SYSCALL) {
        signals_raise_fetch_fault(thread, bad_address);
    } else if (!make_emulated_syscall(thread, &entry)) {
        thread->cpu.registers = before;
    }
}

static void run_emulated(struct thread *thread, uint32_t block) {
    struct instruction instruction = block_last_instruction(block);
    uint32_t path = path_extend(NONE, block);
    uint64_t *runs = &thread_counters(thread)[path_counter(path)];
    ++*runs;
    thread->scratch->fuel++;
    log_add_emulated(thread, path);
    thread->cpu.registers.pc = instruction_end(&instruction);
    if (!carry_out(thread, block, &instruction)) {
        --*runs;
        thread->scratch->fuel--;
        log_take_back(thread, path);
        thread->cpu.registers.pc = instruction.address;
    }
}

static void tell_of_resuming(struct thread *thread) {
    EACH_TOOL(tool, resume) {
        tool->resume(thread);
    }
}

static void refuel(struct thread *thread) {
    enum fuel_stop why = thread->fuel.stop;
    thread->fuel.stop = STOP_NONE;
    engine_unlock();
    EACH_TOOL(tool, refuel) {
        tool->refuel(thread, why);
    }
    engine_lock();
    tell_of_resuming(thread);
}

/* The code for the program's `pc`, or NULL if a pending signal is to be delivered there. */
static const uint8_t *find_code(struct thread *thread, int32_t arrival) {
    if (tracers_have_news() && tracers_catch_up(thread)) {
        arrival = UNLINKED;
    }
    if (runtime.was_traced) {
        log_keep_room(thread, NONE);
    }
    for (;; arrival = UNLINKED) {
        struct next_code next = dispatch_find(thread, arrival);
        if (next.what == FOUND_EMULATED) {
            run_emulated(thread, next.block);
        } else if (next.what == FOUND_STOP) {
            refuel(thread);
        } else if (next.what == FOUND_NOTHING && next.failure.unknown) {
            signals_try_instruction(thread, translate_unknown(thread->cpu.registers.pc));
        } else if (next.what == FOUND_NOTHING) {
            run_without_code(thread, next.failure.address);
        } else {
            return next.code;
        }
    }
}

static void resume_at(struct thread *thread, const uint8_t *code) {
    thread->scratch->resume = code;
    thread->scratch->in_cache = code != NULL;
    engine_unlock();
}

static void make_syscall(struct thread *thread) {
    struct registers *registers = &thread->cpu.registers;
    uint64_t arguments[6];
    __atomic_store_n(&thread->scratch->in_cache, false, __ATOMIC_RELEASE); /* others may now read its counters */
    if (tracers_have_news()) {
        engine_lock();
        tracers_catch_up(thread);
        engine_unlock();
    }
    registers->pc = thread->scratch->target;
    long number = syscall_read(registers, arguments);
    struct seccomp_data made = {(int)number, arch.audit_number, registers->pc};
    memcpy(made.args, arguments, sizeof made.args);
    if (log_is_on() && syscall_may_sleep(number)) {
        relay_stop(thread);
        log_drain_before_syscall(thread);
    }
    long result = seccomp_perform(thread, number, arguments, &made, number);
    engine_lock();
    if (result == SYS_RESTART) {
        recover_before_syscall(thread);
    } else {
        syscall_return(registers, result);
    }
    tell_of_resuming(thread);
    resume_at(thread, find_code(thread, UNLINKED));
}

void engine_entered(struct cpu_state *cpu) {
    struct thread *thread = thread_of(cpu);
    int32_t exit = thread->scratch->exit;
    if (exit == EXIT_SYSCALL) {
        make_syscall(thread);
    } else if (exit == EXIT_INDIRECT) {
        engine_lock();
        cpu->registers.pc = thread->scratch->target;
        tools_note_jump(thread);
        resume_at(thread, find_code(thread, EXIT_INDIRECT));
    } else {
        exit += thread->scratch->exit_in_group;
        engine_lock();
        if (runtime.is_traced && exit_get(exit)->kind == EXIT_HOT) {
            log_keep_room(thread, path_row(exit_get(exit)->path)->block);
            tracers_catch_up(thread);
        }
        int32_t arrival = UNLINKED;
        const uint8_t *code = dispatch_exit(thread, exit, &arrival);
        resume_at(thread, code != NULL ? code : find_code(thread, arrival));
    }
}

void engine_restarted(struct cpu_state *cpu) {
    struct thread *thread = thread_of(cpu);
    thread->scratch->in_cache = false;
    signals_raise_held(thread);
    engine_lock();
    resume_at(thread, find_code(thread, UNLINKED));
    switch_resume(cpu);
}

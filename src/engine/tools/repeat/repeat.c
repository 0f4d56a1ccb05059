#include "engine/tools/repeat/repeat.h"

#include "engine/core/state.h"
#include "engine/tools/repeat/clock.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

struct repeat repeat;

static uint64_t draw(struct cpu_state *cpu) {
    return repeat_random(thread_of(cpu));
}

static bool start(void) {
    const struct counts_repeat *settings = &ledger.settings.repeat;
    if (settings->enabled) {
        repeat.machine = (struct machine){settings->cpu_level, settings->cores, repeat_time_stamp, draw,
                                          .shows_pauses = settings->is_scheduled};
        core.clock.charge = clock_charge;
        core.clock.until = clock_until;
        core.machine = &repeat.machine;
        process.has_fixed_layout = true;
        process.layout_shift = settings->variant != 0 ? stream_word(settings->variant, 0) >> 40 : 0;
        repeat_watch_syscalls();
    }
    return settings->enabled;
}

static void inherit(struct thread *child, const struct thread *parent) {
    if (parent != NULL) {
        *repeat_thread(child) = *repeat_thread(parent);
    } else {
        task_init(child);
        reads_note_descriptor(0);
    }
}

static void notice(struct thread *thread, enum happening happening) {
    if ((happening == THREAD_STARTED || happening == THREAD_FORKED) && repeat_thread(thread)->child != NULL) {
        task_start_child(thread);
    }
    if (happening == THREAD_STARTED && task_names_library(thread)) {
        thread->given_tid = id_from_real((int32_t)thread->tid);
    }
    if (happening == THREAD_FORKED) {
        repeat.timers.count = 0;
    }
}

static void hide_program(struct text *path) {
    names_show(path);
    repeat_hide_path(path, true);
}

struct tool repeat_tool = {"repeat",
                           start,
                           sizeof(struct repeat_thread),
                           inherit,
                           notice,
                           .filter = repeat_filter,
                           .path_to_kernel = repeat_real_path,
                           .path_to_program = hide_program,
                           .word_to_kernel = repeat_real_word,
                           .edit_signal = repeat_rename_sender,
                           .edit_launch = libraries_note_launch,
                           .auxiliary = repeat_auxiliary};

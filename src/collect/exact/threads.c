/* Costs by thread and process. A thread that goes through an exec appears in several files, and gets one row. */
#include "collect/exact/fold.h"

#include <string.h>
#include <sys/param.h>

enum { LONGEST_COMMAND = 256 };

struct owner_by_id {
    uint64_t key;
    uint32_t row;
    uint32_t named_by; /* the sequence of the file that gave its name: the last program that it ran wins */
};

void weigh_chunk(struct events *sum, const struct counts_file *file, struct counts_weight **paths,
                 const struct counts_chunk *chunk) {
    struct counts_code tables = {file->CODE, file->BLOCKS, file->PATHS};
    if (*paths == NULL) {
        *paths = large_table(file->header.rows[TABLE_PATHS], sizeof **paths);
        counts_weigh_paths(&tables, *paths, 0, file->header.rows[TABLE_PATHS]);
    }
    counts_add_counters(sum->of, &tables, *paths, file->COUNTERS + chunk->first, chunk->amounts, chunk->count);
}

uint64_t counts_instructions(const struct counts_file *file) {
    struct counts_weight *paths = NULL;
    struct events sum = {0};
    struct counts_chunk chunk;
    for (chunk.bank = 0; chunk.bank < file->header.rows[TABLE_BANKS]; chunk.bank++) {
        for (chunk.first = chunk.count = 0; counts_next_chunk(file, &chunk);) {
            weigh_chunk(&sum, file, &paths, &chunk);
        }
    }
    free(paths);
    return sum.of[EVENT_INSTRUCTIONS];
}

void counts_command(const struct counts_file *file, char *line, size_t size) {
    struct counts_text command = file->header.command;
    size_t length = MIN(command.size > 0 ? command.size - 1 : 0, size - 1);
    memcpy(line, file->TEXT + command.offset, length);
    line[length] = '\0';
    for (char *gap = line; (gap = memchr(gap, '\0', line + length - gap)) != NULL;) {
        *gap = ' ';
    }
}

static void transfer(struct events *from, struct events *to, const uint64_t *amounts) {
    for (int event = 0; event < EVENT_LIMIT; event++) {
        from->of[event] -= amounts[event];
        to->of[event] += amounts[event];
    }
}

void complete_bank_costs(const struct fold *fold, const struct counts_file *file, struct events *banks,
                         const struct events *total) {
    struct events *first = NULL;
    for (uint32_t bank = 0; bank < file->header.rows[TABLE_BANKS]; bank++) {
        bool reported = fold_reports(fold, &file->BANKS[bank]);
        if (reported && first == NULL) {
            first = &banks[bank];
            *first = *total;
        } else if (reported) {
            transfer(first, &(struct events){0}, banks[bank].of);
        }
    }
}

static struct events *thread_costs(const struct fold *fold, const struct counts_file *file,
                                   const struct events *banks) {
    const uint32_t *rows = file->header.rows;
    struct events *threads = xcalloc(rows[TABLE_THREADS], sizeof *threads);
    for (uint32_t bank = 0; bank < rows[TABLE_BANKS]; bank++) {
        if (fold_reports(fold, &file->BANKS[bank])) {
            add_events(&threads[file->BANKS[bank].thread], banks[bank].of);
        }
    }
    for (uint32_t i = 0; i < rows[TABLE_SHARES]; i++) {
        const struct counts_share *share = &file->SHARES[i];
        if (fold_reports(fold, &file->BANKS[share->bank])) {
            transfer(&threads[file->BANKS[share->bank].thread], &threads[share->thread], share->events);
        }
    }
    return threads;
}

/* Finds the owner, or enters it as row number `next`. Returns whether this file's name for it is the latest. */
static bool enter_owner(struct owner_by_id **owners, uint64_t id, uint32_t sequence, uint32_t next, uint32_t *row) {
    struct owner_by_id *owner = hmgetp_null(*owners, id);
    if (owner == NULL) {
        hmputs(*owners, ((struct owner_by_id){id, next, sequence}));
        *row = next;
        return false;
    }
    *row = owner->row;
    bool is_later = sequence > owner->named_by;
    owner->named_by = MAX(owner->named_by, sequence);
    return is_later;
}

static uint64_t *process_cost(struct fold *fold, const struct counts_thread *thread, const char *command,
                              uint32_t sequence) {
    struct profile *profile = fold->profile;
    uint32_t row = 0;
    if (enter_owner(&fold->processes, thread->pid, sequence, arrlenu(profile->processes), &row)) {
        profile->processes[row].name = profile_text(profile, command);
    } else if (row == arrlenu(profile->processes)) {
        profile_add_process(profile, thread->pid, thread->parent_pid, command);
    }
    return profile->processes[row].cost;
}

static uint64_t *thread_cost(struct fold *fold, const struct counts_thread *thread, uint32_t sequence) {
    struct profile *profile = fold->profile;
    char name[sizeof thread->name + 1] = {0};
    memcpy(name, thread->name, sizeof thread->name);
    uint32_t row = 0;
    uint64_t id = (uint64_t)thread->pid << 32 | thread->tid;
    if (enter_owner(&fold->threads, id, sequence, arrlenu(profile->threads), &row)) {
        profile->threads[row].name = profile_text(profile, name);
    } else if (row == arrlenu(profile->threads)) {
        profile_add_thread(profile, thread->pid, thread->tid, name);
    }
    return profile->threads[row].cost;
}

void fold_threads(struct fold *fold, const struct counts_file *file, uint32_t sequence, const struct events *banks) {
    static const struct events nothing;
    char command[LONGEST_COMMAND];
    counts_command(file, command, sizeof command);
    struct events *threads = thread_costs(fold, file, banks);
    for (uint32_t i = 0; i < file->header.rows[TABLE_THREADS]; i++) {
        if (memcmp(&threads[i], &nothing, sizeof nothing) == 0) {
            continue;
        }
        fold_charge(fold, process_cost(fold, &file->THREADS[i], command, sequence), &threads[i]);
        fold_charge(fold, thread_cost(fold, &file->THREADS[i], sequence), &threads[i]);
    }
    free(threads);
}

void fold_threads_free(struct fold *fold) {
    hmfree(fold->processes);
    hmfree(fold->threads);
}

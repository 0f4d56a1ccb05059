/* Follows the sampled processes, their threads and their code, and charges each sample to them. */
#pragma once

#include "collect/procfs.h"
#include "collect/sample/registers.h"
#include "profile/profile.h"

struct user_state {
    uint64_t registers[REGISTER_COUNT];
    const uint8_t *stack; /* a copy, from the stack pointer upwards */
    size_t stack_size;
};

/* Times are nanoseconds of CLOCK_MONOTONIC. */
struct sample {
    struct task_id task;
    uint32_t event;
    uint64_t time, address;
    bool in_kernel;
    const uint64_t *kernel_callers; /* return addresses, innermost first */
    size_t kernel_depth;
    const struct user_state *user; /* NULL if no stack was copied */
};

struct recorder;

struct recorder *recorder_new(struct profile *profile, bool calls, bool instructions);
/* Completes the profile's rows and totals, and frees the recorder. */
void recorder_finish(struct recorder *recorder);

/* Learns the name and the code of a task that is already running, from /proc. False if they cannot be read. */
bool recorder_adopt(struct recorder *recorder, struct task_id task, bool with_code);
void recorder_fork(struct recorder *recorder, struct task_id parent, struct task_id child);
void recorder_exec(struct recorder *recorder, pid_t pid);
void recorder_rename(struct recorder *recorder, struct task_id task, const char *name);
void recorder_exit(struct recorder *recorder, struct task_id task);
void recorder_map(struct recorder *recorder, pid_t pid, const struct code_mapping *mapping, uint64_t time);
bool recorder_has_code_at(struct recorder *recorder, pid_t pid, uint64_t address);
void recorder_add(struct recorder *recorder, const struct sample *sample);
/* Whether the stack of the last sample led to an address with no known code. */
bool recorder_missed_code(const struct recorder *recorder);

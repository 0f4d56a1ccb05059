/* What must outlast a fork or an exec. It lies in memory that all processes of the run share.
 *
 * Each thread has a task, and a process is the task of its first thread. A task's random stream and its place in the
 * table follow from its parent's and from how many elder siblings it has, and so not from who wins a race.
 *
 * The program knows a task by an id made from its place. Such ids lie above all that the kernel gives out, so a real
 * one can be passed wherever they can. Where threads race, the ids that the kernel writes for a thread library stay
 * real, because robust and priority-inheriting futexes must hold them. A schedule sees to those itself. */
#pragma once

#include "engine/tools/repeat/repeat.h"

enum { TASK_LIMIT = 1 << 16, REAL_ID_LIMIT = 1 << 22, FIRST_TASK_ID = 5000000 };

/* Times are in nanoseconds. */
struct task {
    int32_t real_id; /* 0 while the place is free */
    uint32_t children;
    uint64_t key, draws; /* the random stream, and how far it has been read */
    uint64_t born, thread_cpu;
    /* Of a process: */
    uint64_t now; /* since the run began */
    uint64_t process_cpu, children_cpu;
};

/* See dates.c. */
struct file_date {
    uint64_t key; /* of the file; 0 while the place is free */
    int64_t real, shown;
};

enum { DATE_PLACES = 1 << 17, DIVERTED_PLACES = 1 << 14 };

struct run {
    struct counts_repeat_log log;
    uint64_t pid_namespace;
    uint64_t slept_until; /* the latest deadline that has passed in any process */
    bool work_took_time;  /* some thread has executed enough to move its clock */
    bool watch_reads;     /* some process has opened a descriptor whose data must be replaced or watched */
    /* The run's standard input, if it is a pipe or a socket: */
    uint64_t input_device, input_inode;
    bool input_ran_dry; /* a read got less than it asked for */
    uint64_t proc_device, sys_device;
    int64_t real_start;                                 /* on the real clock */
    uint32_t diverted_count, diverted[DIVERTED_PLACES]; /* see names.c */
    struct file_date dates[DATE_PLACES];
    struct task tasks[TASK_LIMIT];
    uint16_t place_by_real_id[REAL_ID_LIMIT]; /* 0 for none */
};

/* SplitMix64: word `index` of the stream that `key` names. */
uint64_t stream_word(uint64_t key, uint64_t index);

/* Finds the run, and the task that the process had before its exec. */
void task_init(struct thread *thread);

/* In a new thread or process, whose state is a copy of its parent's. */
void task_start_child(struct thread *thread);

struct task *task_create_child(struct task *parent);
void task_set_real_id(struct task *task, int32_t real_id);

/* By an id of either kind; NULL if it is no task's. */
struct task *task_find(int64_t id);

/* Each leaves alone what it does not know. A negative id, as for a process group, keeps its sign. */
int32_t id_to_real(int32_t id);
int32_t id_from_real(int32_t id);

/* Whether the thread's library is given the ids that the program knows. */
bool task_names_library(const struct thread *thread);

/* Tells the report of something that may differ in the next run. */
void note_variation(enum counts_variation variation);

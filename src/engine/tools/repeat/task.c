#include "engine/tools/repeat/task.h"

#include "engine/linux/timeouts.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"

#include <string.h>
#include <sys/stat.h>

_Static_assert(sizeof(struct run) <= COUNTS_REPEAT_MEMORY, "the collector makes the segment");

enum { UNBORN = -1 };

uint64_t stream_word(uint64_t key, uint64_t index) {
    uint64_t word = key + (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
    return word ^ word >> 31;
}

static uint64_t rotate(uint64_t word, int bits) {
    return word << bits | word >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int rounds) {
    while (rounds-- > 0) {
        v[0] += v[1], v[1] = rotate(v[1], 13) ^ v[0], v[0] = rotate(v[0], 32);
        v[2] += v[3], v[3] = rotate(v[3], 16) ^ v[2];
        v[0] += v[3], v[3] = rotate(v[3], 21) ^ v[0];
        v[2] += v[1], v[1] = rotate(v[1], 17) ^ v[2], v[2] = rotate(v[2], 32);
    }
}

/* SipHash-2-4 of `key` and `index`. One word of SplitMix64 gives all the others away; these tell nothing of them. */
static uint64_t secret_word(const uint64_t secret[2], uint64_t key, uint64_t index) {
    uint64_t v[4] = {secret[0] ^ UINT64_C(0x736f6d6570736575), secret[1] ^ UINT64_C(0x646f72616e646f6d),
                     secret[0] ^ UINT64_C(0x6c7967656e657261), secret[1] ^ UINT64_C(0x7465646279746573)};
    const uint64_t message[] = {key, index, UINT64_C(16) << 56};
    for (size_t i = 0; i < COUNT_OF(message); i++) {
        v[3] ^= message[i];
        sip_rounds(v, 2);
        v[0] ^= message[i];
    }
    v[2] ^= UINT8_MAX;
    sip_rounds(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

uint64_t repeat_random(struct thread *thread) {
    struct task *task = repeat_thread(thread)->task;
    const uint64_t *secret = ledger.settings.repeat.secret;
    uint64_t index = task->draws++;
    return (secret[0] | secret[1]) != 0 ? secret_word(secret, task->key, index) : stream_word(task->key, index);
}

void note_variation(enum counts_variation variation) {
    __atomic_or_fetch(&ledger.header->variations, 1U << variation, __ATOMIC_RELAXED);
}

/* Places are reused only once free ones are hard to find. Place 0 is for tasks that must do without an id. */
static struct task *take_place(uint64_t key) {
    enum { PATIENCE = 16 };
    for (uint32_t tries = 0; tries < TASK_LIMIT; tries++) {
        struct task *task = &repeat.run->tasks[1 + stream_word(~key, tries) % (TASK_LIMIT - 1)];
        int32_t owner = task->real_id;
        bool vacant = owner == 0 || (tries >= PATIENCE && owner > 0 && sys(SYS_kill, owner, 0) == -ESRCH);
        if (vacant && __atomic_compare_exchange_n(&task->real_id, &owner, UNBORN, false, __ATOMIC_ACQUIRE, 0)) {
            return task;
        }
    }
    return repeat.run->tasks;
}

static struct task *task_create(uint64_t key) {
    struct task *task = take_place(key);
    *task = (struct task){.real_id = UNBORN, .key = key};
    return task;
}

struct task *task_create_child(struct task *parent) {
    return task_create(stream_word(parent->key ^ UINT64_C(0x5555555555555555), parent->children++));
}

void task_set_real_id(struct task *task, int32_t real_id) {
    if (!repeat.estranged) {
        task->real_id = real_id;
        repeat.run->place_by_real_id[real_id] = real_id != 0 ? task - repeat.run->tasks : 0;
    }
}

struct task *task_find(int64_t id) {
    if (repeat.estranged || id <= 0 || id >= FIRST_TASK_ID + TASK_LIMIT) {
        return NULL;
    }
    uint32_t place = id > FIRST_TASK_ID   ? id - FIRST_TASK_ID
                     : id < REAL_ID_LIMIT ? repeat.run->place_by_real_id[id]
                                          : 0;
    struct task *task = &repeat.run->tasks[place];
    return place != 0 && (id > FIRST_TASK_ID ? task->real_id > 0 : task->real_id == id) ? task : NULL;
}

int32_t id_to_real(int32_t id) {
    int sign = id < 0 ? -1 : 1;
    const struct task *task = task_find((int64_t)id * sign);
    return task != NULL ? task->real_id * sign : id;
}

/* 1 is init, and -1 is everyone. */
int32_t id_from_real(int32_t id) {
    int sign = id < 0 ? -1 : 1;
    const struct task *task = id != sign ? task_find((int64_t)id * sign) : NULL;
    return task != NULL ? (int32_t)(FIRST_TASK_ID + (task - repeat.run->tasks)) * sign : id;
}

static uint64_t pid_namespace(void) {
    struct stat status = {0};
    sys_stat("/proc/self/ns/pid", &status);
    return status.st_ino;
}

/* After a change of user or of IPC namespace, the segment is out of reach or is somebody else's. */
static void attach(void) {
    long address = sys(SYS_shmat, ledger.settings.repeat.segment);
    repeat.run = (struct run *)address;
    if (!sys_failed(address) &&
        memcmp(repeat.run->log.token, ledger.settings.token, sizeof repeat.run->log.token) == 0) {
        uint64_t own = pid_namespace();
        repeat.run->pid_namespace = repeat.run->pid_namespace != 0 ? repeat.run->pid_namespace : own;
        repeat.estranged = own != 0 && own != repeat.run->pid_namespace;
        return;
    }
    sys(SYS_shmdt, address);
    repeat.run = allocate_pages(sizeof *repeat.run);
    repeat.estranged = true;
}

/* The program can ask for the ids of tally, of its process group and of its session. */
static void name_ancestors(struct task *first) {
    long ids[] = {sys(SYS_getppid), sys(SYS_getpgid, 0), sys(SYS_getsid, 0)};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        struct task *task = task_create_child(first);
        task_set_real_id(task, task_find(ids[i]) == NULL ? (int32_t)ids[i] : 0);
    }
}

static void note_input(void) {
    struct stat status;
    if (sys(SYS_fstat, 0, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))) {
        repeat.run->input_device = status.st_dev;
        repeat.run->input_inode = status.st_ino;
        repeat.run->watch_reads = true;
    }
}

static uint64_t device_of(const char *path) {
    struct stat status = {0};
    sys_stat(path, &status);
    return status.st_dev;
}

bool task_names_library(const struct thread *thread) {
    return thread->is_scheduled && !repeat.estranged && !ledger.settings.skip_children;
}

void task_init(struct thread *thread) {
    attach();
    struct task *task = task_find(ledger.pid);
    if (repeat.estranged) {
        note_variation(VARIATION_ESTRANGED);
        task = task_create(stream_word(ledger.settings.repeat.seed, ledger.pid));
    } else if (task == NULL) {
        task = task_create(stream_word(ledger.settings.repeat.seed, 0));
        task_set_real_id(task, (int32_t)ledger.pid);
        name_ancestors(task);
        note_input();
        repeat.run->proc_device = device_of("/proc/self");
        repeat.run->sys_device = device_of("/sys/kernel");
        repeat.run->real_start = (int64_t)time_of_real_clock(CLOCK_REALTIME);
    }
    *repeat_thread(thread) = (struct repeat_thread){.task = task, .process = task};
}

void task_start_child(struct thread *thread) {
    struct task *task = repeat_thread(thread)->child;
    bool is_process = thread->tid == thread->pid;
    const uint64_t places[] = {repeat_thread(thread)->child_id_places[0], repeat_thread(thread)->child_id_places[1]};
    *repeat_thread(thread) =
        (struct repeat_thread){.task = task, .process = is_process ? task : repeat_thread(thread)->process};
    repeat.estranged |= is_process && sys(SYS_getppid) == 0;
    task_set_real_id(task, (int32_t)thread->tid);
    thread->given_tid = task_names_library(thread) ? id_from_real((int32_t)thread->tid) : 0;
    for (size_t i = 0; i < COUNT_OF(places) && thread->given_tid != 0; i++) {
        uint32_t id = 0;
        if (places[i] != 0 && guest_read(&id, places[i], sizeof id) && id == thread->tid) {
            guest_write_locked(places[i], &thread->given_tid, sizeof id);
        }
    }
}

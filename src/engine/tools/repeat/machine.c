/* The machine that the program is shown: its cores, its memory, and the files in /proc and /sys that tell of them. */
#include "engine/arch/emulate.h"
#include "engine/linux/maps.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/clock.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#define MEMORY (ledger.settings.repeat.memory_bytes)
#define FREE_MEMORY (MEMORY / 4 * 3)
#define CPU_FOLDER "/sys/devices/system/cpu"

static uint32_t cores(void) {
    return ledger.settings.repeat.cores;
}

static uint64_t core_mask(void) {
    return UINT64_MAX >> (COUNTS_MOST_CORES - cores());
}

/* 0 if there is such a thread. */
static long check_thread(uint64_t id) {
    long result = (int32_t)id < 0 ? -ESRCH : sys(SYS_sched_getscheduler, id);
    return result < 0 ? result : 0;
}

long repeat_getaffinity(struct syscall *call) {
    uint64_t mask = core_mask();
    uint32_t size = call->arguments[1];
    long result = size == 0 || size % sizeof mask != 0 ? -EINVAL : check_thread(call->arguments[0]);
    return result != 0 ? result : repeat_answer(sizeof mask, call->arguments[2], &mask, sizeof mask);
}

/* These cores are not the real ones, so the thread stays where it is. */
long repeat_setaffinity(struct syscall *call) {
    uint64_t mask = 0;
    uint32_t size = call->arguments[1];
    if (!guest_read(&mask, call->arguments[2], size < sizeof mask ? size : sizeof mask)) {
        return -EFAULT;
    }
    return mask & core_mask() ? check_thread(call->arguments[0]) : -EINVAL;
}

long repeat_getcpu(struct syscall *call) {
    uint32_t zero = 0;
    long result = call->arguments[0] != 0 ? repeat_answer(0, call->arguments[0], &zero, sizeof zero) : 0;
    return call->arguments[1] != 0 ? repeat_answer(result, call->arguments[1], &zero, sizeof zero) : result;
}

long repeat_sysinfo(struct syscall *call) {
    struct sysinfo info;
    memset(&info, 0, sizeof info);
    info.uptime = (long)((START_UPTIME + clock_read(call->thread)) / SECOND);
    info.totalram = MEMORY;
    info.freeram = FREE_MEMORY;
    info.procs = info.mem_unit = 1;
    return repeat_answer(0, call->arguments[0], &info, sizeof info);
}

/* ---- Files ---- */

static void put(int out, const char *string) {
    sys(SYS_write, out, string, strlen(string));
}

static void put_number(int out, const char *before, uint64_t number, const char *after) {
    struct text text;
    text_set(&text, before);
    text_add_number(&text, number);
    put(out, text_add(&text, after));
}

static void write_online(const struct stand_in_files *files) {
    put_number(files->out, cores() > 1 ? "0-" : "", cores() - 1, "\n");
}

/* Threads do run side by side, and some runtimes leave out their locks on a machine that can only have one core. */
static void write_possible(const struct stand_in_files *files) {
    put_number(files->out, "0-", cores() > 1 ? cores() - 1 : 1, "\n");
}

static void write_cpuinfo(const struct stand_in_files *files) {
    struct text description;
    machine_describe(&repeat.machine, &description);
    for (uint32_t core = 0; core < cores(); core++) {
        put_number(files->out, "processor\t: ", core, "\n");
        put(files->out, description.bytes);
        put_number(files->out, "physical id\t: 0\nsiblings\t: ", cores(), "\n");
        put_number(files->out, "core id\t\t: ", core, "\n");
        put_number(files->out, "cpu cores\t: ", cores(), "\n\n");
    }
}

static void write_stat(const struct stand_in_files *files) {
    put(files->out, "cpu  0 0 0 0 0 0 0 0 0 0\n");
    for (uint32_t core = 0; core < cores(); core++) {
        put_number(files->out, "cpu", core, " 0 0 0 0 0 0 0 0 0 0\n");
    }
    put_number(files->out, "intr 0\nctxt 0\nbtime ", (START_DATE - START_UPTIME) / SECOND,
               "\nprocesses 1\nprocs_running 1\nprocs_blocked 0\n");
}

static void write_meminfo(const struct stand_in_files *files) {
    put_number(files->out, "MemTotal:        ", MEMORY >> 10, " kB\n");
    put_number(files->out, "MemFree:         ", FREE_MEMORY >> 10, " kB\n");
    put_number(files->out, "MemAvailable:    ", FREE_MEMORY >> 10, " kB\n");
    put(files->out, "Buffers: 0 kB\nCached: 0 kB\nActive: 0 kB\nInactive: 0 kB\nSwapTotal: 0 kB\nSwapFree: 0 kB\n");
}

static void write_loadavg(const struct stand_in_files *files) {
    put(files->out, "0.00 0.00 0.00 1/1 1\n");
}

static void write_uptime(const struct stand_in_files *files) {
    uint64_t hundredths = (START_UPTIME + clock_read(files->thread)) / (SECOND / 100);
    put_number(files->out, "", hundredths / 100, hundredths % 100 < 10 ? ".0" : ".");
    put_number(files->out, "", hundredths % 100, " 0.00\n");
}

static void write_uuid(const struct stand_in_files *files) {
    char uuid[] = "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx\n";
    for (char *digit = uuid; *digit != '\0'; digit++) {
        *digit = *digit == 'x' ? "0123456789abcdef"[repeat_random(files->thread) % 16] : *digit;
    }
    put(files->out, uuid);
}

stand_in *stand_in_for(const char *path) {
    static const struct {
        const char *path;
        stand_in *write;
    } rows[] = {
        {CPU_FOLDER "/online", write_online},
        {CPU_FOLDER "/present", write_possible},
        {CPU_FOLDER "/possible", write_possible},
        {"/proc/cpuinfo", write_cpuinfo},
        {"/proc/stat", write_stat},
        {"/proc/meminfo", write_meminfo},
        {"/proc/loadavg", write_loadavg},
        {"/proc/uptime", write_uptime},
        {"/proc/sys/kernel/random/uuid", write_uuid},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (strcmp(rows[i].path, path) == 0) {
            return rows[i].write;
        }
    }
    return NULL;
}

/* Programs cope without these, as they must in many containers. */
bool is_hidden(const char *path) {
    return (starts_with(path, CPU_FOLDER "/") && stand_in_for(path) == NULL && !ends_with(path, "/cpu/")) ||
           starts_with(path, "/sys/devices/system/node") || starts_with(path, "/sys/fs/cgroup/") ||
           strcmp("/proc/cgroups", path) == 0 || files_is_own(path, "cgroup");
}

#include "lib/linux/kernel.h"

#include "lib/linux/system.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int tally_perf_event_open(struct perf_event_attr *attributes, pid_t pid, int cpu, int leader, uint64_t *id) {
    attributes->size = sizeof *attributes;
    int fd = (int)syscall(SYS_perf_event_open, attributes, pid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0) {
        return -errno;
    }
    if (ioctl(fd, PERF_EVENT_IOC_ID, id) != 0) {
        int cause = errno;
        close(fd);
        return -cause;
    }
    return fd;
}

static long read_number(const char *path, long otherwise) {
    char text[32];
    return tally_read_line(path, text, sizeof text) ? strtol(text, NULL, 10) : otherwise;
}

/* A PMU that serves only some cores lists them in `cpus`; those outside the cores have a `cpumask` instead. */
size_t tally_perf_core_pmus(uint32_t types[TALLY_MAX_PMUS]) {
    glob_t found = {0};
    size_t count = 0;
    glob("/sys/bus/event_source/devices/*/cpus", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && count < TALLY_MAX_PMUS; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*stype", (int)(strlen(found.gl_pathv[i]) - strlen("cpus")), found.gl_pathv[i]);
        long type = read_number(path, -1);
        if (type >= 0) {
            types[count++] = (uint32_t)type;
        }
    }
    globfree(&found);
    return count;
}

long tally_kernel_setting(const char *name, long otherwise) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/sys/kernel/%s", name);
    return read_number(path, otherwise);
}

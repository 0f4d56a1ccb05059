#include "lib/linux/system.h"

#include <fcntl.h>
#include <linux/rseq.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where glibc 2.35 and later put each thread's restartable-sequence area. Weak, for other C libraries. */
extern const ptrdiff_t __rseq_offset __attribute__((weak));
extern const unsigned __rseq_size __attribute__((weak));

bool tally_read_line(const char *path, char *text, size_t size) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    ssize_t length = read(fd, text, size - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    text[strcspn(text, "\n")] = '\0';
    return length > 0;
}

#define CLOCKS "/sys/devices/system/clocksource/clocksource0/"

static bool lists_counter(const char *path) {
    char text[256], *rest = text;
    bool found = false;
    for (bool has_text = tally_read_line(path, text, sizeof text); has_text && !found && rest != NULL;) {
        found = strcmp(strsep(&rest, " "), "tsc") == 0;
    }
    return found;
}

bool tally_system_trusts_counter(void) {
    return lists_counter(CLOCKS "current_clocksource");
}

/* The kernel takes it off this list if it fails the test between CPUs at boot, or drifts later. */
bool tally_system_counter_is_synchronised(void) {
    return lists_counter(CLOCKS "available_clocksource");
}

uint32_t tally_system_cpu(void) {
    return (uint32_t)sched_getcpu();
}

const volatile uint32_t *tally_system_cpu_address(void) {
    if (&__rseq_size == NULL || __rseq_size == 0) {
        return NULL;
    }
    const struct rseq *area = (const void *)((char *)__builtin_thread_pointer() + __rseq_offset);
    const volatile uint32_t *cpu = &area->cpu_id;
    return (int32_t)*cpu >= 0 ? cpu : NULL;
}

int tally_system_shared_file(const char *name, size_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
        return -1; /* growing past `ulimit -f` would kill the program */
    }
    int first = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (first < 0) {
        return -1;
    }
    /* Never the place of a closed standard stream, or the program's output would land in it. */
    int fd = first > STDERR_FILENO ? first : fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd != first) {
        close(first);
    }
    /* The seal spares a reader the SIGBUS of a file that shrinks. */
    if (fd >= 0 && (fchmod(fd, S_IRUSR | S_IWUSR) != 0 || ftruncate(fd, (off_t)size) != 0 ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

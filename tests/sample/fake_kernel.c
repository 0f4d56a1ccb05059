/* Preloaded into tally, this plays a kernel that the tests' machine does not have. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#ifdef LOCKS_NOTHING
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    if (flags == MAP_SHARED) {
        errno = EPERM;
        return MAP_FAILED;
    }
    return ((typeof(mmap) *)dlsym(RTLD_NEXT, "mmap"))(address, size, protection, flags, fd, offset);
}
#endif

#ifdef FIRST_CORE_DIFFERS
long syscall(long number, struct perf_event_attr *first, long second, long cpu, long fourth, long fifth, long sixth) {
    if (number == SYS_perf_event_open && (int)cpu == 0 && first->config == PERF_COUNT_SW_CPU_CLOCK) {
        errno = ENOENT;
        return -1;
    }
    return ((typeof(syscall) *)dlsym(RTLD_NEXT, "syscall"))(number, first, second, cpu, fourth, fifth, sixth);
}
#endif

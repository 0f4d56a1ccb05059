/* Prints all that could differ between two runs, as `WHO NAME VALUE`: in the first thread, in a second one, in a forked
 * child, and after that child's exec. */
#include <cpuid.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum { SIZE = 1 << 20 };

static const char *who;

static void show(const char *name, uint64_t value) {
    dprintf(STDOUT_FILENO, "%s %s %lu\n", who, name, value);
}

static uint64_t hash_of_file(const char *path) {
    uint64_t hash = 0;
    FILE *file = fopen(path, "r");
    for (int byte; file != NULL && (byte = getc(file)) != EOF;) {
        hash = hash * 31 + byte;
    }
    return hash;
}

static void show_randomness(void) {
    unsigned long long word = 0;
    show("random.auxv", *(const uint64_t *)getauxval(AT_RANDOM));
    show("random.getrandom", getrandom(&word, sizeof word, 0) == sizeof word ? word : 0);
    show("random.urandom", read(dup(open("/dev/urandom", O_RDONLY)), &word, sizeof word) == sizeof word ? word : 0);
    struct iovec halves[] = {{&word, 4}, {(char *)&word + 4, 4}};
    show("random.random", readv(open("/dev/random", O_RDONLY), halves, 2) == sizeof word ? word : 0);
    show("random.rdrand", _rdrand64_step(&word) ? word : 0);
    show("random.rdseed", _rdseed64_step(&word) ? word : 0);
    show("random.uuid", hash_of_file("/proc/sys/kernel/random/uuid"));
}

static void show_time(void) {
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_BOOTTIME; clock++) {
        struct timespec time;
        clock_gettime(clock, &time);
        show("clock", time.tv_sec * UINT64_C(1000000000) + time.tv_nsec);
    }
    struct timeval day;
    struct tms spent;
    struct rusage usage;
    unsigned core = 0;
    gettimeofday(&day, NULL);
    getrusage(RUSAGE_SELF, &usage);
    show("time", time(NULL));
    show("gettimeofday", day.tv_usec);
    show("times", times(&spent) + spent.tms_utime + spent.tms_stime + spent.tms_cutime);
    show("getrusage", usage.ru_utime.tv_usec + usage.ru_stime.tv_usec + usage.ru_minflt + usage.ru_maxrss);
    show("rdtsc", __rdtsc());
    show("rdtscp", __rdtscp(&core) + core);
}

static void show_machine(void) {
    cpu_set_t set;
    struct sysinfo info;
    sched_getaffinity(0, sizeof set, &set);
    sysinfo(&info);
    show("cores.affinity", CPU_COUNT(&set));
    show("cores.online", sysconf(_SC_NPROCESSORS_ONLN));
    show("core", sched_getcpu());
    show("sysinfo", info.uptime + info.freeram + info.loads[0] + info.procs);
    const char *files[] = {"/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/uptime", "/proc/loadavg"};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        show(files[i], hash_of_file(files[i]));
    }
    unsigned words[4];
    __cpuid(1, words[0], words[1], words[2], words[3]);
    show("apic", words[1] >> 24);
    show("intel", __builtin_cpu_is("intel") != 0);
    show("sse4.2", __builtin_cpu_supports("sse4.2") != 0);
    show("avx2", __builtin_cpu_supports("avx2") != 0);
    show("avx512f", __builtin_cpu_supports("avx512f") != 0);
    show("cache.1", sysconf(_SC_LEVEL1_DCACHE_SIZE));
    show("cache.3", sysconf(_SC_LEVEL3_CACHE_SIZE));
}

static uint64_t map(void *hint, int flags) {
    return (uintptr_t)mmap(hint, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static void show_layout(void) {
    int local = 0;
    uint64_t mapped = map(NULL, 0);
    int segment = shmget(IPC_PRIVATE, SIZE, 0600);
    show("stack", (uintptr_t)&local);
    show("environment", (uintptr_t)environ[0]);
    show("code", (uintptr_t)show);
    show("libc", (uintptr_t)stdout);
    void *block = malloc(1);
    show("heap", (uintptr_t)block);
    free(block);
    show("vdso", getauxval(AT_SYSINFO_EHDR));
    show("mmap", mapped);
    show("mmap.taken", map((void *)mapped, 0));
    show("mmap.low", map(NULL, MAP_32BIT));
    show("mremap", (uintptr_t)mremap((void *)mapped, SIZE, 64 * SIZE, MREMAP_MAYMOVE));
    show("shmat", (uintptr_t)shmat(segment, NULL, 0));
    shmctl(segment, IPC_RMID, NULL);
}

static void *show_all(void *name) {
    who = name;
    show("pid", getpid());
    show("tid", gettid());
    show("parent", getppid());
    show_randomness();
    show_time();
    show_machine();
    show_layout();
    return NULL;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        show_all(argv[1]);
        return 0;
    }
    show_all("first");
    pthread_t thread;
    pthread_create(&thread, NULL, show_all, "thread");
    pthread_join(thread, NULL);
    if (fork() == 0) {
        show_all("child");
        execl("/proc/self/exe", "sources", "exec", NULL);
    }
    struct rusage usage;
    show("reaped", wait3(NULL, 0, &usage) + usage.ru_utime.tv_usec + usage.ru_minflt);
}

#include "collect/probes.h"

#include "base/memory.h"
#include "collect/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void unmap_views(struct tally_arena_view *views) {
    for (size_t i = 0; i < arrlenu(views); i++) {
        munmap(views[i].arena, views[i].size);
    }
    arrfree(views);
}

static bool denied(struct error *error) {
    return fail(error, "%m; run tally as the process's own user, or as root if the process changed its user");
}

static bool is_arena(int folder, const char *entry) {
    static const char expected[] = "/memfd:" TALLY_ARENA_FILE " (deleted)";
    char target[sizeof expected + 1] = "";
    return readlinkat(folder, entry, target, sizeof expected) > 0 && strcmp(target, expected) == 0;
}

static bool map_arena(int folder, const char *entry, struct tally_arena_view **views, struct error *error) {
    int fd = openat(folder, entry, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) {
        return denied(error);
    }
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    bool sound = seals > 0 && (seals & F_SEAL_SHRINK) && fstat(fd, &status) == 0 &&
                 (size_t)status.st_size >= sizeof(struct tally_arena);
    void *memory = sound ? mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
    close(fd);
    if (memory == MAP_FAILED) {
        return fail(error, "their memory cannot be mapped");
    }
    arrput(*views, ((struct tally_arena_view){memory, status.st_size}));
    return arrlast(*views).arena->magic == TALLY_ARENA_MAGIC ||
           fail(error, "its libtally is of another version; use the tally that came with it");
}

static bool find_arenas(pid_t pid, struct tally_arena_view **views, struct error *error) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/task/%d/fd", pid, procfs_live_thread(pid).tid);
    DIR *folder = opendir(path);
    if (folder == NULL) {
        return errno == ENOENT ? fail(error, "there is no such process") : denied(error);
    }
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder)) != NULL;) {
        ok = !is_arena(dirfd(folder), entry->d_name) || map_arena(dirfd(folder), entry->d_name, views, error);
    }
    closedir(folder);
    return ok && (*views != NULL || fail(error, "it has none (see <tally/probe.h>), or closed their descriptor"));
}

bool probes_attach(struct probes *probes, pid_t pid, struct error *error) {
    struct tally_arena_view *views = NULL;
    if (!find_arenas(pid, &views, error)) {
        unmap_views(views);
        return fail_within(error, "cannot read the probes of process %d", pid);
    }
    unmap_views(probes->views);
    probes->views = views;
    probes->pid = pid;
    return true;
}

bool probes_is_running(const struct probes *probes) {
    struct task_id *tasks = NULL;
    procfs_list_tasks(probes->pid, &tasks);
    struct task_status first;
    bool running = procfs_status((struct task_id){probes->pid, probes->pid}, &first) &&
                   (first.state != 'Z' || (arrlenu(tasks) > 1 && tasks[1].pid == probes->pid));
    arrfree(tasks);
    return running;
}

static int by_total(const void *left, const void *right) {
    const tally_probe_stats *a = left, *b = right;
    return a->total_ns != b->total_ns ? ORDER(b->total_ns, a->total_ns) : strcmp(a->name, b->name);
}

void probes_read(struct probes *probes) {
    size_t count = arrlenu(probes->views), capacity = count * TALLY_ARENA_PROBES;
    arrsetlen(probes->rows, capacity);
    size_t found = tally_arenas_read(probes->views, count, probes->rows, capacity);
    arrsetlen(probes->rows, found);
    arrsort(probes->rows, by_total);
    for (size_t i = 0; i < count; i++) {
        probes->has_unlisted |= probes->views[i].arena->refused != 0;
    }
}

void probes_reset(const struct probes *probes) {
    for (size_t i = 0; i < arrlenu(probes->views); i++) {
        tally_arena_reset(probes->views[i]);
    }
}

void probes_free(struct probes *probes) {
    unmap_views(probes->views);
    arrfree(probes->rows);
}

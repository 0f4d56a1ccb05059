#include "collect/store.h"

#include "base/folder.h"
#include "base/memory.h"
#include "lib/ticks.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { USUAL_LIMIT_MIB = 1024, NAME_SIZE = 48, MINUTE = 60, LONGEST_UNUSED = 30 * 24 * 60 * MINUTE };

#define SUFFIX ".tally"

/* ---- The folder ---- */

/* Or NULL. Free it. */
static char *folder_path(struct error *why) {
    const char *chosen = getenv("TALLY_TRANSLATIONS");
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (chosen != NULL && strcmp(chosen, "off") == 0) {
        fail(why, "TALLY_TRANSLATIONS is off; unset it, or set it to a folder");
        return NULL;
    }
    fail(why, "there is no home folder; set TALLY_TRANSLATIONS to a folder");
    return chosen != NULL && chosen[0] != '\0' ? xstrdup(chosen)
           : cache != NULL && cache[0] == '/'  ? xformat("%s/tally/translations", cache)
           : home != NULL && home[0] == '/'    ? xformat("%s/.cache/tally/translations", home)
                                               : NULL;
}

static bool is_private(const struct stat *status) {
    return status->st_uid == geteuid() && (status->st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/* Under sudo, HOME may be another user's, who could not use or remove what root leaves there. */
static bool lies_in_own_folder(const char *path) {
    char *parent = xstrdup(path);
    struct stat status = {0};
    char *slash = NULL;
    while ((slash = strrchr(parent, '/')) != NULL && slash != parent && (*slash = '\0', stat(parent, &status) != 0)) {
    }
    free(parent);
    return geteuid() != 0 || status.st_uid == 0 || getenv("TALLY_TRANSLATIONS") != NULL;
}

static int open_folder(const char *path, bool makes_it, struct error *why) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && makes_it && lies_in_own_folder(path) && folder_make_parents(path)) {
        mkdir(path, S_IRWXU);
        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) {
        fail(why, "cannot open %s: %m; set TALLY_TRANSLATIONS to another folder", path);
    } else if (!is_private(&status)) {
        fail(why, "others can write to %s, so it is not used; make it yours, and run `chmod go-w` on it", path);
        close(fd);
        fd = -1;
    }
    return fd;
}

static bool read_limit(uint64_t *limit, struct error *error) {
    const char *text = getenv("TALLY_TRANSLATIONS_MIB");
    char *end = NULL;
    unsigned long mib = text != NULL && text[0] != '\0' ? strtoul(text, &end, 10) : USUAL_LIMIT_MIB;
    *limit = (uint64_t)mib << 20;
    return ((end == NULL || *end == '\0') && mib <= UINT32_MAX) ||
           fail(error, "TALLY_TRANSLATIONS_MIB must be a whole number, not '%s'", text);
}

bool store_open(struct store *store, struct error *error) {
    store->fd = -1;
    if (!read_limit(&store->limit, error)) {
        return false;
    }
    struct error ignored;
    char *path = folder_path(&ignored);
    store->fd = path != NULL ? open_folder(path, true, &ignored) : -1;
    free(path);
    return true;
}

void store_close(struct store *store) {
    if (store->fd >= 0) {
        close(store->fd);
    }
}

/* ---- Entries ---- */

static const char *entry_name(char name[NAME_SIZE], uint64_t key) {
    snprintf(name, NAME_SIZE, "%016" PRIx64 SUFFIX, key);
    return name;
}

static const char *link_name(char name[NAME_SIZE], uint64_t key) {
    snprintf(name, NAME_SIZE, "%016" PRIx64 SUFFIX ".whole", key);
    return name;
}

static bool hash_file(int fd, size_t size, uint64_t key, XXH64_hash_t *checksum) {
    void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (bytes != MAP_FAILED) {
        *checksum = XXH3_64bits_withSeed(bytes, size, key);
        munmap(bytes, size);
    }
    return bytes != MAP_FAILED;
}

static bool is_whole(int fd, off_t size, uint64_t key) {
    XXH64_hash_t said = 0, checksum = 0;
    size -= sizeof said;
    return size > 0 && pread(fd, &said, sizeof said, size) == sizeof said && hash_file(fd, size, key, &checksum) &&
           said == checksum;
}

/* Hashing a large entry takes longer than many a run. So a symbolic link beside it says that it was whole when it had
 * this inode and time of change, which no write leaves alone, and in this boot, since a crash may lose its data. */
static char *describe_state(const struct stat *status) {
    char boot[40] = "";
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    bool is_known = read(fd, boot, sizeof boot - 4) > 0;
    close(fd);
    return is_known
               ? xformat("%s %ju %ju", boot, (uintmax_t)status->st_ino, (uintmax_t)tally_timespec_ns(status->st_ctim))
               : NULL;
}

/* A write in the same tick of the file system's clock would leave the time as it is. */
static bool has_settled(const struct stat *status) {
    uint64_t tick_ns = status->st_ctim.tv_nsec != 0 ? 20000000 : 2000000000;
    return tally_timespec_ns(status->st_ctim) + tick_ns < tally_clock_ns(CLOCK_REALTIME);
}

static bool is_known_whole(const struct store *store, int fd, const struct stat *status, uint64_t key) {
    char name[NAME_SIZE], said[4 * NAME_SIZE] = "";
    char *state = has_settled(status) ? describe_state(status) : NULL;
    bool is_vouched_for = readlinkat(store->fd, link_name(name, key), said, sizeof said - 1) > 0 && state != NULL &&
                          strcmp(said, state) == 0;
    bool whole = is_vouched_for || is_whole(fd, status->st_size, key);
    if (whole && !is_vouched_for && state != NULL) {
        unlinkat(store->fd, name, 0);
        whole |= symlinkat(state, store->fd, name) == 0;
    }
    free(state);
    return whole;
}

int store_get(const struct store *store, uint64_t key) {
    char name[NAME_SIZE];
    int fd =
        store->fd >= 0 ? openat(store->fd, entry_name(name, key), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (fd < 0) {
        return -1;
    }
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || !is_private(&status) ||
        (uint64_t)status.st_size > store->limit || !is_known_whole(store, fd, &status, key)) {
        close(fd);
        return -1;
    }
    if (status.st_mtime + 60 * MINUTE < time(NULL)) { /* its age is that of its last use, to the hour */
        futimens(fd, NULL);
    }
    return fd;
}

static const char *draft_name(char name[2 * NAME_SIZE], uint64_t key, pid_t writer) {
    snprintf(name, (size_t)2 * NAME_SIZE, "%016" PRIx64 SUFFIX ".%d", key, writer);
    return name;
}

int store_begin(const struct store *store, uint64_t key, pid_t writer) {
    char draft[2 * NAME_SIZE];
    int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
    return store->fd >= 0 ? openat(store->fd, draft_name(draft, key, writer), flags, S_IRUSR | S_IWUSR) : -1;
}

void store_abandon(const struct store *store, uint64_t key, pid_t writer) {
    char draft[2 * NAME_SIZE];
    unlinkat(store->fd, draft_name(draft, key, writer), 0);
}

/* An entry is never changed in place, since others may have it mapped. A rename onto a name that is taken would make
 * ext4 write the new file out at once. */
int store_finish(const struct store *store, uint64_t key, pid_t writer, int fd) {
    char name[NAME_SIZE], draft[2 * NAME_SIZE];
    int entry = openat(store->fd, draft_name(draft, key, writer), O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    struct stat status;
    XXH64_hash_t checksum = 0;
    bool whole = fstat(fd, &status) == 0 && (uint64_t)status.st_size < store->limit &&
                 hash_file(fd, status.st_size, key, &checksum) &&
                 pwrite(fd, &checksum, sizeof checksum, status.st_size) == sizeof checksum;
    if (whole) {
        store_remove(store, key);
    }
    if (!whole || renameat(store->fd, draft, store->fd, entry_name(name, key)) != 0) {
        store_abandon(store, key, writer);
    }
    return entry;
}

void store_remove(const struct store *store, uint64_t key) {
    char name[NAME_SIZE];
    if (store->fd >= 0) {
        unlinkat(store->fd, entry_name(name, key), 0);
        unlinkat(store->fd, link_name(name, key), 0);
    }
}

/* ---- Its size ---- */

struct entry {
    char name[2 * NAME_SIZE];
    struct timespec used;
    uint64_t size;
    bool is_draft;
};

static int newest_first(const void *one, const void *other) {
    const struct timespec *a = &((const struct entry *)one)->used, *b = &((const struct entry *)other)->used;
    return a->tv_sec != b->tv_sec ? ORDER(b->tv_sec, a->tv_sec) : ORDER(b->tv_nsec, a->tv_nsec);
}

/* An stb_ds array. The user may have chosen a folder with other files in it. */
static struct entry *list_entries(int folder) {
    struct entry *entries = NULL;
    DIR *list = fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    for (const struct dirent *file; list != NULL && (file = readdir(list)) != NULL;) {
        struct entry entry = {0};
        struct stat status;
        size_t digits = strspn(file->d_name, "0123456789abcdef");
        entry.is_draft = fnmatch(SUFFIX ".+([0-9])", file->d_name + digits, FNM_EXTMATCH) == 0;
        if (digits == 2 * sizeof(uint64_t) && (entry.is_draft || strcmp(file->d_name + digits, SUFFIX) == 0) &&
            snprintf(entry.name, sizeof entry.name, "%s", file->d_name) < (int)sizeof entry.name &&
            fstatat(folder, entry.name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            entry.used = status.st_mtim;
            entry.size = status.st_size;
            arrput(entries, entry);
        }
    }
    if (list != NULL) {
        closedir(list);
    }
    arrsort(entries, newest_first);
    return entries;
}

void store_trim(const struct store *store) {
    struct entry *entries = store->fd >= 0 ? list_entries(store->fd) : NULL;
    time_t now = time(NULL);
    uint64_t total = 0;
    for (const struct entry *entry = entries; entry < arrend(entries); entry++) {
        total += entry->size;
        if (total > store->limit || entry->used.tv_sec + (entry->is_draft ? 10 * MINUTE : LONGEST_UNUSED) < now) {
            entry->is_draft ? (void)unlinkat(store->fd, entry->name, 0)
                            : store_remove(store, strtoull(entry->name, NULL, 16));
        }
    }
    arrfree(entries);
}

bool store_describe(struct error *finding) {
    uint64_t limit = 0, total = 0;
    char *path = read_limit(&limit, finding) ? folder_path(finding) : NULL;
    int fd = path != NULL ? open_folder(path, false, finding) : -1;
    bool works = fd >= 0 || (path != NULL && errno == ENOENT);
    struct entry *entries = fd >= 0 ? list_entries(fd) : NULL;
    for (size_t i = 0; i < arrlenu(entries); i++) {
        total += entries[i].size;
    }
    if (works) {
        fail(finding, "%.1f of %" PRIu64 " MiB in %s", (double)total / (1 << 20), limit >> 20, path);
    }
    store_close(&(struct store){fd});
    arrfree(entries);
    free(path);
    return works;
}

/* A folder's entries, in the order of their names. A file system has them in the order in which they were made, or in
 * that of a hash with a random seed.
 *
 * All are read when the program asks for the first. That leaves the descriptor at its end, so an offset of 0 shows that
 * it is new or rewound. */
#include "engine/linux/lifelines.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_ROOM = 64 << 10, LONGEST_RECORD = sizeof(struct dirent64) + 8 };

/* It stays until the next with the same descriptor. */
struct listing {
    int fd;
    uint64_t device, inode;
    bool has_ids;  /* its names are those of processes or threads */
    char *records; /* they fill at most half of the room, and `order` follows them */
    size_t room;
    uint32_t *order; /* their offsets */
    uint32_t count, next;
};

static const struct dirent64 *record_at(const struct listing *listing, uint32_t index) {
    return (const struct dirent64 *)(listing->records + listing->order[index]);
}

static bool comes_before(const struct listing *listing, uint32_t a, uint32_t b) {
    return strcmp(record_at(listing, a)->d_name, record_at(listing, b)->d_name) < 0;
}

static void swap(struct listing *listing, uint32_t a, uint32_t b) {
    uint32_t offset = listing->order[a];
    listing->order[a] = listing->order[b];
    listing->order[b] = offset;
}

static void sift_down(struct listing *listing, uint32_t parent, uint32_t end) {
    for (uint32_t child; (child = 2 * parent + 1) < end; parent = child) {
        child += child + 1 < end && comes_before(listing, child, child + 1);
        if (!comes_before(listing, parent, child)) {
            return;
        }
        swap(listing, parent, child);
    }
}

static void sort(struct listing *listing) {
    for (uint32_t parent = listing->count / 2; parent-- > 0;) {
        sift_down(listing, parent, listing->count);
    }
    for (uint32_t end = listing->count; end-- > 1;) {
        swap(listing, 0, end);
        sift_down(listing, 0, end);
    }
}

static void grow(struct listing *listing, size_t size) {
    char *old = listing->records;
    size_t old_room = listing->room;
    listing->room = old != NULL ? 4 * old_room : FIRST_ROOM;
    listing->records = allocate_sparse_pages(listing->room);
    if (old != NULL) {
        memcpy(listing->records, old, size);
        free_pages(old, old_room);
    }
}

/* The kernel may wait for a file system that this process serves, so the lock is not held meanwhile. */
static long read_all(struct listing *listing) {
    size_t size = 0;
    for (long part = 1; part != 0; size += part) {
        if (size + LONGEST_RECORD > listing->room / 2) {
            grow(listing, size);
        }
        engine_unlock();
        part = sys(SYS_getdents64, listing->fd, listing->records + size, listing->room / 2 - size);
        engine_lock();
        if (part < 0) {
            return part;
        }
    }
    size = lifelines_hide(listing->fd, listing->records, (long)size);
    listing->order = (uint32_t *)(listing->records + size);
    for (size_t at = 0; at < size; at += record_at(listing, listing->count++)->d_reclen) {
        listing->order[listing->count] = at;
    }
    return 0;
}

static struct listing *find(int fd) {
    for (uint32_t i = 0; i < repeat.listings.count; i++) {
        if (ARRAY_AT(&repeat.listings, struct listing, i)->fd == fd) {
            return ARRAY_AT(&repeat.listings, struct listing, i);
        }
    }
    return NULL;
}

static bool is_of(const struct listing *listing, const struct stat *status) {
    return listing != NULL && listing->device == status->st_dev && listing->inode == status->st_ino;
}

static long begin(int fd, const struct stat *status) {
    struct listing *row = find(fd);
    row = row != NULL ? row : ARRAY_PUSH(&repeat.listings, struct listing);
    struct listing listing = {fd, status->st_dev, status->st_ino, .records = row->records, .room = row->room};
    *row = (struct listing){fd};
    long result = read_all(&listing);
    struct text path;
    if (status->st_dev != repeat.run->proc_device) {
        sort(&listing);
    } else if (strcmp(files_path_of(fd, &path), "/proc") == 0 || ends_with(path.bytes, "/task")) {
        listing.has_ids = true;
        if (path.length == strlen("/proc")) {
            note_variation(VARIATION_PROCESS_LIST);
        }
    }
    if (row->records != NULL) { /* another thread has begun one too */
        free_pages(row->records, row->room);
    }
    *row = listing;
    return result;
}

/* False if the program is not to see it. */
static bool show_name(const struct listing *listing, const char *real, struct text *name) {
    const char *end = real;
    uint64_t id = listing->has_ids ? parse_number(&end, 10) : 0;
    text_set(name, id != 0 ? "" : real);
    if (id != 0) {
        text_add_number(name, id_from_real((int32_t)id));
    }
    return names_show(name) || !names_is_diverted(name->bytes);
}

/* The older call has the type last. */
static long write_records(const struct syscall *call, struct listing *listing) {
    size_t name_at = offsetof(struct dirent64, d_name) - (call->number == OLD_GETDENTS);
    uint32_t written = 0;
    for (struct text name; listing->next < listing->count; listing->next++) {
        const struct dirent64 *real = record_at(listing, listing->next);
        if (!show_name(listing, real->d_name, &name)) {
            continue;
        }
        union {
            struct dirent64 entry;
            char bytes[sizeof(struct dirent64) + sizeof name.bytes];
        } record;
        size_t size = (offsetof(struct dirent64, d_name) + name.length + sizeof(uint64_t)) & -sizeof(uint64_t);
        if (written + size > (uint32_t)call->arguments[2]) {
            return written != 0 ? (long)written : -EINVAL;
        }
        memset(record.bytes, 0, size);
        record.entry.d_ino = real->d_ino;
        record.entry.d_off = listing->next + 1;
        record.entry.d_reclen = size;
        record.bytes[call->number == OLD_GETDENTS ? size - 1 : offsetof(struct dirent64, d_type)] = (char)real->d_type;
        memcpy(record.bytes + name_at, name.bytes, name.length);
        if (!guest_write_locked(call->arguments[1] + written, &record, size)) {
            return written != 0 ? (long)written : -EFAULT;
        }
        written += size;
    }
    return written;
}

long repeat_getdents(struct syscall *call) {
    int fd = (int)call->arguments[0];
    struct stat status;
    file_log_listing(fd);
    if (sys(SYS_fstat, fd, &status) != 0 || !S_ISDIR(status.st_mode)) {
        return syscall_pass(call);
    }
    engine_lock();
    long result = sys(SYS_lseek, fd, 0, SEEK_CUR) == 0 ? begin(fd, &status) : 0;
    struct listing *listing = find(fd);
    bool is_known = is_of(listing, &status);
    result = result == 0 && is_known ? write_records(call, listing) : result;
    engine_unlock();
    return is_known ? result : syscall_pass(call);
}

/* For telldir and seekdir. */
long repeat_lseek(struct syscall *call) {
    int fd = (int)call->arguments[0], whence = (int)call->arguments[2];
    int64_t offset = (int64_t)call->arguments[1];
    struct stat status;
    engine_lock();
    struct listing *listing = find(fd);
    bool is_own = listing != NULL && (whence == SEEK_SET ? offset > 0 : whence == SEEK_CUR && offset == 0) &&
                  sys(SYS_fstat, fd, &status) == 0 && is_of(listing, &status);
    if (is_own && sys(SYS_lseek, fd, 0, SEEK_CUR) == 0) {
        is_own = whence == SEEK_SET && begin(fd, &status) == 0;
    }
    if (is_own && whence == SEEK_SET) {
        listing->next = offset < listing->count ? offset : listing->count;
    }
    offset = is_own && whence == SEEK_CUR ? listing->next : offset;
    engine_unlock();
    return is_own ? offset : syscall_pass(call);
}

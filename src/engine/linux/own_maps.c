/* /proc/self/maps without the engine, whose mappings differ with what it has saved. Many programs parse this file:
 * glibc does, to find the first thread's stack. The program gets a memfd in its place. */
#include "engine/linux/own_maps.h"

#include "engine/core/state.h"
#include "engine/linux/filters.h"
#include "engine/linux/maps.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct listing {
    int fd;
    uint64_t size;
    struct text unwritten;
};

static void flush(struct listing *listing) {
    sys(SYS_pwrite64, listing->fd, listing->unwritten.bytes, listing->unwritten.length, listing->size);
    listing->size += listing->unwritten.length;
    listing->unwritten.length = 0;
}

static void put(struct listing *listing, char byte) {
    if (listing->unwritten.length == sizeof listing->unwritten.bytes) {
        flush(listing);
    }
    listing->unwritten.bytes[listing->unwritten.length++] = byte;
}

static void put_address(struct listing *listing, uint64_t address) {
    for (int shift = 60; shift >= 0; shift -= 4) {
        if (shift < 32 || address >> shift != 0) {
            put(listing, "0123456789abcdef"[address >> shift & 15]);
        }
    }
}

/* ASLR may have put the engine in the stack's room to grow. Only the stack reaches the top of that with no hole. */
static bool is_programs(const struct area *area, uint64_t start) {
    return !(area->flags & AREA_ENGINE) &&
           (!(area->flags & AREA_GROWS) || sys(SYS_msync, start, area->end - start, MS_ASYNC) == 0);
}

/* The kernel joins anonymous memory of the engine's to the program's, where they touch. */
static struct range programs_part(struct range whole) {
    const struct area *area = maps_from(whole.start);
    struct range part = {area->start > whole.start ? area->start : whole.start};
    for (part.end = part.start; part.end < whole.end && area->start <= part.end && is_programs(area, part.end);
         area = area->next) {
        part.end = area->end < whole.end ? area->end : whole.end;
    }
    return part;
}

/* What the kernel maps by itself lies at random addresses. */
static bool is_kernels(const char *line) {
    return ends_with(line, "[vvar]") || ends_with(line, "[vvar_vclock]") || ends_with(line, "[vsyscall]") ||
           ends_with(line, "[aio] (deleted)");
}

static void put_path(struct listing *listing, const char *real) {
    struct text path;
    text_set(&path, real);
    EACH_TOOL(tool, path_to_program) {
        tool->path_to_program(&path);
    }
    for (size_t i = 0; i < path.length; i++) {
        put(listing, path.bytes[i]);
    }
}

static void put_line(struct listing *listing, const char *line) {
    struct range range = {parse_number(&line, 16)};
    line++;
    range.end = parse_number(&line, 16);
    range = is_kernels(line) && !process.has_fixed_layout ? range : programs_part(range);
    if (range.start < range.end) {
        put_address(listing, range.start);
        put(listing, '-');
        put_address(listing, range.end);
        for (; *line != '\0' && *line != '/'; line++) {
            put(listing, *line);
        }
        put_path(listing, line);
        put(listing, '\n');
    }
}

static void write_listing(int real, int stand_in) {
    struct listing listing = {stand_in};
    char bytes[3 * PATH_MAX];
    size_t held = 0;
    for (long size; (size = sys(SYS_read, real, bytes + held, sizeof bytes - held)) > 0;) {
        size_t line = 0;
        held += size;
        for (size_t i = 0; i < held; i++) {
            if (bytes[i] == '\n') {
                bytes[i] = '\0';
                put_line(&listing, bytes + line);
                line = i + 1;
            }
        }
        held -= line;
        memmove(bytes, bytes + line, held);
    }
    flush(&listing);
    sys(SYS_ftruncate, stand_in, listing.size);
}

static uint32_t inode_of(int fd) {
    struct stat status = {0};
    return sys(SYS_fstat, fd, &status) == 0 && status.st_nlink == 0 ? (uint32_t)status.st_ino : NONE;
}

void own_maps_replace(int fd) {
    engine_lock();
    struct lifted_limits limits = limit_lift();
    int stand_in = (int)sys(SYS_memfd_create, "maps", MFD_CLOEXEC);
    if (stand_in >= 0) {
        write_listing(fd, stand_in);
        sys(SYS_dup3, stand_in, fd, sys(SYS_fcntl, fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
        sys(SYS_close, stand_in);
        *map_place(&process.listings, fd) = inode_of(fd);
        process.fresh_listing = fd + 1;
        syscall_divert(SYS_read);
        syscall_divert(SYS_pread64);
    }
    limit_restore(&limits);
    engine_unlock();
}

static void refresh(const struct syscall *call) {
    int fd = (int)call->arguments[0];
    uint32_t *inode = map_place(&process.listings, fd);
    if (*inode != inode_of(fd)) {
        *inode = NONE;
    } else if ((call->number == SYS_read ? sys(SYS_lseek, fd, 0, SEEK_CUR) : (long)call->arguments[3]) == 0) {
        struct lifted_limits limits = limit_lift();
        int real = sys_open_to_read(OWN_PROC "/maps");
        if (real >= 0) {
            write_listing(real, fd);
            sys(SYS_close, real);
        }
        limit_restore(&limits);
    }
}

/* The kernel's file shows the map as it is when a read starts from the top. */
long filter_read(struct syscall *call) {
    int fd = (int)call->arguments[0];
    if (process.listings.count != 0 && fd >= 0) {
        engine_lock();
        if (map_get(&process.listings, fd) != NONE && process.fresh_listing != fd + 1) {
            refresh(call);
        }
        process.fresh_listing = 0;
        engine_unlock();
    }
    return syscall_forward(call);
}

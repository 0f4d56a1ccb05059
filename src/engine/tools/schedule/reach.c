/* Which descriptors lead out of the run. Taking one for the outside is always safe: it only keeps time from jumping. */
#include "engine/linux/files.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/syscalls.h"

#include <string.h>
#include <sys/socket.h>

void reach_note_inherited(void) {
    enum { DESCRIPTORS = 64 };
    struct stat status = {0};
    for (int fd = 0, count = 0; fd < DESCRIPTORS && count < MOST_INHERITED; fd++) {
        if (sys(SYS_fstat, fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))) {
            roster->inherited[count++] = (struct inherited){status.st_dev, status.st_ino};
        }
    }
    int ends[2];
    if (sys(SYS_pipe2, ends, O_CLOEXEC) == 0) {
        sys(SYS_fstat, ends[0], &status);
        roster->pipe_device = status.st_dev;
        sys(SYS_close, ends[0]);
        sys(SYS_close, ends[1]);
    }
}

bool reach_is_inherited(const struct stat *status) {
    for (int i = 0; i < MOST_INHERITED; i++) {
        if (roster->inherited[i].inode == status->st_ino && roster->inherited[i].device == status->st_dev) {
            return true;
        }
    }
    return false;
}

bool reach_is_unnamed_pipe(const struct stat *status) {
    return status->st_dev == roster->pipe_device;
}

/* Anyone could connect to one that listens, and data on a network may be held up by a timer of real time. */
static bool socket_is_inside(int fd) {
    int listens = true;
    struct ucred peer = {0};
    sys(SYS_getsockopt, fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
    sys(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return !listens && peer.pid != 0 && roster_find_family(peer.pid) != NULL;
}

static bool is_inside(int fd, int depth);

/* Its entry in /proc has a line that begins with "tfd:" for each descriptor that it watches. */
static bool all_watched_are_inside(int fd, int depth) {
    struct text text;
    text_set(&text, OWN_PROC "/fdinfo/");
    int info = sys_open_to_read(text_add_number(&text, (uint32_t)fd));
    text_read(&text, info);
    bool inside = text.length > 0 && sys(SYS_read, info, &(char){0}, 1) == 0;
    sys(SYS_close, info);
    for (const char *at = text.bytes; inside && *at != '\0'; at++) {
        if (starts_with(at, "\ntfd:")) {
            for (at += strlen("\ntfd:"); *at == ' '; at++) {
            }
            inside = is_inside((int)parse_number(&at, 10), depth + 1);
        }
    }
    return inside;
}

static bool is_inside(int fd, int depth) {
    enum { DEEPEST_EPOLL = 4 };
    static const char *const own_kinds[] = {"[eventfd]", "[timerfd]", "[signalfd]", "[pidfd]"};
    struct stat status;
    if (sys(SYS_fstat, fd, &status) != 0 || reach_is_inherited(&status) || S_ISCHR(status.st_mode)) {
        return false;
    }
    if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) {
        return S_ISFIFO(status.st_mode) ? reach_is_unnamed_pipe(&status) : socket_is_inside(fd);
    }
    struct text path;
    if (!starts_with(files_path_of(fd, &path), "anon_inode:")) {
        return path.length != 0;
    }
    for (size_t i = 0; i < COUNT_OF(own_kinds); i++) {
        if (ends_with(path.bytes, own_kinds[i])) {
            return true;
        }
    }
    return ends_with(path.bytes, "[eventpoll]") && depth < DEEPEST_EPOLL && all_watched_are_inside(fd, depth);
}

bool reach_is_inside(int fd) {
    return is_inside(fd, 0);
}

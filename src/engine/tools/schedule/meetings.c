/* Calls that wait for another party: connections, named pipes, file locks and message queues. */
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/sockets.h"
#include "engine/tools/schedule/syscalls.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ipc.h>

static bool may_be_outside(struct wait *wait) {
    (void)wait;
    return false;
}

static long attempt_and_wait(struct wait *wait) {
    long result = wait->attempt(wait);
    return result == WOULD_BLOCK ? turn_wait(wait) : result;
}

/* ---- Sockets ---- */

/* TCP goes by real time to hold small writes back, to pace large ones and to size its buffers. These options keep it
 * from that, and accepted sockets inherit them. The system may allow only smaller buffers. */
static void send_at_once(int fd) {
    enum { BUFFER = 4 << 20 };
    static const char unpaced[] = "reno";
    sys(SYS_setsockopt, fd, IPPROTO_TCP, TCP_CONGESTION, unpaced, strlen(unpaced));
    sys(SYS_setsockopt, fd, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
    sys(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDBUF, &(int){BUFFER}, sizeof(int));
    sys(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVBUF, &(int){BUFFER}, sizeof(int));
    roster->has_connections = true;
}

long schedule_listen(struct syscall *call) {
    int fd = (int)call->arguments[0];
    union address address = {0};
    long result = schedule_pass(call);
    if (result == 0 && socket_is_tcp(fd) && sys(SYS_getsockname, fd, &address, &(socklen_t){sizeof address}) == 0) {
        port_set_add(roster->listening, address.v4.sin_port);
        sys(SYS_setsockopt, fd, SOL_SOCKET, SO_REUSEADDR, &(int){true}, sizeof(int)); /* for the next run's sake */
        send_at_once(fd);
    }
    return result;
}

/* A refusal may mean that a server outside is yet to start, so the program's next sleep must really last. */
static void note_peer(const struct syscall *call, long result) {
    int fd = (int)call->arguments[0];
    union address address = address_given(call);
    struct ucred peer = {0};
    if (address.family == AF_UNIX) {
        sys(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
        if (result == 0 && peer.pid != 0 && roster_find_family(peer.pid) == NULL) {
            roster->has_outside_peer = true;
            roster_note_outside(VARIATION_OUTSIDE);
        }
    } else if (socket_is_tcp(fd) && address.family != AF_UNSPEC) {
        if (address_is_loopback(&address) && port_set_has(roster->listening, address.v4.sin_port)) {
            ports_note_client(fd);
            send_at_once(fd);
        } else if ((result == 0 || result == -EINPROGRESS) && !(transfers_poll(fd, POLLOUT) & POLLERR)) {
            roster->has_outside_peer = true;
            roster_note_outside(VARIATION_OUTSIDE);
        } else {
            roster->met_outside = true;
        }
    }
}

bool meetings_has_outside_peer(int fd) {
    union address own = {0}, peer = {0};
    struct stat status;
    if (sys(SYS_getpeername, fd, &peer, &(socklen_t){sizeof peer}) != 0 || sys(SYS_fstat, fd, &status) != 0 ||
        reach_is_inherited(&status)) {
        return false;
    }
    sys(SYS_getsockname, fd, &own, &(socklen_t){sizeof own});
    return peer.family == AF_UNIX ? !reach_is_inside(fd)
                                  : !port_set_has(roster->listening, own.v4.sin_port) &&
                                        !port_set_has(roster->listening, peer.v4.sin_port);
}

struct socket_wait {
    struct wait wait;
    int fd;
    long flags;
    bool is_under_way;
};

static long attempt_connect(struct wait *wait) {
    struct socket_wait *own = (struct socket_wait *)wait;
    if (own->is_under_way && transfers_poll(own->fd, POLLOUT) == 0) {
        return WOULD_BLOCK;
    }
    long result = transfers_pass_at_once(wait->call, own->fd, own->flags);
    if (!own->is_under_way) {
        note_peer(wait->call, result);
    }
    if (result == -EINPROGRESS || result == -EALREADY) {
        own->is_under_way = true;
        return transfers_poll(own->fd, POLLOUT) != 0 ? attempt_connect(wait) : WOULD_BLOCK;
    }
    return result == -EAGAIN && socket_option(own->fd, SO_DOMAIN) == AF_UNIX ? WOULD_BLOCK : result;
}

static long attempt_accept(struct wait *wait) {
    const struct socket_wait *own = (const struct socket_wait *)wait;
    return transfers_poll(own->fd, POLLIN) != 0 ? schedule_socket_name(wait->call) : WOULD_BLOCK;
}

static long wait_at_socket(struct syscall *call, long attempt(struct wait *), int events, long ran_out) {
    int fd = (int)call->arguments[0];
    uint64_t deadline = transfers_deadline(fd, events);
    struct socket_wait own = {{call, attempt, may_be_outside, ON_DATA | ON_ROOM, deadline, ran_out, deadline == NEVER},
                              fd,
                              sys(SYS_fcntl, fd, F_GETFL)};
    return attempt_and_wait(&own.wait);
}

static bool blocks(int fd) {
    long flags = sys(SYS_fcntl, fd, F_GETFL);
    return flags >= 0 && !(flags & O_NONBLOCK);
}

long schedule_connect(struct syscall *call) {
    union address address = address_given(call);
    ports_translate(call, &address);
    ports_before_datagram((int)call->arguments[0], &address);
    if (blocks((int)call->arguments[0])) {
        return wait_at_socket(call, attempt_connect, POLLOUT, -EINPROGRESS);
    }
    long result = schedule_pass(call);
    note_peer(call, result);
    return result;
}

long schedule_accept(struct syscall *call) {
    int fd = (int)call->arguments[0];
    return blocks(fd) && socket_option(fd, SO_ACCEPTCONN) ? wait_at_socket(call, attempt_accept, POLLIN, -EAGAIN)
                                                          : schedule_socket_name(call);
}

/* ---- Named pipes ---- */

struct pipe_wait {
    struct wait wait;
    int fd; /* of a reader, which must be open for a writer to come */
};

static long open_at_once(const struct syscall *made) {
    struct syscall call = *made;
    call.arguments[2] |= O_NONBLOCK;
    call.made_as = NULL;
    long fd = schedule_pass(&call);
    if (fd >= 0) {
        sys(SYS_fcntl, fd, F_SETFL, made->arguments[2]);
    }
    return fd;
}

/* An empty pipe reads as ended until it has a writer. */
static long attempt_opening(struct wait *wait) {
    const struct pipe_wait *own = (const struct pipe_wait *)wait;
    if (own->fd < 0) {
        long fd = open_at_once(wait->call);
        return fd == -ENXIO ? WOULD_BLOCK : fd;
    }
    int spare[2] = {-1, -1};
    sys(SYS_pipe2, spare, O_CLOEXEC);
    bool has_writer =
        transfers_poll(own->fd, POLLIN) != 0 || sys(SYS_tee, own->fd, spare[1], 1, SPLICE_F_NONBLOCK) != 0;
    sys(SYS_close, spare[0]);
    sys(SYS_close, spare[1]);
    return has_writer ? own->fd : WOULD_BLOCK;
}

long schedule_open(struct syscall *call) {
    const uint64_t *a = call->arguments;
    struct stat status;
    if (is_alone() || (a[2] & (O_NONBLOCK | O_PATH | O_DIRECTORY | O_RDWR | O_EXCL)) ||
        sys(SYS_newfstatat, a[0], a[1], &status, 0) != 0 || !S_ISFIFO(status.st_mode) ||
        reach_is_unnamed_pipe(&status)) {
        return schedule_pass(call);
    }
    struct pipe_wait own = {{call, attempt_opening, may_be_outside, ON_DATA, NEVER, .restarts = true}, -1};
    if (!(a[2] & O_WRONLY) && (own.fd = (int)open_at_once(call)) < 0) {
        return own.fd;
    }
    long result = attempt_and_wait(&own.wait);
    if (result < 0) {
        sys(SYS_close, own.fd);
    }
    return result;
}

/* ---- Calls that have a way to say "do not wait" ---- */

struct busy_wait {
    struct wait wait;
    long busy; /* the result that says that it would have waited */
};

static long attempt_if_free(struct wait *wait) {
    long result = schedule_pass(wait->call);
    return result == ((struct busy_wait *)wait)->busy ? WOULD_BLOCK : result;
}

static long wait_while_busy(struct syscall *call, long busy, bool is_lock) {
    struct busy_wait own = {
        {call, attempt_if_free, is_lock ? may_be_outside : NULL, ON_DATA, NEVER, .restarts = is_lock}, busy};
    return attempt_and_wait(&own.wait);
}

long schedule_lock(struct syscall *call) {
    struct syscall at_once = *call;
    int command = (int)call->arguments[1];
    at_once.arguments[1] = call->number == SYS_flock ? command | LOCK_NB
                           : command == F_SETLKW     ? F_SETLK
                           : command == F_OFD_SETLKW ? F_OFD_SETLK
                                                     : command;
    if ((int)at_once.arguments[1] != command) {
        return wait_while_busy(&at_once, -EAGAIN, true);
    }
    long result = schedule_pass(call);
    if (result == -EAGAIN) {
        polls_note_vain(&(struct wait){call});
    }
    return result;
}

long schedule_message(struct syscall *call) {
    struct syscall at_once = *call;
    uint64_t *flags = &at_once.arguments[call->number == SYS_msgsnd ? 3 : 4];
    if (*flags & IPC_NOWAIT) {
        return schedule_pass(call);
    }
    *flags |= IPC_NOWAIT;
    return wait_while_busy(&at_once, call->number == SYS_msgsnd ? -EAGAIN : -ENOMSG, false);
}

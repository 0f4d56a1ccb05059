/* Reads and writes. One that could block is made while its descriptor does not, and a write goes on until all of it is
 * done, as it would in the kernel. */
#include "engine/linux/files.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/choice.h"
#include "engine/tools/schedule/sockets.h"
#include "engine/tools/schedule/syscalls.h"

#include <limits.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

struct transfer {
    struct wait wait;
    int fd, events;
    long flags;
    bool is_shared;    /* with the outside, which must not find the descriptor changed */
    bool is_insistent; /* it goes on after a part */
    bool is_paced;     /* it sends a part at a time, and lets the reader have each */
    uint64_t done;
};

/* Well below the least that a TCP socket takes at once. */
enum { PACED_PART = 1 << 16 };

int transfers_poll(int fd, int events) {
    struct pollfd polled = {fd, (short)events};
    while (sys(SYS_ppoll, &polled, 1, &(struct timespec){0}) == -EINTR) {
    }
    return fd < 0 ? POLLNVAL : polled.revents;
}

long transfers_pass_at_once(struct syscall *call, int fd, long flags) {
    sys(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);
    long result = schedule_pass(call);
    sys(SYS_fcntl, fd, F_SETFL, flags);
    return result;
}

uint64_t transfers_deadline(int fd, int events) {
    struct timeval given = {0};
    uint64_t time = 0;
    sys(SYS_getsockopt, fd, SOL_SOCKET, events == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO, &given,
        &(socklen_t){sizeof given});
    return time_from_timeval(given, &time) && time != 0 ? roster->now + time : NEVER;
}

/* Its MSG_* flags. */
static unsigned flags_of(const struct syscall *call) {
    switch (call->number) {
    case SYS_recvmsg:
    case SYS_sendmsg:
        return call->arguments[2];
    case SYS_recvfrom:
    case SYS_sendto:
    case SYS_recvmmsg:
    case SYS_sendmmsg:
        return call->arguments[3];
    case SYS_preadv2:
    case SYS_pwritev2:
        return call->arguments[5] & RWF_NOWAIT ? MSG_DONTWAIT : 0;
    default:
        return 0;
    }
}

static bool has_one_buffer(const struct syscall *call) {
    return call->number == SYS_read || call->number == SYS_write || call->number == SYS_recvfrom ||
           call->number == SYS_sendto;
}

static bool has_message(const struct syscall *call) {
    return call->number == SYS_sendmsg || call->number == SYS_recvmsg;
}

/* The rest of the buffer that has its byte number `done`. Empty if there is none. */
static struct iovec rest_of(const struct syscall *call, uint64_t done) {
    const uint64_t *a = call->arguments;
    struct iovec part = {(void *)a[1], a[2]};
    struct msghdr message = {.msg_iov = part.iov_base, .msg_iovlen = has_one_buffer(call) ? 0 : part.iov_len};
    if (has_message(call) && !guest_read(&message, a[1], sizeof message)) {
        return (struct iovec){0};
    }
    part.iov_len = has_one_buffer(call) ? part.iov_len : 0;
    for (size_t i = 0; done >= part.iov_len && i < message.msg_iovlen; i++) {
        done -= part.iov_len;
        if (!guest_read(&part, (uintptr_t)&message.msg_iov[i], sizeof part)) {
            return (struct iovec){0};
        }
    }
    return done < part.iov_len ? (struct iovec){(char *)part.iov_base + done, part.iov_len - done} : (struct iovec){0};
}

/* After the first part, addresses and control data have been dealt with. */
static long transfer_part(struct transfer *own) {
    struct syscall call = *own->wait.call;
    if (own->done != 0 || own->is_paced) {
        struct iovec rest = rest_of(&call, own->done);
        rest.iov_len = own->is_paced && rest.iov_len > PACED_PART ? PACED_PART : rest.iov_len;
        unsigned flags = flags_of(&call);
        call.number = own->events == POLLIN ? SYS_recvfrom : flags != 0 ? SYS_sendto : SYS_write;
        const uint64_t arguments[6] = {own->fd, (uintptr_t)rest.iov_base, rest.iov_len, flags};
        __builtin_memcpy(call.arguments, arguments, sizeof arguments);
    }
    return own->is_shared ? schedule_pass(&call) : transfers_pass_at_once(&call, own->fd, own->flags);
}

static long transfer_parts(struct transfer *own) {
    for (;;) {
        long result = transfer_part(own);
        if (result <= 0) {
            return result == -EAGAIN ? WOULD_BLOCK : result;
        }
        own->done += result;
        if (!own->is_insistent || rest_of(own->wait.call, own->done).iov_len == 0) {
            return (long)own->done;
        }
        if (own->is_paced && member_of(own->wait.call->thread)->state == MEMBER_READY) {
            turn_yield(own->wait.call->thread, 2 * LAG_OF_DOUBTERS);
        }
    }
}

static long attempt_transfer(struct wait *wait) {
    struct transfer *own = (struct transfer *)wait;
    return transfers_poll(own->fd, own->events) != 0 ? transfer_parts(own) : WOULD_BLOCK;
}

static bool is_inside(struct wait *wait) {
    return reach_is_inside(((struct transfer *)wait)->fd);
}

static bool is_first_inside(struct wait *wait) {
    return reach_is_inside((int)wait->call->arguments[0]);
}

/* For a descriptor that is at its end. Anyone may add to a file, or open a named pipe. */
static bool is_settled(struct wait *wait) {
    struct stat status = {0};
    sys(SYS_fstat, wait->call->arguments[0], &status);
    if (S_ISREG(status.st_mode) && status.st_nlink != 0) {
        return polls_is_systems(files_path_of((int)wait->call->arguments[0], &(struct text){0}));
    }
    return !S_ISFIFO(status.st_mode) || reach_is_unnamed_pipe(&status);
}

static long pass_without_waiting(struct syscall *call) {
    long result = schedule_pass(call);
    if (result == -EAGAIN) {
        polls_note_vain(&(struct wait){call, .is_inside = is_first_inside});
        spin_note(call->thread, SPIN_CALL);
    }
    return result;
}

static bool is_stream(int fd) {
    int type = 0;
    sys(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM;
}

/* Negative for what is no TCP socket. */
static int unsent_bytes(int fd) {
    int bytes = -1;
    if (roster->has_connections) {
        sys(SYS_ioctl, fd, SIOCOUTQNSD, &bytes);
    }
    return bytes;
}

/* How much a full connection holds, and when the rest follows, is up to timers of real time. */
static long check_delivery(int fd, long result) {
    if (result > 0 && unsent_bytes(fd) > 0) {
        roster_note_outside(VARIATION_FULL_CONNECTION);
    }
    return result;
}

/* A write to the outside keeps the token, since whoever reads it does not need the run to go on. */
static long transfer(struct syscall *call, int events, bool is_insistent) {
    int fd = (int)call->arguments[0];
    struct stat status;
    if (sys(SYS_fstat, fd, &status) != 0 || S_ISBLK(status.st_mode) || (S_ISREG(status.st_mode) && events == POLLOUT)) {
        return schedule_pass(call);
    }
    long flags = sys(SYS_fcntl, fd, F_GETFL);
    bool is_shared = reach_is_inherited(&status);
    if ((flags & O_NONBLOCK) || (flags_of(call) & (MSG_DONTWAIT | MSG_ERRQUEUE))) {
        return pass_without_waiting(call);
    }
    if (S_ISCHR(status.st_mode) || (is_shared && (events == POLLOUT || (flags & O_ACCMODE) == O_WRONLY))) {
        return events == POLLIN || !is_shared ? schedule_pass_in_doubt(call) : schedule_pass(call);
    }
    uint64_t deadline = S_ISSOCK(status.st_mode) ? transfers_deadline(fd, events) : NEVER;
    struct transfer own = {
        {call, attempt_transfer, is_inside, events == POLLIN ? ON_DATA : ON_ROOM, deadline, -EAGAIN, deadline == NEVER},
        fd,
        events,
        flags,
        is_shared,
        is_insistent};
    own.is_paced =
        events == POLLOUT && has_one_buffer(call) && call->arguments[2] > PACED_PART && unsent_bytes(fd) >= 0;
    if (is_shared) {
        roster_note_outside(VARIATION_OUTSIDE);
    }
    long result = is_shared ? attempt_transfer(&own.wait) : transfer_parts(&own);
    result = result == WOULD_BLOCK ? turn_wait(&own.wait) : result;
    return own.done != 0 ? (long)own.done : result;
}

/* A thread that is alone can block, but not on a socket, whose timeout must move the clock. */
long schedule_receive(struct syscall *call) {
    int fd = (int)call->arguments[0];
    bool wants_all =
        (flags_of(call) & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL && call->number != SYS_recvmmsg && is_stream(fd);
    bool is_sure = !wants_all && call->number != SYS_recvmmsg &&
                   ((is_alone() && call->number == SYS_read) || transfers_poll(fd, POLLIN) != 0);
    long result = is_sure ? schedule_pass(call) : transfer(call, POLLIN, wants_all);
    if (result == 0 || (result == -EAGAIN && is_sure)) {
        polls_note_vain(&(struct wait){call, .is_inside = result == 0 ? is_settled : is_first_inside});
    }
    return result;
}

/* It is too late to mend, since a message may have a length or a checksum. */
static void check_for_fixed_names(const struct syscall *call) {
    static bool has_warned;
    char start[1 << 12];
    struct iovec first = rest_of(call, 0);
    size_t size = first.iov_len < sizeof start ? first.iov_len : sizeof start - 1;
    size = size != 0 && !has_warned && guest_read(start, (uintptr_t)first.iov_base, size) ? size : 0;
    start[size] = '\0';
    for (const char *at = start; at < start + size; at++) {
        if (*at == '/' && (starts_with(at, "/tally-checkout/") || starts_with(at, "/tally-program/"))) {
            if (meetings_has_outside_peer((int)call->arguments[0])) {
                engine_lock();
                ledger_warn_once(&has_warned,
                                 "the program sent a path of its checkout to a server, which does not know "
                                 "it by that fixed name; use --real-files");
                engine_unlock();
            }
            return;
        }
    }
}

long schedule_send(struct syscall *call) {
    if (roster->has_outside_peer && call->number != SYS_sendmmsg) {
        check_for_fixed_names(call);
    }
    if (call->number == SYS_sendto && call->arguments[4] != 0) {
        union address peer = address_at(call->arguments[4], call->arguments[5]);
        ports_before_datagram((int)call->arguments[0], &peer);
    }
    bool is_sure =
        (is_alone() && call->number == SYS_write) || (has_one_buffer(call) && call->arguments[2] <= PIPE_BUF &&
                                                      transfers_poll((int)call->arguments[0], POLLOUT) != 0);
    long result = is_sure ? schedule_pass(call) : transfer(call, POLLOUT, call->number != SYS_sendmmsg);
    return check_delivery((int)call->arguments[0], result);
}

/* ---- From one descriptor to another. These may do a part and return. ---- */

struct splice {
    struct wait wait;
    int from, to; /* `from` is -1 for the program's memory */
};

static long attempt_splice(struct wait *wait) {
    const struct splice *own = (const struct splice *)wait;
    struct stat status;
    if ((own->from >= 0 && transfers_poll(own->from, POLLIN) == 0) || sys(SYS_fstat, own->to, &status) != 0) {
        return own->from >= 0 && transfers_poll(own->to, 0) == 0 ? WOULD_BLOCK : schedule_pass_in_doubt(wait->call);
    }
    long flags = sys(SYS_fcntl, own->to, F_GETFL);
    if (reach_is_inherited(&status) || !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) ||
        (flags & O_NONBLOCK)) {
        return schedule_pass(wait->call);
    }
    long result = transfers_poll(own->to, POLLOUT) != 0 ? transfers_pass_at_once(wait->call, own->to, flags) : -EAGAIN;
    return result == -EAGAIN ? WOULD_BLOCK : result;
}

static bool splice_is_inside(struct wait *wait) {
    const struct splice *own = (const struct splice *)wait;
    return (own->from < 0 || reach_is_inside(own->from)) && reach_is_inside(own->to);
}

long schedule_splice(struct syscall *call) {
    const uint64_t *a = call->arguments;
    struct splice own = {{call, attempt_splice, splice_is_inside, ON_DATA | ON_ROOM, NEVER, .restarts = true},
                         (int)a[call->number == SYS_sendfile],
                         (int)a[call->number == SYS_splice ? 2 : call->number == SYS_tee]};
    uint64_t flags = call->number == SYS_sendfile ? 0 : a[call->number == SYS_splice ? 5 : 3];
    if (call->number == SYS_vmsplice) {
        own.from = -1;
        if ((sys(SYS_fcntl, own.to, F_GETFL) & O_ACCMODE) == O_RDONLY) {
            return schedule_pass_in_doubt(call);
        }
    }
    if ((flags & SPLICE_F_NONBLOCK) || (own.from >= 0 && (sys(SYS_fcntl, own.from, F_GETFL) & O_NONBLOCK))) {
        return schedule_pass_in_doubt(call);
    }
    long result = attempt_splice(&own.wait);
    return check_delivery(own.to, result == WOULD_BLOCK ? turn_wait(&own.wait) : result);
}

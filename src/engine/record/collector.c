#include "engine/record/collector.h"

#include "engine/arch/arch.h"
#include "engine/record/code.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/sys.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

static long retrying(long number, int fd, const void *buffer, size_t size_or_flags) {
    long result = 0;
    do {
        result = sys(number, fd, buffer, size_or_flags);
    } while (result == -EINTR);
    return result;
}

/* With descriptor `passed`, unless that is negative. */
static bool send_on(int fd, struct counts_request *request, int passed) {
    memcpy(request->token, ledger.settings.token, sizeof request->token);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof passed)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){request, sizeof *request}, .msg_iovlen = 1};
    if (passed >= 0) {
        struct cmsghdr *rights = (struct cmsghdr *)control;
        *rights = (struct cmsghdr){CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &passed, sizeof passed);
        message.msg_control = control;
        message.msg_controllen = sizeof control;
    }
    return retrying(SYS_sendmsg, fd, &message, MSG_NOSIGNAL) >= 0;
}

static int kept_if(bool worked, int fd) {
    if (!worked) {
        sys(SYS_close, fd);
    }
    return worked ? fd : -1;
}

static int connect_by_name(int socket) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(ledger.settings.socket);
    memcpy(address.sun_path + 1, ledger.settings.socket, length);
    if (socket != 0) {
        address.sun_path[++length] = COUNTS_SECOND[0];
    }
    int fd = (int)sys(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
    return kept_if(retrying(SYS_connect, fd, &address, offsetof(struct sockaddr_un, sun_path) + 1 + length) == 0, fd);
}

static int connect_through(int lifeline) {
    int ends[2] = {-1, -1};
    bool sent = sys(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
                send_on(lifeline, &(struct counts_request){.kind = REQUEST_LIFELINE}, ends[1]);
    sys(SYS_close, ends[1]);
    return kept_if(sent, ends[0]);
}

/* Returns the connection, or -1. */
static int send_request(struct counts_request *request, int passed) {
    int socket = request->kind >= REQUEST_SAVED, lifeline = collector_lifeline(socket);
    int fd = lifeline >= 0 ? connect_through(lifeline) : connect_by_name(socket);
    return kept_if(send_on(fd, request, passed), fd);
}

bool collector_adopt(int fd) {
    return sys(SYS_close, send_request(&(struct counts_request){.kind = REQUEST_ADOPT}, fd)) == 0;
}

/* Closes the connection. Returns whether there was a reply, and sets `*passed` to its descriptor or -1. */
static bool await_reply(int fd, int *passed) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *passed)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    bool replied = retrying(SYS_recvmsg, fd, &message, MSG_CMSG_CLOEXEC) > 0;
    const struct cmsghdr *rights = (const struct cmsghdr *)control;
    *passed = -1;
    if (replied && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof *passed)) {
        memcpy(passed, CMSG_DATA(rights), sizeof *passed);
    }
    sys(SYS_close, fd);
    return replied;
}

static int ask_for_file(struct counts_request *request) {
    int file = -1;
    await_reply(send_request(request, -1), &file);
    return file;
}

int collector_ask_file(enum counts_request_kind kind, uint64_t key) {
    return ask_for_file(&(struct counts_request){.kind = kind, .key = key});
}

int collector_ask_program(uint64_t device, uint64_t inode) {
    return ask_for_file(
        &(struct counts_request){.kind = REQUEST_PROGRAM, .mapping = {.device = device, .inode = inode}});
}

bool collector_keep(uint64_t key, int fd) {
    return await_reply(send_request(&(struct counts_request){.kind = REQUEST_KEEP, .key = key}, fd), &(int){0});
}

bool collector_fold(void) {
    uint64_t unique[] = {arch_ticks(), ledger.pid};
    struct counts_request request = {.kind = REQUEST_FOLD, .key = hash_words(0, unique, COUNT_OF(unique)) | 1};
    ledger.header->renewal = request.key;
    return await_reply(send_request(&request, -1), &(int){0});
}

bool collector_chooses_region(const char *name) {
    struct counts_request request = {.kind = REQUEST_REGION};
    memcpy(request.path, name, strlen(name));
    return await_reply(send_request(&request, -1), &(int){0});
}

int collector_dump(uint64_t key) {
    uint8_t reply = 0;
    int fd = send_request(&(struct counts_request){.kind = REQUEST_DUMP, .key = key}, -1);
    bool replied = retrying(SYS_read, fd, &reply, sizeof reply) == sizeof reply;
    sys(SYS_close, fd);
    return replied ? reply : -1;
}

void collector_show_image(const struct counts_mapping *mapping, const char *path, int fd, bool waits) {
    struct counts_request request = {.kind = REQUEST_HOOKS, .mapping = *mapping};
    memcpy(request.path, path, strlen(path));
    int connection = send_request(&request, fd);
    waits ? (void)await_reply(connection, &(int){0}) : (void)sys(SYS_close, connection);
}

void collector_ask_hooks(uint32_t mapping, uint32_t wanted, void take(uint32_t mapping, const struct counts_hook *)) {
    struct counts_request request = {.kind = REQUEST_HOOKS, .wanted = wanted, .mapping = *mapping_row(mapping)};
    if (request.mapping.path.size <= sizeof request.path) {
        memcpy(request.path, ledger_text(request.mapping.path), request.mapping.path.size);
    }
    int fd = send_request(&request, -1);
    struct counts_hook hooks[COUNTS_HOOKS_PER_MESSAGE];
    long size = 0;
    while ((size = retrying(SYS_read, fd, hooks, sizeof hooks)) > 0) {
        for (size_t i = 0; i < size / sizeof *hooks; i++) {
            take(mapping, &hooks[i]);
        }
    }
    sys(SYS_close, fd);
}

/* ---- Lifelines ---- */

static uint64_t inode_of_socket(int fd) {
    struct stat status = {0};
    return sys(SYS_fstat, fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

int collector_lifeline(int socket) {
    struct counts_lifeline lifeline = ledger.lifelines[socket];
    return lifeline.inode != 0 && inode_of_socket(lifeline.fd) == lifeline.inode ? lifeline.fd : -1;
}

static int socket_of(int fd) {
    for (int socket = 0; socket < COUNTS_SOCKETS; socket++) {
        if (fd >= 0 && ledger.lifelines[socket].fd == fd && collector_lifeline(socket) == fd) {
            return socket;
        }
    }
    return -1;
}

bool collector_is_lifeline(int fd) {
    return socket_of(fd) >= 0;
}

/* Gives it a number that the program is unlikely to get to: past the usual limit, if the hard limit allows. */
static void put_aside(int socket, int fd) {
    enum { USUAL_LIMIT = 1024, ROOM = 8 };
    struct lifted_limits limits = limit_lift();
    uint64_t highest = limits.descriptors.rlim_max - ROOM;
    int moved = (int)sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, highest < USUAL_LIMIT ? highest : USUAL_LIMIT);
    limit_restore(&limits);
    ledger.lifelines[socket] = (struct counts_lifeline){inode_of_socket(moved), moved};
    sys(SYS_close, fd);
}

void collector_move_lifeline(int fd) {
    int socket = socket_of(fd);
    if (socket >= 0) {
        put_aside(socket, fd);
    }
}

bool collector_tie_lifelines(void) {
    if (collector_lifeline(0) >= 0) {
        return false;
    }
    for (int socket = 0; socket < COUNTS_SOCKETS; socket++) {
        int fd = connect_by_name(socket);
        put_aside(socket, kept_if(send_on(fd, &(struct counts_request){.kind = REQUEST_LIFELINE}, -1), fd));
    }
    return true;
}

void collector_cut_lifelines(void) {
    for (int socket = 0; socket < COUNTS_SOCKETS; socket++) {
        sys(SYS_close, collector_lifeline(socket));
    }
}

void collector_keep_lifelines(bool keep) {
    for (int socket = 0; socket < COUNTS_SOCKETS && ledger.lifelines[0].inode != 0; socket++) {
        sys(SYS_fcntl, collector_lifeline(socket), F_SETFD, keep ? 0 : FD_CLOEXEC);
    }
}

bool collector_inherit_lifelines(const struct counts_lifeline *lifelines) {
    memcpy(ledger.lifelines, lifelines, sizeof ledger.lifelines);
    collector_keep_lifelines(false);
    return collector_lifeline(0) >= 0;
}

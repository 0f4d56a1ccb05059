#include "engine/record/collector.h"

#include "engine/arch/arch.h"
#include "engine/record/code.h"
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

/* Connects and sends `request`, with descriptor `passed` unless that is negative. Returns the socket, or -1. */
static int send_request(struct counts_request *request, int passed) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(ledger.settings.socket);
    memcpy(address.sun_path + 1, ledger.settings.socket, length);
    if (request->kind >= REQUEST_SAVED) {
        address.sun_path[++length] = COUNTS_SECOND[0];
    }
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
    int fd = (int)sys(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
    if (retrying(SYS_connect, fd, &address, offsetof(struct sockaddr_un, sun_path) + 1 + length) < 0 ||
        retrying(SYS_sendmsg, fd, &message, MSG_NOSIGNAL) < 0) {
        sys(SYS_close, fd);
        return -1;
    }
    return fd;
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

int collector_ask_saved(uint64_t key) {
    int saved = -1;
    await_reply(send_request(&(struct counts_request){.kind = REQUEST_SAVED, .key = key}, -1), &saved);
    return saved;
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

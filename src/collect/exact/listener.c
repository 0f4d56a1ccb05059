#include "collect/exact/listener.h"

#include "base/memory.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* If a sandbox refused it, engines would wait for ever. */
static bool may_accept(int fd) {
    int stranger = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
    return stranger >= 0 ? close(stranger) == 0 : errno == EAGAIN;
}

bool listener_open(struct listener *listener, const char *name, const uint8_t *token, struct error *error) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, name, strlen(name));
    *listener = (struct listener){socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    memcpy(listener->token, token, sizeof listener->token);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);
    if (listener->fd < 0 || bind(listener->fd, (struct sockaddr *)&address, size) != 0 ||
        listen(listener->fd, SOMAXCONN) != 0 || !may_accept(listener->fd)) {
        fail(error, "cannot open a socket for the engine: %m%s", errno == EMFILE ? "; raise `ulimit -n`" : "");
        close(listener->fd);
        return false;
    }
    return true;
}

bool listener_wait(const struct listener *listener, int other, int timeout_ms) {
    size_t count = 2 + arrlenu(listener->connections);
    struct pollfd *fds = xcalloc(count, sizeof *fds);
    fds[0] = (struct pollfd){other, POLLIN, 0};
    fds[1] = (struct pollfd){listener->fd, POLLIN, 0};
    for (size_t i = 2; i < count; i++) {
        fds[i] = (struct pollfd){listener->connections[i - 2], POLLIN, 0};
    }
    poll(fds, count, timeout_ms);
    bool is_readable = fds[0].revents != 0;
    free(fds);
    return is_readable;
}

enum progress { WAITING, KEPT, CLOSED };

static enum progress answer(struct listener *listener, int connection, request_handler *handle, void *context) {
    struct counts_request request = {0};
    union {
        struct cmsghdr header;
        char room[CMSG_LEN(sizeof(int))];
    } control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control.room};
    ssize_t size = recvmsg(connection, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0 && errno == EAGAIN) {
        return WAITING;
    }
    int file = -1;
    if (control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof file)) {
        memcpy(&file, CMSG_DATA(&control.header), sizeof file);
    }
    bool has_token = memcmp(request.token, listener->token, sizeof listener->token) == 0;
    if (has_token && request.kind == REQUEST_LIFELINE) {
        if (file >= 0) {
            arrput(listener->connections, file);
        }
        return KEPT;
    }
    if (has_token) {
        handle(context, connection, &request, file);
    } else if (file >= 0) {
        close(file);
    }
    close(connection);
    return CLOSED;
}

/* A lifeline adds to the connections as they are gone through. */
static unsigned answer_waiting(struct listener *listener, ptrdiff_t first, request_handler *handle, void *context) {
    unsigned answered = 0;
    for (ptrdiff_t i = first; i < arrlen(listener->connections);) {
        enum progress progress = answer(listener, listener->connections[i], handle, context);
        if (progress == CLOSED) {
            arrdel(listener->connections, i);
            answered++;
        }
        i += progress == WAITING;
    }
    return answered;
}

unsigned listener_serve(struct listener *listener, request_handler *handle, void *context) {
    unsigned answered = answer_waiting(listener, 0, handle, context);
    for (int connection = 0; (connection = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        arrput(listener->connections, connection);
        answered += answer_waiting(listener, arrlen(listener->connections) - 1, handle, context);
    }
    return answered;
}

void listener_reply(int connection, int passed) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof passed)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1}, .msg_iovlen = 1};
    if (passed >= 0) {
        struct cmsghdr *rights = (struct cmsghdr *)control;
        *rights = (struct cmsghdr){CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &passed, sizeof passed);
        message.msg_control = control;
        message.msg_controllen = sizeof control;
    }
    sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void listener_close(struct listener *listener) {
    for (ptrdiff_t i = 0; i < arrlen(listener->connections); i++) {
        close(listener->connections[i]);
    }
    arrfree(listener->connections);
    close(listener->fd);
}

/* Addresses and options of sockets. Ports are kept in the network's byte order. */
#pragma once

#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/schedule.h"

#include <netinet/in.h>
#include <sys/socket.h>

/* Both families have the port in the same place. */
union address {
    sa_family_t family;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static inline union address address_at(uint64_t address, socklen_t size) {
    union address found = {0};
    guest_read(&found, address, size < sizeof found ? size : sizeof found);
    return found;
}

/* To bind or connect. */
static inline union address address_given(const struct syscall *call) {
    return address_at(call->arguments[1], call->arguments[2]);
}

static inline bool address_has_port(const union address *address) {
    return address->family == AF_INET || address->family == AF_INET6;
}

/* The address that stands for any counts too. */
static inline bool address_is_loopback(const union address *address) {
    enum { LOOPBACK_NET = 127 };
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    if (address->family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(v6)) {
        return IN6_IS_ADDR_LOOPBACK(v6) || IN6_IS_ADDR_UNSPECIFIED(v6);
    }
    const uint8_t *v4 = address->family == AF_INET6 ? v6->s6_addr + 12 : (const uint8_t *)&address->v4.sin_addr;
    return v4[0] == LOOPBACK_NET || v4[0] == 0;
}

static inline int socket_option(int fd, int name) {
    int value = 0;
    sys(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* Go asks for multipath TCP where the kernel has it. */
static inline bool socket_is_tcp(int fd) {
    int protocol = socket_option(fd, SO_PROTOCOL);
    return protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP;
}

static inline bool port_set_has(const uint8_t *set, in_port_t port) {
    return set[port / 8] >> port % 8 & 1;
}

static inline void port_set_add(uint8_t *set, in_port_t port) {
    set[port / 8] |= 1 << port % 8;
}

/* ---- ports.c ---- */

/* The socket has begun to connect to a server of the run. */
void ports_note_client(int fd);

/* It is about to send to `peer`, and may have no port yet. */
void ports_before_datagram(int fd, const union address *peer);

/* Makes a bind or a connect, which was given `address`, use the real port. The call may then point at `address`. */
void ports_translate(struct syscall *call, union address *address);

/* After a call whose second and third arguments have received an address. Returns `result`. */
long ports_show(const struct syscall *call, long result);

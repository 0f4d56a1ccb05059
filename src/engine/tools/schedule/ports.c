/* Ports that the kernel would choose at random. A program prints and hashes them, so they must repeat.
 *
 * A socket that others must reach really gets the next port of a fixed series. If that is taken, as by a second run,
 * the portable world lets it stand for the kernel's choice. Nobody connects to the client's end of a TCP connection, so
 * that keeps its real port, and is only shown with another. */
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/sockets.h"
#include "engine/tools/schedule/syscalls.h"

/* The kernel's own choices usually are the clients' series, which the other lies above. */
enum { FIRST_CLIENT_PORT = 32768, FIRST_SERVER_PORT = 61440 };

static void alias(in_port_t real, in_port_t shown) {
    roster->shown_ports[real] = shown;
}

static in_port_t port_of(int fd) {
    union address address = {0};
    sys(SYS_getsockname, fd, &address, &(socklen_t){sizeof address});
    return address_has_port(&address) ? address.v4.sin_port : 0;
}

void ports_note_client(int fd) {
    in_port_t real = port_of(fd);
    if (!port_set_has(roster->bound, real)) {
        alias(real, __builtin_bswap16(FIRST_CLIENT_PORT + roster->clients++ % (FIRST_SERVER_PORT - FIRST_CLIENT_PORT)));
    }
}

void ports_translate(struct syscall *call, union address *address) {
    if (address_has_port(address) && address_is_loopback(address) && roster->real_ports[address->v4.sin_port] != 0 &&
        socket_is_tcp((int)call->arguments[0])) {
        address->v4.sin_port = roster->real_ports[address->v4.sin_port];
        call->arguments[1] = (uintptr_t)address;
    }
}

/* The connections of the last run linger on the port, and give way only to a socket that asks for that. */
static bool take_port(int fd, union address address, socklen_t size, in_port_t port) {
    int reuses = socket_option(fd, SO_REUSEADDR);
    address.v4.sin_port = port;
    sys(SYS_setsockopt, fd, SOL_SOCKET, SO_REUSEADDR, &(int){socket_is_tcp(fd)}, sizeof(int));
    bool is_taken = socket_option(fd, SO_REUSEPORT) == 0 && sys(SYS_bind, fd, &address, size) == 0;
    sys(SYS_setsockopt, fd, SOL_SOCKET, SO_REUSEADDR, &reuses, sizeof reuses);
    return is_taken;
}

static in_port_t next_server_port(void) {
    return __builtin_bswap16(FIRST_SERVER_PORT + roster->servers++ % (PORTS - FIRST_SERVER_PORT));
}

static void note_bound(in_port_t real, in_port_t shown) {
    port_set_add(roster->bound, real);
    alias(real, shown);
    roster->real_ports[shown] = real != shown ? real : 0;
}

static long bind_anywhere(struct syscall *call, const union address *address) {
    int fd = (int)call->arguments[0];
    bool is_first_lap = roster->servers < PORTS - FIRST_SERVER_PORT; /* after which the port may still be in use */
    in_port_t port = next_server_port();
    if (roster->real_ports[port] == 0 && take_port(fd, *address, call->arguments[2], port)) {
        note_bound(port, port);
        return 0;
    }
    long result = schedule_pass(call);
    in_port_t real = result == 0 ? port_of(fd) : 0;
    bool stands_for_it =
        is_first_lap && ledger.settings.repeat.is_portable && socket_is_tcp(fd) && address_is_loopback(address);
    if (real != 0) {
        note_bound(real, stands_for_it ? port : real);
    }
    if (real != 0 && !stands_for_it) {
        roster_note_variation(VARIATION_PORT);
    }
    return result;
}

long schedule_bind(struct syscall *call) {
    union address address = address_given(call);
    in_port_t shown = address.v4.sin_port;
    if (!address_has_port(&address)) {
        return schedule_pass(call);
    }
    if (shown == 0) {
        return bind_anywhere(call, &address);
    }
    ports_translate(call, &address);
    long result = schedule_pass(call);
    if (result == 0) {
        note_bound(address.v4.sin_port, shown);
    }
    return result;
}

void ports_before_datagram(int fd, const union address *peer) {
    if (address_has_port(peer) && address_is_loopback(peer) && port_set_has(roster->bound, peer->v4.sin_port) &&
        socket_option(fd, SO_PROTOCOL) == IPPROTO_UDP && port_of(fd) == 0 &&
        !take_port(fd, (union address){.family = peer->family}, sizeof *peer, next_server_port())) {
        roster_note_variation(VARIATION_PORT);
    }
}

long ports_show(const struct syscall *call, long result) {
    const uint64_t *a = call->arguments;
    union address address = {0};
    socklen_t size = 0;
    if (result >= 0 && a[1] != 0 && guest_read(&size, a[2], sizeof size) && size <= sizeof address &&
        guest_read(&address, a[1], size) && address_has_port(&address) && address_is_loopback(&address) &&
        roster->shown_ports[address.v4.sin_port] != 0 && socket_is_tcp((int)a[0])) {
        guest_write(a[1] + offsetof(struct sockaddr_in, sin_port), &roster->shown_ports[address.v4.sin_port],
                    sizeof(in_port_t));
    }
    return result;
}

long schedule_socket_name(struct syscall *call) {
    return ports_show(call, schedule_pass(call));
}

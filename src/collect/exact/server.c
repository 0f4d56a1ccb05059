#include "collect/exact/server.h"
#include "collect/exact/allocators.h"
#include "collect/exact/bounds.h"
#include "collect/exact/stack_hooks.h"
#include "collect/script/script.h"

#include "collect/shared_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Descriptors that counts files must leave free, for connections and images. */
enum { RESERVED_FDS = 4 };

static const struct {
    enum counts_hook_kind kind;
    const char *symbol;
} symbol_hooks[] = {
    {HOOK_JIT_REGISTER, "__jit_debug_register_code"},
    {HOOK_JIT_DESCRIPTOR, "__jit_debug_descriptor"},
};

bool server_open(struct server *server, struct counts_settings *settings, struct error *error) {
    /* Anyone can list the socket's name, so the token is drawn apart from it. */
    uint64_t name = 0;
    if (getrandom(&name, sizeof name, 0) < 0 || getrandom(settings->token, sizeof settings->token, 0) < 0) {
        return fail(error, "cannot get random bytes: %m");
    }
    server->engine_copy = -1;
    snprintf(settings->socket, sizeof settings->socket, "tally-%016" PRIx64, name);
    return listener_open(&server->listener, settings->socket, settings->token, error);
}

static struct counts_hook *find_hooks(const struct server *server, struct code_image *code,
                                      const struct counts_request *request) {
    struct image *image = code_image_symbols(code);
    if (image == NULL) {
        return NULL;
    }
    struct counts_hook *hooks = NULL;
    uint64_t bias = image_bias(image, request->mapping.base);
    for (size_t i = 0; i < COUNT_OF(symbol_hooks); i++) {
        struct symbol symbol;
        if (request->wanted >> symbol_hooks[i].kind & 1 && image_find_symbol(image, symbol_hooks[i].symbol, &symbol)) {
            arrput(hooks, ((struct counts_hook){symbol.address + bias, symbol_hooks[i].kind, 0}));
        }
    }
    const struct counts_hook *chosen =
        request->wanted >> HOOK_CHOSEN_FUNCTION & 1 ? chosen_hooks(server->chosen, code) : NULL;
    for (size_t i = 0; i < arrlenu(chosen); i++) {
        arrput(hooks, ((struct counts_hook){chosen[i].address + bias, chosen[i].kind, chosen[i].value}));
    }
    if (request->wanted >> HOOK_EDGE & 1 && server->stopwatch != NULL) {
        stopwatch_add_hooks(server->stopwatch, image, bias, &hooks);
    }
    if (request->wanted >> HOOK_STACK & 1) {
        stack_hooks_add(image, bias, &hooks);
    }
    if (request->wanted >> HOOK_ALLOCATOR & 1) {
        allocators_add_hooks(image, bias, &hooks);
    }
    if (request->wanted >> HOOK_FUNCTION & 1) { /* an extension may add to their flags */
        calls_add_bounds(image, bias, &hooks);
    }
    if (request->wanted >> HOOK_PROBE & 1) {
        script_add_hooks(server->script, code, bias, &hooks);
    }
    if (server->extension->find_hooks != NULL) {
        server->extension->find_hooks(server->extension->context, image, bias, request->wanted, &hooks);
    }
    return hooks;
}

/* Frees `hooks`. */
static void send_hooks(int connection, struct counts_hook *hooks) {
    if (hooks != NULL) {
        setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 10}, sizeof(struct timeval));
    }
    for (size_t sent = 0; sent < arrlenu(hooks); sent += COUNTS_HOOKS_PER_MESSAGE) {
        size_t count = MIN(arrlenu(hooks) - sent, COUNTS_HOOKS_PER_MESSAGE);
        if (send(connection, hooks + sent, count * sizeof *hooks, MSG_NOSIGNAL) < 0) {
            break;
        }
    }
    arrfree(hooks);
}

/* Takes over `file`, which is -1 if the kernel had no descriptor for it. */
static void adopt(struct server *server, int connection, int file) {
    struct ucred peer = {0};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (file >= 0 && (rlim_t)file + RESERVED_FDS < limit.rlim_cur) {
        arrput(server->adopted, ((struct adopted_file){file, peer.pid}));
    } else {
        server->lost_files = true;
        close(file);
    }
}

/* In memory, where no sandbox's rules about paths and mounts apply. */
static int copy_engine(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC), copy = shared_file_create("tally-engine");
    ssize_t size = 1;
    while (size > 0) {
        size = sendfile(copy, file, NULL, INT_MAX);
    }
    close(file);
    if (size < 0 || !shared_file_try_seal(copy)) {
        close(copy);
        return -1;
    }
    return copy;
}

static int find_program(const struct server *server, const struct counts_mapping *mapping) {
    for (size_t i = arrlenu(server->programs); i-- > 0;) {
        struct stat status;
        if (fstat(server->programs[i], &status) == 0 && status.st_dev == mapping->device &&
            status.st_ino == mapping->inode) {
            return server->programs[i];
        }
    }
    return -1;
}

/* Its process may want it as /proc/self/exe after it has lost its name. Counts files need the descriptors more. */
static void keep_program(struct server *server, const struct counts_mapping *mapping, int file) {
    enum { MOST_PROGRAMS = 64 };
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur >= (rlim_t)8 * MOST_PROGRAMS && find_program(server, mapping) < 0) {
        arrput(server->programs, fcntl(file, F_DUPFD_CLOEXEC, 0));
    }
    if (arrlen(server->programs) > MOST_PROGRAMS) {
        close(server->programs[0]);
        arrdel(server->programs, 0);
    }
}

/* An engine with no /proc cannot name a file. */
static void name_file(int file, struct counts_request *request) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t size = readlink(link, request->path, sizeof request->path - 1);
    request->path[size > 0 ? size : 0] = '\0';
}

static void answer(void *context, int connection, struct counts_request *request, int file) {
    struct server *server = context;
    if (request->kind == REQUEST_ADOPT) {
        adopt(server, connection, file);
        return;
    }
    if (request->kind == REQUEST_FOLD) {
        server->fold(server->context, request->key, connection);
    }
    request->path[sizeof request->path - 1] = '\0';
    if (request->kind == REQUEST_REGION && chosen_takes_region(server->chosen, request->path)) {
        send(connection, "", 1, MSG_NOSIGNAL);
    }
    if (request->kind == REQUEST_DUMP && server->extension->dump != NULL) {
        arrput(server->dumps, ((struct dump_request){fcntl(connection, F_DUPFD_CLOEXEC, 0), request->key}));
    }
    if (request->kind == REQUEST_HOOKS && request->mapping.kind == MAPPING_FILE) {
        if (request->path[0] == '\0') {
            name_file(file, request);
        }
        struct code_image *image = code_image_of_file(server->images, &request->mapping, request->path, file);
        send_hooks(connection, find_hooks(server, image, request));
        if (file >= 0 && code_image_symbols(image) != NULL && image_is_executable(code_image_symbols(image))) {
            keep_program(server, &request->mapping, file);
        }
    } else if (request->kind == REQUEST_PROGRAM) {
        listener_reply(connection, find_program(server, &request->mapping));
    } else if (request->kind == REQUEST_ENGINE) {
        server->engine_copy = server->engine_copy >= 0 ? server->engine_copy : copy_engine(server->engine);
        listener_reply(connection, server->engine_copy);
    }
    if (file >= 0) {
        close(file);
    }
}

void server_serve(struct server *server) {
    listener_serve(&server->listener, answer, server);
}

void server_answer_dump(struct dump_request request, bool may_go_on) {
    send(request.connection, &(uint8_t){!may_go_on}, 1, MSG_NOSIGNAL);
    close(request.connection);
}

void server_close(struct server *server) {
    listener_close(&server->listener);
    arrfree(server->adopted);
    for (size_t i = 0; i < arrlenu(server->programs); i++) {
        close(server->programs[i]);
    }
    arrfree(server->programs);
    close(server->engine_copy);
    free(server->engine);
    arrfree(server->dumps);
}

#include "collect/exact/server.h"
#include "collect/exact/calls.h"
#include "collect/exact/stack_hooks.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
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
    if (request->wanted >> HOOK_STACK & 1) {
        stack_hooks_add(image, bias, &hooks);
    }
    if (request->wanted >> HOOK_FUNCTION & 1) {
        calls_add_bounds(image, bias, &hooks);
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
static void adopt(struct server *server, int file) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (file >= 0 && (rlim_t)file + RESERVED_FDS < limit.rlim_cur) {
        arrput(server->adopted, file);
    } else {
        server->lost_files = true;
        close(file);
    }
}

static void answer(void *context, int connection, struct counts_request *request, int file) {
    struct server *server = context;
    if (request->kind == REQUEST_ADOPT) {
        adopt(server, file);
        return;
    }
    if (request->kind == REQUEST_FOLD && server->fold(server->context, request->key)) {
        send(connection, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    request->path[sizeof request->path - 1] = '\0';
    if (request->kind == REQUEST_REGION && chosen_takes_region(server->chosen, request->path)) {
        send(connection, "", 1, MSG_NOSIGNAL);
    }
    if (request->kind == REQUEST_HOOKS && request->mapping.kind == MAPPING_FILE) {
        struct code_image *image = code_image_of_file(server->images, &request->mapping, request->path, file);
        send_hooks(connection, find_hooks(server, image, request));
    }
    if (file >= 0) {
        close(file);
    }
}

void server_serve(struct server *server) {
    listener_serve(&server->listener, answer, server);
}

void server_close(struct server *server) {
    listener_close(&server->listener);
    arrfree(server->adopted);
}

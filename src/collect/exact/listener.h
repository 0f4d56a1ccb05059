/* A socket that takes the engines' requests. Nothing here blocks. */
#pragma once

#include "base/error.h"
#include "contract/protocol.h"

struct listener {
    int fd;
    int *connections; /* stb_ds array of those that have yet to send their request, and lifelines */
    uint8_t token[sizeof((struct counts_request){0}).token];
};

/* Takes over `file`, which came with the request or is -1. The connection is closed afterwards. */
typedef void request_handler(void *context, int connection, struct counts_request *request, int file);

/* `name` is in the abstract namespace. Only requests that have the token are handled. */
bool listener_open(struct listener *listener, const char *name, const uint8_t *token, struct error *error);
/* Waits until there may be a request, or `other` can be read. Returns whether it can. */
bool listener_wait(const struct listener *listener, int other, int timeout_ms);
/* Handles every request that has arrived. Returns how many there were. */
unsigned listener_serve(struct listener *listener, request_handler *handle, void *context);
/* Sends one byte, with descriptor `passed` unless that is negative. */
void listener_reply(int connection, int passed);
void listener_close(struct listener *listener);

/* The socket on which engines hand over new counts files, and ask where hooks go. */
#pragma once

#include "collect/code_images.h"
#include "collect/exact.h"
#include "collect/exact/chosen.h"
#include "collect/exact/listener.h"

struct dump_request {
    int connection;
    uint64_t key;
};

struct adopted_file {
    int fd;    /* of counts */
    pid_t pid; /* of its process, in tally's namespace */
};

struct server {
    struct listener listener;
    struct adopted_file *adopted; /* stb_ds array, for the caller to take */
    struct dump_request *dumps;   /* the same, to answer */
    bool lost_files;              /* some could not be kept for lack of descriptors */
    /* Serves a REQUEST_FOLD. It may take `adopted`. */
    void (*fold)(void *context, uint64_t renewal, int connection);
    void *context;
    char *engine; /* its path, which the server frees */
    int engine_copy;
    int *programs; /* stb_ds array of the latest executables that have been shown, open */
    struct code_images *images;
    struct script_run *script;
    struct chosen_functions *chosen;
    const struct stopwatch *stopwatch; /* or NULL */
    const struct exact_extension *extension;
};

/* Fills in the socket and the token of `settings`. Set the fields from `images` on first. */
bool server_open(struct server *server, struct counts_settings *settings, struct error *error);
/* Answers every request that has arrived, without blocking. */
void server_serve(struct server *server);
void server_answer_dump(struct dump_request request, bool may_go_on);
void server_close(struct server *server);

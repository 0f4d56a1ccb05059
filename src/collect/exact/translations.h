/* Hands each new process the saved translations of its program, from an earlier process of the run or from the store.
 * A process waits for them as it starts, so they are served by a thread that does nothing else. */
#pragma once

#include "collect/exact/bases.h"
#include "collect/exact/listener.h"
#include "collect/store.h"
#include "contract/settings.h"

struct translations {
    struct bases bases;
    /* The rest is the thread's while it runs. */
    struct listener listener;
    struct store store;
    uint64_t settings_hash, own_rights;
    struct offer *offers; /* stb_ds array, the most recently used last */
    bool has_stored;
    int stop; /* an eventfd */
    pthread_t thread;
    bool has_thread;
};

/* The settings have the name of the first socket, and all else that the engine will get. Adds `has_store`. */
bool translations_open(struct translations *translations, struct counts_settings *settings, struct error *error);
/* Comes once the program has been started, while signals are blocked. */
void translations_start(struct translations *translations);
/* Has the thread store what is new and end. Processes that are still to come get nothing. */
void translations_finish(struct translations *translations);
/* Waits for that. All bases are withdrawn by then, and are the caller's to remove. */
void translations_close(struct translations *translations);

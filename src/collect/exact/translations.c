#include "collect/exact/translations.h"

#include "base/memory.h"
#include "collect/shared_file.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { MOST_OFFERS = 128, MOST_BYTES_OFFERED = 512 << 20 };

struct offer {
    uint64_t key;
    struct counts_base *base;
};

/* ---- Keys ---- */

/* Whatever is not known to leave translated code alone is part of the key. */
static uint64_t hash_settings(struct counts_settings settings) {
    struct counts_repeat *repeat = &settings.repeat;
    memset(settings.socket, 0, sizeof settings.socket);
    memset(settings.token, 0, sizeof settings.token);
    memset(repeat->secret, 0, sizeof repeat->secret);
    memset(settings.script.folder, 0, sizeof settings.script.folder);
    memset(repeat->home, 0, sizeof repeat->home);
    repeat->aliases = (struct counts_aliases){0};
    settings.skip_children = settings.started_ns = 0;
    repeat->seed = repeat->variant = repeat->order = repeat->date_ns = repeat->memory_bytes = 0;
    repeat->cores = repeat->shows_topology = repeat->logs_files = repeat->clock_shift = repeat->wait_shift = 0;
    repeat->segment = repeat->schedule_segment = repeat->claims_segment = 0;
    repeat->is_portable = repeat->shows_real_files = false;
    return XXH3_64bits(&settings, sizeof settings);
}

/* What a process may do. One that is confined must not leave code for one that is not. */
static uint64_t hash_rights(pid_t pid, uid_t uid) {
    static const char *const links[] = {"root", "ns/mnt", "ns/user"};
    static const char *const fields[] = {"\nGid:", "\nCapEff:", "\nNoNewPrivs:", "\nSeccomp:", "\nSeccomp_filters:"};
    char text[4096];
    snprintf(text, sizeof text, "/proc/%d", pid);
    int folder = open(text, O_PATH | O_CLOEXEC);
    uint64_t hash = uid;
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        struct stat status = {0};
        fstatat(folder, links[i], &status, 0);
        hash = XXH3_64bits_withSeed((uint64_t[]){status.st_dev, status.st_ino}, 2 * sizeof(uint64_t), hash);
    }
    int fd = openat(folder, "status", O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text - 1);
    text[size > 0 ? size : 0] = '\0';
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *line = strstr(text, fields[i]);
        hash = line != NULL ? XXH3_64bits_withSeed(line, 1 + strcspn(line + 1, "\n"), hash) : hash;
    }
    close(fd);
    close(folder);
    return hash;
}

/* Who asks, and for what. Processes with other rights than tally's share with their like, and never reach the store. */
struct asker {
    int connection;
    pid_t pid;
    uint64_t key;
    bool uses_store;
};

static struct asker identify(const struct translations *translations, int connection, uint64_t engines_key) {
    struct ucred peer = {.uid = -1};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    uint64_t parts[] = {engines_key, hash_rights(peer.pid, peer.uid) - translations->own_rights};
    return (struct asker){connection, peer.pid, XXH3_64bits_withSeed(parts, sizeof parts, translations->settings_hash),
                          parts[1] == 0 && translations->store.fd >= 0};
}

/* ---- Offers ---- */

/* False if there is none. */
static bool take_offer(struct translations *translations, uint64_t key, struct offer *offer) {
    for (size_t i = arrlenu(translations->offers); i-- > 0;) {
        if (translations->offers[i].key == key) {
            *offer = translations->offers[i];
            arrdel(translations->offers, i);
            return true;
        }
    }
    return false;
}

static void withdraw_oldest(struct translations *translations) {
    bases_withdraw(&translations->bases, translations->offers[0].base);
    arrdel(translations->offers, 0);
}

static void add_offer(struct translations *translations, struct offer offer) {
    uint64_t bytes = offer.base->header.size;
    for (size_t i = 0; i < arrlenu(translations->offers); i++) {
        bytes += translations->offers[i].base->header.size;
    }
    while (arrlen(translations->offers) > 0 &&
           (arrlen(translations->offers) >= MOST_OFFERS || bytes > MOST_BYTES_OFFERED)) {
        bytes -= translations->offers[0].base->header.size;
        withdraw_oldest(translations);
    }
    arrput(translations->offers, offer);
}

/* ---- Requests ---- */

/* Counts files need the descriptors more. */
static struct counts_base *add_base(struct translations *translations, int file, bool is_offered) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (file >= 0 && (limit.rlim_cur < (rlim_t)8 * MOST_OFFERS || (rlim_t)file > limit.rlim_cur / 2)) {
        close(file);
        return NULL;
    }
    return file >= 0 ? bases_add(&translations->bases, file, is_offered) : NULL;
}

static void give(struct translations *translations, struct asker asker) {
    struct offer offer = {asker.key};
    if (!take_offer(translations, offer.key, &offer) && asker.uses_store) {
        offer.base = add_base(translations, store_get(&translations->store, offer.key), true);
    }
    if (offer.base != NULL) {
        listener_reply(asker.connection, offer.base->fd);
        add_offer(translations, offer);
    }
}

static void give_draft(struct translations *translations, struct asker asker) {
    int draft = asker.uses_store ? store_begin(&translations->store, asker.key, asker.pid) : -1;
    if (draft >= 0) {
        translations->has_stored = true;
        listener_reply(asker.connection, draft);
        close(draft);
    }
}

/* A file that is no sealed memfd must be the asker's draft. Takes over `file`, and returns one that will not change. */
static int settle(struct translations *translations, struct asker asker, int file) {
    if (file >= 0 && !shared_file_try_seal(file)) {
        int entry = asker.uses_store ? store_finish(&translations->store, asker.key, asker.pid, file) : -1;
        close(file);
        return entry;
    }
    if (asker.uses_store) {
        store_abandon(&translations->store, asker.key, asker.pid);
        store_remove(&translations->store, asker.key);
    }
    return file;
}

/* The reply can come first, since no other request is served meanwhile. */
static void keep(struct translations *translations, struct asker asker, int file) {
    listener_reply(asker.connection, -1);
    struct offer offer = {asker.key, add_base(translations, settle(translations, asker, file), true)}, old;
    if (take_offer(translations, offer.key, &old)) {
        bases_withdraw(&translations->bases, old.base);
    }
    if (offer.base != NULL) {
        add_offer(translations, offer);
    }
}

/* Old versions of gVisor name tally itself as the peer, so a confined process would pass for any other. */
static bool is_anonymous(int connection) {
    struct ucred peer = {0};
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 ||
           peer.pid == getpid();
}

static void handle(void *translations, int connection, struct counts_request *request, int file) {
    if (request->key != COUNTS_NO_KEY && is_anonymous(connection)) {
        close(file);
        return;
    }
    if (request->kind == REQUEST_KEEP && request->key != COUNTS_NO_KEY) {
        keep(translations, identify(translations, connection, request->key), file);
    } else if (request->kind == REQUEST_KEEP && shared_file_try_seal(file)) {
        if (add_base(translations, file, false) != NULL) {
            listener_reply(connection, -1);
        }
    } else if (file >= 0) {
        close(file);
    } else if (request->kind == REQUEST_SAVED || request->kind == REQUEST_DRAFT) {
        (request->kind == REQUEST_SAVED ? give : give_draft)(translations,
                                                             identify(translations, connection, request->key));
    }
}

/* ---- The thread ---- */

static void *serve(void *context) {
    struct translations *translations = context;
    translations->own_rights = hash_rights(getpid(), geteuid());
    while (!listener_wait(&translations->listener, translations->stop, -1)) {
        listener_serve(&translations->listener, handle, translations);
    }
    listener_close(&translations->listener);
    while (arrlen(translations->offers) > 0) {
        withdraw_oldest(translations);
    }
    if (translations->has_stored) {
        store_trim(&translations->store);
    }
    return NULL;
}

bool translations_open(struct translations *translations, struct counts_settings *settings, struct error *error) {
    char name[sizeof settings->socket + sizeof COUNTS_SECOND];
    snprintf(name, sizeof name, "%s" COUNTS_SECOND, settings->socket);
    *translations = (struct translations){.settings_hash = hash_settings(*settings), .stop = -1};
    if (!store_open(&translations->store, error)) {
        return false;
    }
    settings->has_store = translations->store.fd >= 0;
    if (!listener_open(&translations->listener, name, settings->token, error)) {
        store_close(&translations->store);
        return false;
    }
    return true;
}

/* Without a thread, as under `ulimit -u`, each process translates for itself. */
void translations_start(struct translations *translations) {
    enum { STACK_SIZE = 256 << 10 };
    mallopt(M_ARENA_MAX, 1); /* the thread allocates too little to be worth setting up a heap for */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    translations->stop = eventfd(0, EFD_CLOEXEC);
    translations->has_thread =
        translations->stop >= 0 && pthread_create(&translations->thread, &attributes, serve, translations) == 0;
    pthread_attr_destroy(&attributes);
    if (!translations->has_thread) {
        listener_close(&translations->listener);
        translations->listener.fd = -1;
    }
}

void translations_finish(struct translations *translations) {
    eventfd_write(translations->stop, 1);
}

void translations_close(struct translations *translations) {
    if (translations->has_thread) {
        translations_finish(translations);
        pthread_join(translations->thread, NULL);
    } else {
        listener_close(&translations->listener);
    }
    close(translations->stop);
    arrfree(translations->offers);
    store_close(&translations->store);
}

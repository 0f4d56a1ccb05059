#include "engine/jit/link.h"

#include "engine/core/state.h"
#include "engine/jit/block.h"
#include "engine/jit/recover.h"
#include "engine/jit/translate.h"
#include "engine/runtime/fail.h"

enum { FRAGMENTS_PER_TRACE = 3 }; /* as a rule, with its side exits and entries */

/* With this bit, a user's `head` is instead the fragment of a side trace. */
#define SIDE_TRACE (UINT32_C(1) << 31)

struct user {
    uint32_t head;
    uint32_t next;
};

/* They are numbered from 1, so that 0 ends a list. */
static const struct user *user_at(uint32_t user) {
    return ARRAY_AT(&jit.users, struct user, user - 1);
}

const uint8_t *link_entry(uint32_t block) {
    const struct block_code *code = &block_get(block)->code;
    uint32_t offset = code->trace != 0 ? code->trace : code->cold;
    return offset != 0 ? code_at(offset) : NULL;
}

static void aim(const struct exit *exit, uint32_t block) {
    struct block *info = block_get(block);
    if (exit->kind == EXIT_CALL && info->code.called == 0) {
        info->flags |= BLOCK_CALLED;
        info->code.called = code_offset(translate_call_entry(block));
    }
    patch_jump(code_at(exit->site), exit->kind == EXIT_CALL ? code_at(info->code.called) : link_entry(block));
}

void link_exit(uint32_t exit, uint32_t block) {
    struct exit *row = exit_get(exit);
    uint8_t *site = code_at(row->site);
    if (jump_target(site) == space_stub(&jit.space, exit)) { /* or another thread came first */
        struct block *from = block_get(path_row(row->path)->block);
        from->successors[row->taken] = block;
        if (form_kind_is_call(from->kind) && !row->taken) {
            block_get(block)->flags |= BLOCK_AFTER_CALL;
        }
        row->next = block_get(block)->code.incoming;
        block_get(block)->code.incoming = exit;
        ASSERT(link_entry(block) != NULL && !(block_get(block)->flags & (BLOCK_RETIRED | BLOCK_ENTERED_BY_ENGINE)));
        aim(row, block);
    }
}

void link_known_exits(uint32_t first) {
    for (uint32_t exit = first; exit < jit.space.exits.count && !code_cache_needs_flush(); exit++) {
        const struct exit *row = exit_get(exit);
        if (row->kind == EXIT_LINK || row->kind == EXIT_CALL) {
            uint32_t block = block_get(path_row(row->path)->block)->successors[row->taken];
            if (block != NONE && link_entry(block) != NULL && !(block_get(block)->flags & BLOCK_ENTERED_BY_ENGINE)) {
                link_exit(exit, block);
            }
        }
    }
}

static void unlink_incoming(struct block_code *code) {
    for (uint32_t exit = code->incoming; exit != 0; exit = exit_get(exit)->next) {
        patch_jump(code_at(exit_get(exit)->site), space_stub(&jit.space, exit));
    }
    code->incoming = 0;
}

static void set_lookup(uint32_t block, uint8_t *entry) {
    struct block_code *code = &block_get(block)->code;
    if (entry != NULL) {
        lookup_insert(block_row(block)->address, entry, code_at(jit.streams[STREAM_HOT].start));
    }
    if (code->lookup != 0) {
        lookup_remove(block_row(block)->address, code_at(code->lookup));
    }
    code->lookup = entry != NULL ? code_offset(entry) : 0;
}

void link_publish(uint32_t block) {
    block_get(block)->flags |= BLOCK_INDIRECT;
    if (block_get(block)->code.lookup == 0) {
        set_lookup(block, translate_lookup_entry(block));
    }
}

void link_install_trace(uint32_t head, struct trace_entries entries) {
    struct block *info = block_get(head);
    info->flags = (info->flags & ~BLOCK_CONTINUES) | (entries.continues ? BLOCK_CONTINUES : 0);
    info->code.trace = code_offset(entries.plain);
    info->code.called = entries.called != NULL ? code_offset(entries.called) : 0;
    if (code_cache_needs_flush()) { /* there may be no room for an entry */
        unlink_incoming(&info->code);
    }
    for (uint32_t exit = info->code.incoming; exit != 0; exit = exit_get(exit)->next) {
        aim(exit_get(exit), head);
    }
    set_lookup(head, entries.lookup);
}

void link_note_user(uint32_t block, uint32_t head) {
    uint32_t *first = &block_get(block)->code.users;
    if (*first == 0 || user_at(*first)->head != head) {
        *ARRAY_PUSH(&jit.users, struct user) = (struct user){head, *first};
        *first = jit.users.count;
    }
}

static void poison(const struct fragment *fragment) {
    if (core.threads->next != NULL) {
        recover_poison(fragment);
    }
}

void link_note_side_user(uint32_t block, uint32_t fragment) {
    link_note_user(block, fragment | SIDE_TRACE);
}

/* Returns the head of the fragment that runs into a block's trace, or NONE. A thread may still be in a call that the
 * fragment made, for any length of time, and must not come back this way. A trace's segments are consecutive fragments,
 * and all but the first start with blocks that had no trace. */
static uint32_t cut_off(const struct block *info) {
    if (info->code.trace == 0) {
        return NONE;
    }
    const struct fragment *fragment = NULL;
    fragment_find_mark((uintptr_t)code_at(info->code.trace), &fragment);
    poison(fragment);
    if (!(info->flags & BLOCK_CONTINUES)) {
        return NONE;
    }
    uint32_t before = fragment_get(fragment->previous)->path;
    if (block_get(path_row(before)->block)->kind == FORM_CALL) {
        close_return_site(code_at(fragment->start));
    }
    return path_head(before);
}

static void make_unreachable(uint32_t block) {
    while (block != NONE) {
        struct block *info = block_get(block);
        unlink_incoming(&info->code);
        set_lookup(block, NULL);
        block = cut_off(info);
        jit.dropped += info->code.trace != 0 ? FRAGMENTS_PER_TRACE : 0;
        info->code.trace = info->code.called = 0;
    }
}

void link_drop_traces(uint32_t block) {
    for (uint32_t user = block_get(block)->code.users; user != 0; user = user_at(user)->next) {
        uint32_t head = user_at(user)->head;
        if (head & SIDE_TRACE) {
            const struct fragment *fragment = fragment_get(head & ~SIDE_TRACE);
            poison(fragment);
            head = path_head(fragment->path);
        }
        if (block_get(head)->code.trace != 0) {
            make_unreachable(head);
        }
    }
    block_get(block)->code.users = 0;
}

void link_drop_block(uint32_t block) {
    link_drop_traces(block);
    make_unreachable(block);
    jit.dropped += block_get(block)->code.cold != 0;
    block_get(block)->code.cold = block_get(block)->code.step = 0;
}

void link_drop_all(void) {
    for (uint32_t block = 0; block < jit.blocks.count; block++) {
        unlink_incoming(&block_get(block)->code);
        block_get(block)->code = (struct block_code){0};
    }
    jit.users.count = 0;
}

void link_archive(struct archive *archive) {
    archive_array(archive, &jit.users, sizeof(struct user));
    ARCHIVE_VALUE(archive, jit.dropped);
}

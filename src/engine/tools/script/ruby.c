/* Ruby. An instruction sequence is read as its table of lines is about to be packed, which both compiling and loading
 * one end with. */
#include "engine/runtime/guest.h"
#include "engine/tools/script/runtime.h"

#include <string.h>

/* Offsets in rb_iseq_struct and its body that all versions share. */
enum {
    BODY = 16,
    CODE_SIZE = 4,
    CODE = 8,
    OPTIONALS = 28,
    OPTIONAL_ENTRIES = 48,
    PATHS = 64,
    LABEL = 80,
    FIRST_LINE = 88
};

/* The same for strings and arrays. One flag says that a string's contents are elsewhere, and that an array's are not.
 */
enum { TYPE = 31, STRING = 5, PLACE_FLAG = 1 << 13, LENGTH = 16, CHARACTERS = 24, OWN_ITEMS = 16, ITEMS = 32 };

enum { RESCUE = 4, ENSURE }; /* kinds, with which a body begins */
enum { WORD_SHIFT = 3, MOST_WORDS = 1 << 28 };

static const struct layout {
    uint8_t lines;         /* in the body: its iseq_insn_info */
    uint8_t short_strings; /* where the characters of one are, if they end in a NUL and it has no length; else 0 */
    bool has_tagged_line;
} layouts[] = {
    [RUNTIME_RUBY_3_1] = {120, 16, true},
    [RUNTIME_RUBY_3_2] = {112},
};

static bool is_string(uint64_t value) {
    return value % sizeof value == 0 && is_readable(value) && (word_at(value) & TYPE) == STRING;
}

static void add_string(struct text *text, const struct layout *layout, uint64_t string) {
    bool is_apart = word_at(string) & PLACE_FLAG;
    char *bytes = draft_room(0, PATH_MAX);
    if (!is_apart && layout->short_strings != 0) {
        text_add(text, guest_read_string(bytes, string + layout->short_strings, PATH_MAX) != 0 ? bytes : "");
        return;
    }
    uint64_t length = word_at(string + LENGTH);
    if (length < PATH_MAX && guest_read(bytes, is_apart ? word_at(string + CHARACTERS) : string + CHARACTERS, length)) {
        bytes[length] = '\0';
        text_add(text, bytes);
    }
}

/* It has its real path alone, or an array of its name and either that path or nil. */
static void find_file(struct text *file, const struct layout *layout, uint64_t paths) {
    uint64_t items = word_at(paths) & PLACE_FLAG ? paths + OWN_ITEMS : word_at(paths + ITEMS);
    uint64_t real = is_string(paths) ? paths : word_at(items + sizeof items);
    add_string(file, layout, is_string(real) ? real : word_at(items));
    if (file->bytes[0] != '/' && file->bytes[0] != '<' && (!is_string(real) || !ends_with(file->bytes, ".rb"))) {
        struct text name = *file;
        text_set(file, "<");
        text_add(file, name.bytes);
        text_add(file, ">");
    }
}

/* One that is being loaded, and has no name yet. It has by the time that it runs, or that the next one comes. */
static struct {
    uint64_t body; /* 0 if there is none */
    const struct layout *layout;
    struct array lines;
} pending;

static void read_lines(uint64_t address) {
    struct entry {
        int32_t line, node, events;
    };
    uint64_t count = (uint32_t)word_at(address + 2 * sizeof address);
    const struct entry *entries = draft_read(0, word_at(address), count * sizeof *entries);
    const uint32_t *places = draft_read(1, word_at(address + sizeof address), count * sizeof *places);
    for (uint32_t i = 0; entries != NULL && places != NULL && i < count && places[i] < pending.lines.count; i++) {
        *ARRAY_AT(&pending.lines, uint32_t, places[i]) = entries[i].line > 0 ? entries[i].line : 0;
    }
}

static void add_pending(void) {
    uint64_t body = pending.body;
    if (body == 0 || !is_string(word_at(body + LABEL))) {
        return;
    }
    struct draft *draft = draft_begin(pending.lines.count, WORD_SHIFT);
    memcpy(draft->lines, pending.lines.rows, draft->count * sizeof *draft->lines);
    int32_t line = (int32_t)word_at(body + FIRST_LINE) >> pending.layout->has_tagged_line;
    draft->first_line = line > 0 ? line : 1;
    uint32_t kind = word_at(body);
    draft->is_handler = kind == RESCUE || kind == ENSURE;
    uint32_t optionals = word_at(body + OPTIONALS);
    if (optionals != 0) {
        draft->last_entry = word_at(word_at(body + OPTIONAL_ENTRIES) + optionals * sizeof body) << WORD_SHIFT;
    }
    add_string(&draft->name, pending.layout, word_at(body + LABEL));
    find_file(&draft->file, pending.layout, word_at(body + PATHS));
    bytecode_add(word_at(body + CODE), draft);
    pending.body = 0;
}

static void begin_function(struct thread *thread, union counts_probe probe) {
    uint64_t body = word_at(thread->cpu.registers.r[probe.first] + BODY);
    uint32_t words = word_at(body + CODE_SIZE);
    if (words - 1 >= MOST_WORDS) {
        return;
    }
    read_all_logs(thread);
    add_pending();
    bytecode_remove(word_at(body + CODE), (uint64_t)words << WORD_SHIFT);
    pending.body = body;
    pending.layout = &layouts[probe.runtime];
    pending.lines.count = 0;
    memset(array_extend(&pending.lines, words, sizeof(uint32_t)), 0, words * sizeof(uint32_t));
    read_lines(body + pending.layout->lines);
    add_pending();
}

static void discover(enum counts_runtime version, uint64_t counter) {
    (void)version;
    (void)counter;
    add_pending();
}

const struct script_runtime ruby_runtime = {.visit = begin_function, .discover = discover, .suspends_frames = true};

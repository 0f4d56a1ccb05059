/* BEAM's interpreter. A module is read as the loader enters it in the table of code ranges. */
#include "engine/runtime/guest.h"
#include "engine/tools/script/runtime.h"

#include <string.h>

/* Offsets in BeamCodeHeader, ErtsCodeInfo, BeamCodeLineTab, IndexTable and Atom. */
enum { FUNCTION_COUNT = 0, COMPILE_INFO = 32, COMPILE_SIZE = 40, LINE_TABLE = 72, FUNCTIONS = 88 };
enum { MODULE = 16, NAME = 24, ARITY = 32, ENTRY = 40 };
enum { FILES = 0, LOCATION_SIZE = 8, LOCATIONS = 16, ITEMS_OF_FUNCTIONS = 24 };
enum { SEGMENTS = 120, ATOM_LENGTH = 24, ATOM_TEXT = 32 };

enum { WORD = 8, WORD_SHIFT = 3, MOST_WORDS = 1 << 28, FILE_SHIFT = 24 /* of a location, above its line */ };

static uint64_t atom_table;

static void add_bytes(struct text *text, uint64_t address, uint16_t size) {
    char *bytes = draft_read(0, address, size);
    if (bytes != NULL) {
        bytes[size] = '\0';
        text_add(text, bytes);
    }
}

static void add_atom(struct text *text, uint64_t term) {
    enum { TAG_BITS = 6, SEGMENT = 1024 };
    uint64_t index = term >> TAG_BITS;
    uint64_t atom = word_at(word_at(word_at(atom_table + SEGMENTS) + index / SEGMENT * WORD) + index % SEGMENT * WORD);
    add_bytes(text, word_at(atom + ATOM_TEXT), word_at(atom + ATOM_LENGTH));
}

/* The compiler's notes are a term in the external format, with a pair of the atom `source` and the whole path. */
static void find_source(struct text *file, uint64_t module) {
    static const char mark[] = "\006sourcek";
    uint64_t notes = word_at(module + COMPILE_INFO), size = word_at(module + COMPILE_SIZE);
    const uint8_t *bytes = draft_read(1, notes, size);
    text_set(file, "");
    for (uint64_t end = strlen(mark) + 2; bytes != NULL && end <= size && file->length == 0; end++) {
        if (memcmp(bytes + end - 2 - strlen(mark), mark, strlen(mark)) == 0) {
            add_bytes(file, notes + end, bytes[end - 2] << CHAR_BIT | bytes[end - 1]);
        }
    }
}

/* Each item is an address from which a location holds. Returns the first one's file, whose lines alone are taken. */
static uint32_t read_lines(struct draft *draft, uint64_t table, uint64_t index, uint64_t entry) {
    uint64_t all = word_at(table + ITEMS_OF_FUNCTIONS), item = word_at(table + ITEMS_OF_FUNCTIONS + index * WORD);
    uint64_t end = word_at(table + ITEMS_OF_FUNCTIONS + (index + 1) * WORD);
    uint32_t size = word_at(table + LOCATION_SIZE), file = 0;
    for (; item < end && size <= sizeof(uint32_t); item += WORD) {
        uint32_t location = 0;
        guest_read(&location, word_at(table + LOCATIONS) + (item - all) / WORD * size, size);
        uint32_t line = location & ((1 << FILE_SHIFT) - 1);
        if (draft->first_line == 0) {
            draft->first_line = line;
            file = location >> FILE_SHIFT;
        }
        uint64_t place = (word_at(item) - entry) / WORD;
        if (place < draft->count && location >> FILE_SHIFT == file) {
            draft->lines[place] = line;
        }
    }
    return file;
}

static void add_function(uint64_t module, uint64_t index, const struct text *source) {
    uint64_t header = word_at(module + FUNCTIONS + index * WORD), entry = header + ENTRY;
    uint64_t words = (word_at(module + FUNCTIONS + (index + 1) * WORD) - entry) / WORD;
    if (words - 1 >= MOST_WORDS) {
        return;
    }
    struct draft *draft = draft_begin(words, WORD_SHIFT);
    add_atom(&draft->name, word_at(header + MODULE));
    text_add(&draft->name, ":");
    add_atom(&draft->name, word_at(header + NAME));
    text_add(&draft->name, "/");
    text_add_number(&draft->name, word_at(header + ARITY));
    uint64_t table = word_at(module + LINE_TABLE);
    uint32_t file = table != 0 ? read_lines(draft, table, index, entry) : 0;
    if (file != 0) {
        add_atom(&draft->file, word_at(word_at(table + FILES) + (file - 1) * sizeof table));
    }
    if (source->length != 0 &&
        (file == 0 || strcmp(last_component(draft->file.bytes), last_component(source->bytes)) == 0)) {
        text_set(&draft->file, source->bytes);
    } else if (file == 0) {
        text_set(&draft->file, "<");
        add_atom(&draft->file, word_at(header + MODULE));
        text_add(&draft->file, ".erl>");
    }
    bytecode_add(entry, draft);
}

static void add_module(struct thread *thread, union counts_probe probe) {
    uint64_t module = thread->cpu.registers.r[probe.first];
    struct text source;
    read_all_logs(thread);
    find_source(&source, module);
    for (uint32_t i = 0, count = word_at(module + FUNCTION_COUNT); i < count; i++) {
        add_function(module, i, &source);
    }
}

static void take_symbol(union counts_probe probe, uint64_t address) {
    (void)probe;
    atom_table = address;
}

const struct script_runtime beam_runtime = {take_symbol, add_module, .has_glue = true};

/* CPython. Instructions lie at the end of their code object, so a function is read when its first one shows in the log.
 * It is still there by then, since all logs are read before a code object is freed. */
#include "engine/runtime/guest.h"
#include "engine/tools/script/runtime.h"

#include <string.h>

/* Offsets in PyObject, PyVarObject, PyBytesObject, PyASCIIObject and PyCodeObject that all versions share. */
enum {
    TYPE = 8,
    SIZE = 16,
    BYTES = 32,
    STATE = 32,
    FLAGS = 48,
    FILE_NAME = 112,
    QUALIFIED_NAME = 128,
    LINE_TABLE = 136
};

enum { GENERATOR = 1 << 5, COROUTINE = 1 << 7, ASYNC_GENERATOR = 1 << 9 };
enum { UNIT_SHIFT = 1, MOST_UNITS = 1 << 28 };

static const struct layout {
    uint8_t first_line, instructions; /* in a code object */
    uint8_t ascii, wide;              /* where a compact string's characters are */
} layouts[] = {
    [RUNTIME_PYTHON_3_11] = {72, 184, 48, 72},
    [RUNTIME_PYTHON_3_12] = {68, 192, 40, 56},
    [RUNTIME_PYTHON_3_13] = {68, 200, 40, 56},
    [RUNTIME_PYTHON_3_14] = {68, 208, 40, 56},
};

static uint64_t code_types[COUNT_OF(layouts)];

/* As UTF-8. A byte of a file's name that was not valid has become a surrogate, and is that byte again. */
static void add_character(struct text *text, uint32_t character) {
    enum { ASCII = 128, ESCAPED = 0xdc00, FOLLOWING = 1 << 7, BITS = 6 };
    bool is_byte = character < ASCII || character - ESCAPED <= UINT8_MAX;
    unsigned more = is_byte ? 0 : character < 1 << 11 ? 1 : character < 1 << 16 ? 2 : 3;
    char bytes[5] = {(char)(is_byte ? character : UINT8_MAX << (7 - more) | character >> BITS * more)};
    for (unsigned i = 1; i <= more; i++) {
        bytes[i] = (char)(FOLLOWING | (character >> BITS * (more - i) & ((1 << BITS) - 1)));
    }
    text_add(text, bytes);
}

static void read_string(struct text *text, const struct layout *layout, uint64_t string) {
    enum { KIND_SHIFT = 2, KIND = 7, COMPACT = 1 << 5, IS_ASCII = 1 << 6 };
    uint64_t state = word_at(string + STATE), length = word_at(string + SIZE);
    unsigned width = state >> KIND_SHIFT & KIND;
    uint64_t start = !(state & COMPACT) ? word_at(string + layout->wide)
                                        : string + (state & IS_ASCII ? layout->ascii : layout->wide);
    length = length < PATH_MAX ? length : PATH_MAX;
    const uint8_t *characters = width <= sizeof(uint32_t) ? draft_read(0, start, length * width) : NULL;
    for (uint64_t i = 0; characters != NULL && i < length; i++) {
        uint32_t character = 0;
        memcpy(&character, characters + i * width, width);
        add_character(text, character);
    }
}

static int32_t read_signed(const uint8_t *at, const uint8_t *end) {
    enum { BITS = 6, MORE = 1 << BITS };
    uint32_t value = 0;
    for (unsigned shift = 0; at < end && shift < 32; shift += BITS) {
        value |= (uint32_t)(*at & (MORE - 1)) << shift;
        at = *at & MORE ? at + 1 : end;
    }
    return value & 1 ? -(int32_t)(value >> 1) : (int32_t)(value >> 1);
}

/* Only the first byte of an entry has its top bit set. It holds the entry's form, and how many units it covers. */
static void read_lines(struct draft *draft, uint64_t table) {
    enum { STARTS = 1 << 7, ONE_LINE = 10, NO_COLUMNS = 13, NO_LINE = 15 };
    uint64_t size = word_at(table + SIZE);
    const uint8_t *bytes = draft_read(0, table + BYTES, size);
    uint32_t line = draft->first_line, unit = 0;
    for (uint64_t i = 0; bytes != NULL && i < size; i++) {
        if (!(bytes[i] & STARTS)) {
            continue;
        }
        unsigned form = bytes[i] >> 3 & 15;
        if (form >= ONE_LINE && form != NO_LINE) {
            line += form < NO_COLUMNS ? (int32_t)form - ONE_LINE : read_signed(bytes + i + 1, bytes + size);
        }
        for (unsigned units = (bytes[i] & 7) + 1; units > 0 && unit < draft->count; units--) {
            draft->lines[unit++] = form != NO_LINE ? line : 0;
        }
    }
}

static void discover(enum counts_runtime version, uint64_t counter) {
    const struct layout *layout = &layouts[version];
    uint64_t object = counter - layout->instructions;
    if (!is_readable(object + TYPE) || word_at(object + TYPE) != code_types[version] || !is_readable(counter)) {
        return;
    }
    uint64_t units = word_at(object + SIZE);
    if (units - 1 >= MOST_UNITS) {
        return;
    }
    struct draft *draft = draft_begin(units, UNIT_SHIFT);
    draft->first_line = word_at(object + layout->first_line);
    draft->is_called_to_resume = word_at(object + FLAGS) & (GENERATOR | COROUTINE | ASYNC_GENERATOR);
    read_string(&draft->name, layout, word_at(object + QUALIFIED_NAME));
    read_string(&draft->file, layout, word_at(object + FILE_NAME));
    read_lines(draft, word_at(object + LINE_TABLE));
    bool is_glue = draft->first_line == 0 && strcmp(draft->file.bytes, "__init__") == 0; /* _Py_InitCleanup */
    if (!is_glue) {
        bytecode_add(counter, draft);
    }
}

static void take_symbol(union counts_probe probe, uint64_t address) {
    code_types[probe.runtime] = address;
}

static void forget_code(struct thread *thread, union counts_probe probe) {
    read_all_logs(thread);
    bytecode_remove(thread->cpu.registers.r[probe.first] + layouts[probe.runtime].instructions, 1);
}

const struct script_runtime python_runtime = {take_symbol, forget_code, discover, .has_glue = true};

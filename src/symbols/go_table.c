#include "symbols/go_table.h"

#include "base/memory.h"
#include "base/varint.h"

#include <string.h>
#include <sys/param.h>

/* The runtime's `pcHeader`. The offsets are from its start. */
struct header {
    uint32_t magic;
    uint8_t padding[2], instruction_size, pointer_size;
    uint64_t function_count, file_count, unused;
    uint64_t names, units, files, values, functions;
};

/* Words of the runtime's `moduledata`. `gofunc`, where the trees of inlined calls are, moves between versions. */
enum { MODULE_HEADER = 0, MODULE_NAMES = 1, MODULE_TEXT = 22, MODULE_FIRST_GOFUNC = 38, MODULE_WORDS = 46 };

/* Offsets in the runtime's `_func`. After it come the offsets of its further tables of values, then of its data. */
enum { FUNC_NAME = 4, FUNC_STACK = 16, FUNC_FILES = 20, FUNC_LINES = 24, FUNC_TABLE_COUNT = 28, FUNC_UNIT = 32 };
enum { TABLE_OF_INLINED_CALLS = 2, DATA_OF_INLINED_CALLS = 3 };

static const struct version {
    uint32_t magic;
    uint8_t func_size;                          /* its last byte counts the data */
    uint8_t call_size, call_name, call_address; /* of the runtime's `inlinedCall` */
} versions[] = {
    {0xfffffff0, 40, 20, 12, 16}, /* 1.18 */
    {0xfffffff1, 44, 16, 4, 8},   /* 1.20 */
};

#define ABSENT UINT32_MAX

/* A value holds from the end of the run before up to `end`, which counts from the function's entry. */
struct run {
    uint32_t end, value;
};

/* A function's tables of values, decoded: stb_ds arrays. */
struct runs {
    bool is_read;
    struct run *files, *lines, *calls;
};

struct go_table {
    struct header header;
    const struct version *version;
    struct loaded_bytes all, trees;
    uint64_t text;
    struct runs *runs; /* for each function */
};

static uint32_t number_at(const struct loaded_bytes *part, uint64_t offset) {
    uint32_t number = ABSENT;
    if (offset < part->size && part->size - offset >= sizeof number) {
        memcpy(&number, part->bytes + offset, sizeof number);
    }
    return number;
}

/* NULL unless a string of the part from `start` to `end` begins there. */
static const char *string_at(const struct go_table *table, uint64_t start, uint64_t end, uint32_t offset) {
    const char *strings = (const char *)table->all.bytes + start;
    bool is_whole = offset < end - start && (offset == 0 || strings[offset - 1] == '\0') &&
                    memchr(strings + offset, '\0', end - start - offset) != NULL;
    return is_whole ? strings + offset : NULL;
}

static const char *name_at(const struct go_table *table, uint32_t offset) {
    return string_at(table, table->header.names, table->header.units, offset);
}

/* ---- Functions. The list has an entry and the offset of a `_func` for each, and then the end of the last. ---- */

static uint64_t entry_of(const struct go_table *table, size_t function) {
    return table->text + number_at(&table->all, table->header.functions + 8 * function);
}

static uint32_t field_of(const struct go_table *table, size_t function, uint64_t field) {
    uint64_t list = table->header.functions;
    return number_at(&table->all, list + number_at(&table->all, list + 8 * function + 4) + field);
}

/* Pairs of a change of value, which starts at -1, and a distance. A change of 0 ends all but the first. */
static struct run *runs_read(const struct go_table *table, size_t function, uint32_t offset) {
    const struct header *header = &table->header;
    if (offset == 0 || offset >= header->functions - header->values) {
        return NULL;
    }
    const uint8_t *next = table->all.bytes + header->values + offset;
    const uint8_t *end = table->all.bytes + header->functions;
    uint64_t size = entry_of(table, function + 1) - entry_of(table, function);
    struct run *runs = NULL;
    struct run run = {0, ABSENT};
    for (uint64_t change, distance; run.end < size && varint_read(&next, end, &change) &&
                                    (change != 0 || runs == NULL) && varint_read(&next, end, &distance);) {
        run.value += unzigzag(change);
        run.end = MIN(size, run.end + MIN(distance, size) * header->instruction_size);
        arrput(runs, run);
    }
    return runs;
}

static uint32_t value_at(const struct run *runs, uint64_t offset) {
    size_t low = 0;
    for (size_t high = arrlenu(runs); low < high;) {
        size_t middle = (low + high) / 2;
        if (runs[middle].end <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < arrlenu(runs) ? runs[low].value : ABSENT;
}

size_t go_function_count(const struct go_table *table) {
    return table != NULL ? table->header.function_count : 0;
}

/* Its size is how far its tables reach: padding or code in C may lie between it and the next. */
bool go_function(const struct go_table *table, size_t index, struct go_function *function) {
    struct run *stack = runs_read(table, index, field_of(table, index, FUNC_STACK));
    *function = (struct go_function){name_at(table, field_of(table, index, FUNC_NAME)), entry_of(table, index),
                                     stack != NULL ? arrlast(stack).end : 0};
    arrfree(stack);
    return function->name != NULL && function->size > 0;
}

static size_t functions_up_to(const struct go_table *table, uint64_t address) {
    size_t low = 0;
    for (size_t high = table->header.function_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (entry_of(table, middle) <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* ---- Lines and inlined calls ---- */

static struct run *calls_read(const struct go_table *table, size_t function) {
    uint32_t offset = field_of(table, function, table->version->func_size + 4 * TABLE_OF_INLINED_CALLS);
    return field_of(table, function, FUNC_TABLE_COUNT) > TABLE_OF_INLINED_CALLS ? runs_read(table, function, offset)
                                                                                : NULL;
}

/* False if the tree makes no sense there. A call's own position is in an earlier call of the tree, or in none. */
static bool read_call(const struct go_table *table, size_t function, const struct run *calls, uint32_t call,
                      struct go_position *position) {
    const struct version *version = table->version;
    uint64_t data = version->func_size + UINT64_C(4) * field_of(table, function, FUNC_TABLE_COUNT);
    if (field_of(table, function, version->func_size - 4) >> 24 <= DATA_OF_INLINED_CALLS) {
        return false;
    }
    uint64_t row = field_of(table, function, data + UINT64_C(4) * DATA_OF_INLINED_CALLS);
    row += (uint64_t)call * version->call_size;
    const char *name = name_at(table, number_at(&table->trees, row + version->call_name));
    uint32_t offset = number_at(&table->trees, row + version->call_address);
    uint32_t outer = value_at(calls, offset);
    uint64_t address = entry_of(table, function) + offset;
    if (name == NULL || offset >= arrlast(calls).end || (outer != ABSENT && outer >= call) ||
        functions_up_to(table, address) != function + 1) {
        return false;
    }
    position->inlined = name;
    position->copy = PAIR_KEY(function, call);
    position->call = address;
    return true;
}

/* Each call that holds another has an instruction of its own, which marks the place of that one. */
bool go_function_inlines(const struct go_table *table, size_t index, bool is_wanted(void *context, const char *name),
                         void *context) {
    struct run *calls = calls_read(table, index);
    bool is_found = false;
    for (size_t i = 0; i < arrlenu(calls) && !is_found; i++) {
        struct go_position position;
        is_found = calls[i].value != ABSENT && read_call(table, index, calls, calls[i].value, &position) &&
                   is_wanted(context, position.inlined);
    }
    arrfree(calls);
    return is_found;
}

static const struct runs *runs_of(struct go_table *table, size_t function) {
    if (table->runs == NULL) {
        table->runs = xcalloc(table->header.function_count, sizeof *table->runs);
    }
    struct runs *runs = &table->runs[function];
    if (!runs->is_read) {
        *runs = (struct runs){true, runs_read(table, function, field_of(table, function, FUNC_FILES)),
                              runs_read(table, function, field_of(table, function, FUNC_LINES)),
                              calls_read(table, function)};
    }
    return runs;
}

bool go_position_at(struct go_table *table, uint64_t address, struct go_position *position) {
    size_t function = table != NULL ? functions_up_to(table, address) : 0;
    if (function-- == 0) {
        return false;
    }
    const struct header *header = &table->header;
    const struct runs *runs = runs_of(table, function);
    uint64_t offset = address - entry_of(table, function);
    uint32_t file = value_at(runs->files, offset);
    uint64_t unit = field_of(table, function, FUNC_UNIT);
    uint32_t path = file != ABSENT ? number_at(&table->all, header->units + 4 * (unit + file)) : ABSENT;
    *position =
        (struct go_position){string_at(table, header->files, header->values, path), value_at(runs->lines, offset)};
    uint32_t call = value_at(runs->calls, offset);
    if (call != ABSENT) {
        read_call(table, function, runs->calls, call, position);
    }
    return position->file != NULL && position->line != ABSENT && position->line != 0;
}

/* ---- Finding the table, from the module's pointer to it ---- */

/* From `address` to the end of the part that holds it; empty if none does. */
static struct loaded_bytes bytes_from(const struct loaded_bytes *parts, uint64_t address) {
    for (size_t i = 0; i < arrlenu(parts); i++) {
        uint64_t offset = address - parts[i].address;
        if (offset < parts[i].size) {
            return (struct loaded_bytes){parts[i].bytes + offset, address, parts[i].size - offset};
        }
    }
    return (struct loaded_bytes){0};
}

static bool read_header(struct go_table *table, const uint64_t *module) {
    const struct header *header = &table->header;
    if (table->all.size < sizeof *header) {
        return false;
    }
    memcpy(&table->header, table->all.bytes, sizeof *header);
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        table->version = versions[i].magic == header->magic ? &versions[i] : table->version;
    }
    return table->version != NULL && header->pointer_size == 8 &&
           module[MODULE_NAMES] == module[MODULE_HEADER] + header->names && header->names <= header->units &&
           header->units <= header->files && header->files <= header->values && header->values <= header->functions &&
           header->functions < table->all.size && header->function_count < (table->all.size - header->functions) / 8;
}

/* Whether the first hundred inlined calls make sense. */
static bool are_trees(const struct go_table *table) {
    bool are_sound = true;
    for (size_t function = 0, seen = 0; function < table->header.function_count && are_sound && seen < 100;
         function++) {
        struct run *calls = calls_read(table, function);
        for (size_t i = 0; i < arrlenu(calls) && are_sound; i++) {
            struct go_position position;
            are_sound = calls[i].value == ABSENT || read_call(table, function, calls, calls[i].value, &position);
            seen += calls[i].value != ABSENT;
        }
        arrfree(calls);
    }
    return are_sound;
}

static void find_trees(struct go_table *table, const struct loaded_bytes *constants, const uint64_t *module) {
    for (size_t word = MODULE_FIRST_GOFUNC; word < MODULE_WORDS; word++) {
        table->trees = bytes_from(constants, module[word]);
        if (are_trees(table)) {
            return;
        }
    }
    table->trees = (struct loaded_bytes){0};
}

struct go_table *go_table_open(const struct loaded_bytes *constants, struct loaded_bytes variables) {
    uint64_t module[MODULE_WORDS];
    for (uint64_t at = 0; at + sizeof module <= variables.size; at += sizeof *module) {
        memcpy(module, variables.bytes + at, sizeof module);
        struct go_table table = {.all = bytes_from(constants, module[MODULE_HEADER]), .text = module[MODULE_TEXT]};
        if (read_header(&table, module)) {
            find_trees(&table, constants, module);
            return memcpy(xrealloc(NULL, sizeof table), &table, sizeof table);
        }
    }
    return NULL;
}

void go_table_close(struct go_table *table) {
    if (table == NULL) {
        return;
    }
    for (size_t i = 0; table->runs != NULL && i < table->header.function_count; i++) {
        arrfree(table->runs[i].files);
        arrfree(table->runs[i].lines);
        arrfree(table->runs[i].calls);
    }
    free(table->runs);
    free(table);
}

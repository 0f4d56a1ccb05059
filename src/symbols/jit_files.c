/* Readers of perf maps and jitdumps, as the kernel's tools/perf/Documentation describes them in jit-interface.txt and
 * jitdump-specification.txt. Files are read, not mapped: their writer may still truncate them. */
#include "base/memory.h"
#include "lib/ticks.h"
#include "symbols/jit_private.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_FILE (INT64_C(2) << 30)

/* Walks the history along with the file. */
struct calendar {
    const struct jit_history *history;
    size_t step;
};

/* When the file came to hold `size` bytes; `own` if there is no history. */
static uint64_t date_of(struct calendar *calendar, uint64_t size, uint64_t own) {
    const struct jit_history *history = calendar->history;
    if (history == NULL) {
        return own;
    }
    while (calendar->step < history->count && history->steps[calendar->step].size < size) {
        calendar->step++;
    }
    return calendar->step < history->count ? history->steps[calendar->step].date : UINT64_MAX;
}

/* BEAM names a function's entry point apart from the rest of it. */
static const char *whole_function(char *symbol) {
    static const char prologue[] = "-CodeInfoPrologue";
    size_t size = strlen(symbol);
    if (size > strlen(prologue) && strcmp(symbol + size - strlen(prologue), prologue) == 0) {
        symbol[size - strlen(prologue)] = '\0';
    }
    return symbol;
}

/* ---- Perf maps: lines of START SIZE NAME ---- */

static bool read_hexadecimal(char **text, uint64_t *value) {
    *text += strspn(*text, " \t");
    if (!isxdigit((unsigned char)**text)) {
        return false;
    }
    *value = strtoull(*text, text, 16);
    return **text == ' ' || **text == '\t';
}

static void add_perf_map(struct jit_names *names, char *text, size_t size, struct calendar *calendar) {
    for (char *line = text, *end = NULL; line < text + size; line = end + 1) {
        end = memchr(line, '\n', text + size - line);
        end = end ? end : text + size;
        end[end > line && end[-1] == '\r' ? -1 : 0] = '\0';
        *end = '\0';
        uint64_t start = 0;
        uint64_t length = 0;
        if (read_hexadecimal(&line, &start) && read_hexadecimal(&line, &length)) {
            uint64_t date = date_of(calendar, end - text, 0);
            const char *symbol = whole_function(line + strspn(line, " \t"));
            jit_names_append(names, (struct jit_name){start, start + length, date, UINT64_MAX, .symbol = symbol});
        }
    }
}

/* ---- Jitdumps: a header, then records ---- */

enum { JITDUMP_MAGIC = 0x4a695444, CODE_LOAD = 0, CODE_MOVE = 1, CODE_DEBUG_INFO = 2 };

struct jitdump_header {
    uint32_t magic, version, size;
};

struct record {
    uint32_t kind, size;
    uint64_t timestamp;
};

/* A name and the code follow. */
struct code_load {
    struct record record;
    uint32_t pid, tid;
    uint64_t vma, address, size, index;
};

struct code_move {
    struct record record;
    uint32_t pid, tid;
    uint64_t vma, old_address, address, size, index;
};

/* It comes before the load of its code. Rows follow, each with the name of its file after it. */
struct debug_info {
    struct record record;
    uint64_t address, rows;
};

struct debug_row {
    uint64_t address;
    uint32_t line, discriminator;
};

#define SAME_FILE "\xff" /* as the row before */

enum { PERF_HEADER = 64 };

struct dump {
    struct jit_names *names;
    struct {
        uint64_t key; /* the record's index */
        struct jit_name value;
    } * loaded;
    struct {
        uint64_t key;      /* the address of code that is yet to be loaded */
        const char *value; /* its debug_info */
    } * lines;
    struct jit_lines **all_lines;
};

static int by_offset(const void *one, const void *other) {
    const struct jit_line *a = one, *b = other;
    return a->offset != b->offset ? ORDER(a->offset, b->offset) : ORDER(a->source.file, b->source.file);
}

/* The file in a name such as `JS:*parse /src/a.js:12:5`, which may lack the column; or NULL. */
static const char *script_of(struct dump *dump, const char *symbol) {
    const char *start = strstr(symbol, " file://") != NULL ? strstr(symbol, " file://") : strstr(symbol, " /");
    if (start == NULL) {
        return NULL;
    }
    char *script = xstrdup(start + 1);
    for (char *colon; (colon = strrchr(script, ':')) != NULL && colon[1 + strspn(colon + 1, "0123456789")] == '\0';) {
        *colon = '\0';
    }
    jit_names_own(dump->names, script);
    return script;
}

/* Node.js 18 and 20 write a script's name from memory that they have just freed. That has the right length, but starts
 * with a pointer, whose high bytes are 0. */
static bool is_freed_name(const char *name, size_t room, const char *script) {
    return script != NULL && strlen(script) < room && name[strlen(script)] == '\0' && strlen(name) < sizeof(uint64_t);
}

/* NULL unless every row makes sense. */
static const struct jit_lines *read_lines(struct dump *dump, const char *bytes, const struct jit_name *function) {
    struct debug_info info;
    struct debug_row row;
    memcpy(&info, bytes, sizeof info);
    size_t size = info.record.size;
    struct jit_lines *lines = xcalloc(1, sizeof *lines + size / sizeof row * sizeof *lines->rows);
    jit_names_own(dump->names, lines);
    const char *file = "", *script = script_of(dump, function->symbol);
    for (size_t at = sizeof info; lines->count < info.rows; lines->count++) {
        const char *name = bytes + at + sizeof row;
        if (at + sizeof row >= size || memchr(name, '\0', bytes + size - name) == NULL) {
            return NULL;
        }
        memcpy(&row, bytes + at, sizeof row);
        bool is_same = lines->count > 0 && strcmp(name, SAME_FILE) == 0;
        name = !is_same && is_freed_name(name, bytes + size - name, script) ? script : name;
        at += sizeof row + strlen(name) + 1;
        row.address = row.address > info.address ? row.address : info.address; /* BEAM's first is in the prologue */
        if (!is_same) {
            file = name + (strncmp(name, "file://", strlen("file://")) == 0 ? strlen("file://") : 0);
        }
        lines->rows[lines->count] =
            (struct jit_line){row.address - info.address, {file, file[0] != '\0' ? row.line : 0}};
        if (row.address - info.address > function->end - function->start + PERF_HEADER) {
            return NULL;
        }
    }
    qsort(lines->rows, lines->count, sizeof *lines->rows, by_offset);
    arrput(dump->all_lines, lines);
    return lines;
}

/* V8 and LLVM add PERF_HEADER to each row's address, since `perf inject` puts an ELF header before the code. Others
 * keep to the specification, which shows in a row that is nearer than that to its function's start. */
static void remove_perf_header(struct jit_lines **all) {
    uint64_t header = PERF_HEADER;
    for (size_t i = 0; i < arrlenu(all); i++) {
        header = all[i]->count > 0 && all[i]->rows[0].offset < header ? 0 : header;
    }
    for (size_t i = 0; i < arrlenu(all); i++) {
        for (size_t row = 0; row < all[i]->count; row++) {
            all[i]->rows[row].offset -= header;
        }
    }
}

static void add_load(struct dump *dump, char *bytes, size_t size, uint64_t date) {
    struct code_load load;
    char *symbol = bytes + sizeof load;
    const char *end = size > sizeof load ? memchr(symbol, '\0', size - sizeof load) : NULL;
    if (end == NULL) {
        return;
    }
    memcpy(&load, bytes, sizeof load);
    whole_function(symbol);
    const uint8_t *code = load.size < (size_t)(bytes + size - end) ? (const uint8_t *)end + 1 : NULL;
    struct jit_name name = {load.address, load.address + load.size, date, UINT64_MAX, symbol, .code = code};
    const char *lines = hmget(dump->lines, load.address);
    name.lines = lines != NULL ? read_lines(dump, lines, &name) : NULL;
    (void)hmdel(dump->lines, load.address);
    jit_names_append(dump->names, name);
    hmput(dump->loaded, load.index, name);
}

static void add_move(struct dump *dump, const char *bytes, uint64_t date) {
    struct code_move move;
    memcpy(&move, bytes, sizeof move);
    struct jit_name old = hmget(dump->loaded, move.index);
    if (old.symbol != NULL) {
        jit_names_append(dump->names, (struct jit_name){move.address, move.address + move.size, date, UINT64_MAX,
                                                        old.symbol, .lines = old.lines});
    }
}

static void add_jitdump(struct jit_names *names, char *bytes, size_t size, struct calendar *calendar) {
    struct jitdump_header header = {0};
    memcpy(&header, bytes, size < sizeof header ? 0 : sizeof header);
    if (header.magic != JITDUMP_MAGIC) {
        return;
    }
    struct dump dump = {names};
    struct record record;
    for (size_t at = header.size; at + sizeof record <= size; at += record.size) {
        memcpy(&record, bytes + at, sizeof record);
        if (record.size < sizeof record || record.size > size - at) {
            break;
        }
        uint64_t date = date_of(calendar, at + record.size, record.timestamp);
        if (record.kind == CODE_LOAD) {
            add_load(&dump, bytes + at, record.size, date);
        } else if (record.kind == CODE_MOVE && record.size >= sizeof(struct code_move)) {
            add_move(&dump, bytes + at, date);
        } else if (record.kind == CODE_DEBUG_INFO && record.size >= sizeof(struct debug_info)) {
            struct debug_info info;
            memcpy(&info, bytes + at, sizeof info);
            hmput(dump.lines, info.address, bytes + at);
        }
    }
    remove_perf_header(dump.all_lines);
    arrfree(dump.all_lines);
    hmfree(dump.loaded);
    hmfree(dump.lines);
}

/* Takes over `bytes`, which has room for one more. */
static void add_file(struct jit_names *names, enum jit_format format, char *bytes, size_t size,
                     const struct jit_history *history) {
    struct calendar calendar = {history, 0};
    jit_names_own(names, bytes);
    if (format == JIT_PERF_MAP) {
        add_perf_map(names, bytes, size, &calendar);
    } else {
        add_jitdump(names, bytes, size, &calendar);
    }
}

void jit_names_add(struct jit_names *names, enum jit_format format, const void *bytes, size_t size,
                   const struct jit_history *history) {
    add_file(names, format, memcpy(xrealloc(NULL, size + 1), bytes, size), size, history);
}

bool jit_names_read(struct jit_names *names, enum jit_format format, const char *path,
                    const struct jit_history *history, struct error *error) {
    struct stat status;
    if (stat(path, &status) != 0) {
        return fail(error, "cannot read %s: %m", path);
    }
    if (!S_ISREG(status.st_mode) || status.st_size >= LARGEST_FILE) {
        return fail(error, "cannot read %s: it is not a regular file of under 2 GiB", path);
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) {
        return fail(error, "cannot read %s: %m", path);
    }
    char *bytes = xrealloc(NULL, status.st_size + 1);
    ssize_t size = read(fd, bytes, status.st_size);
    bool succeeded = size >= 0 || fail(error, "cannot read %s: %m", path);
    close(fd);
    add_file(names, format, bytes, succeeded ? size : 0, history);
    return succeeded;
}

void jit_names_read_default(struct jit_names *names, uint32_t pid, uint64_t started_ns,
                            const struct jit_history *history) {
    /* File times come from a clock that ticks as seldom as 100 times a second. */
    static const uint64_t tick_ns = 10000000;
    char *path = xformat("/tmp/perf-%u.map", pid);
    struct stat status;
    struct error ignored;
    if (stat(path, &status) == 0 && (status.st_uid == geteuid() || geteuid() == 0) &&
        tally_timespec_ns(status.st_mtim) + tick_ns >= started_ns) {
        jit_names_read(names, JIT_PERF_MAP, path, history, &ignored);
    }
    free(path);
}

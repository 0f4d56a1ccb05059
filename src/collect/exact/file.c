#include "collect/exact/file.h"

#include "base/memory.h"
#include "collect/shared_file.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Below this size, copying a table is cheaper than mapping it. */
enum { SMALLEST_MAPPED = 16 << 10 };

/* ---- Making ---- */

static struct counts_text append_strings(char **text, const char *const *strings) {
    uint32_t offset = arrlenu(*text);
    for (; *strings != NULL; strings++) {
        size_t size = strlen(*strings) + 1;
        memcpy(arraddnptr(*text, size), *strings, size);
    }
    return (struct counts_text){offset, arrlenu(*text) - offset};
}

static bool fill(int fd, const struct counts_settings *settings, const char *path, char *const *environment) {
    char *text = NULL;
    struct counts_header header = {
        .magic = COUNTS_MAGIC, .settings = *settings, .launch.program_fd = -1, .launch.is_first = true};
    header.launch.path = append_strings(&text, (const char *[]){path, NULL});
    header.launch.environment = append_strings(&text, (const char *const *)environment);
    header.rows[TABLE_TEXT] = arrlenu(text);
    bool filled = fchmod(fd, S_IRUSR | S_IWUSR) == 0 && ftruncate(fd, COUNTS_FILE_SIZE) == 0 &&
                  pwrite(fd, &header, sizeof header, 0) == sizeof header &&
                  pwrite(fd, text, arrlenu(text), counts_table_offset(TABLE_TEXT)) == arrlen(text);
    arrfree(text);
    return filled;
}

int counts_create(const struct counts_settings *settings, const char *path, char *const *environment,
                  struct error *error) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    if (limit.rlim_max < COUNTS_FILE_SIZE) {
        fail(error, "cannot count under a hard `ulimit -f`, which also binds the sparse file in memory that holds the "
                    "counts; lift it, or set it with `ulimit -S -f`");
        return -1;
    }
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    int fd = shared_file_create("tally-counts");
    if (fd < 0 || !fill(fd, settings, path, environment)) {
        fail(error, "cannot make the file in memory that holds the counts: %m%s",
             errno == EMFILE ? "; raise `ulimit -n`" : "");
        close(fd);
        fd = -1;
    }
    setrlimit(RLIMIT_FSIZE, &limit);
    return fd;
}

/* ---- Checking ---- */

static bool text_fits(const struct counts_file *file, struct counts_text text) {
    return (uint64_t)text.offset + text.size <= file->header.rows[TABLE_TEXT];
}

const char *counts_string(const struct counts_file *file, struct counts_text text) {
    bool ends = text.size > 0 && text_fits(file, text) && file->TEXT[text.offset + text.size - 1] == '\0';
    return ends ? file->TEXT + text.offset : "";
}

static bool is_row_or_none(uint32_t row, uint32_t rows) {
    return row < rows || row == COUNTS_NONE;
}

/* For the rows of each table from `first` up to `rows`. */
static bool rows_are_sound(const struct counts_file *file, const uint32_t *first, const uint32_t *rows) {
    bool sound = true;
    for (uint32_t i = first[TABLE_BLOCKS]; i < rows[TABLE_BLOCKS]; i++) {
        const struct counts_block *block = &file->BLOCKS[i];
        sound &= block->mapping < rows[TABLE_MAPPINGS] && block->ending < ENDING_COUNT &&
                 (uint64_t)block->code + block->size + block->instructions <= rows[TABLE_CODE];
    }
    for (uint32_t i = first[TABLE_PATHS]; i < rows[TABLE_PATHS]; i++) {
        const struct counts_path *path = &file->PATHS[i];
        sound &= path->block < rows[TABLE_BLOCKS] && is_row_or_none(path->parent, i);
    }
    for (uint32_t i = first[TABLE_COUNTERS]; sound && i < rows[TABLE_COUNTERS]; i++) {
        const struct counts_counter *counter = &file->COUNTERS[i];
        sound = counter->path < rows[TABLE_PATHS] &&
                (counter->event == COUNTS_RUNS ||
                 (!counts_event_is_static(counter->event) && counter->event < EVENT_LIMIT)) &&
                counter->instructions <= file->BLOCKS[file->PATHS[counter->path].block].instructions &&
                (counter->event == COUNTS_RUNS || counter->instructions > 0);
    }
    return sound;
}

/* How many of the table's rows lie in the base. */
static uint32_t base_rows(const struct counts_file *file, enum counts_table table) {
    unsigned index = table - TABLE_FIRST_SAVED;
    return file->base != NULL && index < COUNTS_SAVED_TABLES ? file->base->header.rows[index] : 0;
}

/* A base is checked once, and by itself. */
static bool code_is_sound(const struct counts_file *file) {
    const uint32_t *rows = file->header.rows;
    uint32_t shared[TABLE_COUNT];
    for (int table = 0; table < TABLE_COUNT; table++) {
        shared[table] = base_rows(file, table);
    }
    bool sound = true;
    if (file->base != NULL) {
        shared[TABLE_MAPPINGS] = file->base->header.mappings;
        file->base->is_checked = file->base->is_checked || rows_are_sound(file, (uint32_t[TABLE_COUNT]){0}, shared);
        sound = file->base->is_checked && rows[TABLE_MAPPINGS] >= shared[TABLE_MAPPINGS];
    }
    for (uint32_t i = 0; i < rows[TABLE_MAPPINGS]; i++) {
        sound &= text_fits(file, file->MAPPINGS[i].path) && file->MAPPINGS[i].kind <= MAPPING_UNUSED;
    }
    return sound && rows_are_sound(file, shared, rows);
}

static bool owners_are_sound(const struct counts_file *file) {
    const struct counts_header *header = &file->header;
    const uint32_t *rows = header->rows;
    uint64_t room = (COUNTS_FILE_SIZE - counts_bank_offset(header->bank_capacity, 0)) / sizeof(uint64_t);
    bool sound = rows[TABLE_COUNTERS] <= header->bank_capacity && text_fits(file, header->command);
    for (uint32_t i = 0; i < rows[TABLE_AMOUNTS]; i++) {
        sound &= file->AMOUNTS[i].counter < rows[TABLE_COUNTERS] || file->AMOUNTS[i].amount == 0;
    }
    uint64_t amounts = 0;
    for (uint32_t i = 0; i < rows[TABLE_BANKS]; i++) {
        amounts += file->BANKS[i].amounts;
        sound &= (file->bank_places[i] + UINT64_C(1)) * header->bank_capacity <= room &&
                 (uint64_t)file->BANKS[i].first_amount + file->BANKS[i].amounts <= rows[TABLE_AMOUNTS] &&
                 amounts <= rows[TABLE_AMOUNTS];
        sound &= is_row_or_none(file->BANKS[i].thread, rows[TABLE_THREADS]) &&
                 is_row_or_none(counts_bank_marker(file->BANKS[i].region), rows[TABLE_REGIONS]);
    }
    for (uint32_t i = 0; i < rows[TABLE_REGIONS]; i++) {
        sound &= file->REGIONS[i].kind < REGION_KIND_COUNT && is_row_or_none(file->REGIONS[i].parent, i);
    }
    for (uint32_t i = 0; i < rows[TABLE_SHARES]; i++) {
        sound &= file->SHARES[i].thread < rows[TABLE_THREADS] && file->SHARES[i].bank < rows[TABLE_BANKS];
    }
    for (uint32_t i = 0; i < rows[TABLE_NOTES]; i++) {
        sound &= text_fits(file, file->NOTES[i].text);
    }
    return sound;
}

/* ---- Reading ---- */

bool counts_read_header(int fd, struct counts_header *header) {
    bool whole = pread(fd, header, sizeof *header, 0) == sizeof *header;
    header->failure[sizeof header->failure - 1] = '\0';
    return whole && header->magic == COUNTS_MAGIC;
}

bool counts_tell_of_tracer(int fd, uint32_t tracer) {
    return pwrite(fd, &tracer, sizeof tracer, offsetof(struct counts_header, tracer)) == sizeof tracer;
}

static size_t table_size(const struct counts_file *file, enum counts_table table) {
    return (size_t)file->header.rows[table] * counts_row_sizes[table];
}

static size_t base_size(const struct counts_file *file, enum counts_table table) {
    return (size_t)base_rows(file, table) * counts_row_sizes[table];
}

/* Reading a hole allocates it, so a header that claims more rows than were ever written could exhaust memory. */
static bool tables_exist(const struct counts_file *file) {
    enum { SLACK = 1 << 20 };
    uint64_t total = 0;
    bool fits = true;
    for (int table = 0; table < TABLE_COUNT; table++) {
        total += table_size(file, table) - MIN(table_size(file, table), base_size(file, table));
        fits &= table_size(file, table) <= COUNTS_TABLE_SPAN;
    }
    struct stat status;
    return fits && fstat(file->fd, &status) == 0 && status.st_size == COUNTS_FILE_SIZE &&
           total <= (uint64_t)status.st_blocks * S_BLKSIZE + SLACK;
}

/* A file that can still change is copied, so that what was checked is what is used. */
static bool load_table(struct counts_file *file, enum counts_table table, bool sealed) {
    file->header.rows[table] = MAX(file->header.rows[table], base_rows(file, table));
    size_t size = table_size(file, table), shared = base_size(file, table);
    off_t offset = counts_table_offset(table);
    if (shared != 0) {
        char *rows = file->tables[table] = base_table(file->base, table - TABLE_FIRST_SAVED, size);
        return rows != NULL && (size == shared || pread(file->fd, rows + shared, size - shared, offset + shared) ==
                                                      (ssize_t)(size - shared));
    }
    if (!sealed || size < SMALLEST_MAPPED) {
        file->tables[table] = xrealloc(NULL, size);
        return size == 0 || pread(file->fd, file->tables[table], size, offset) == (ssize_t)size;
    }
    void *rows = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file->fd, offset);
    if (rows != MAP_FAILED) {
        file->tables[table] = rows;
        file->mapped |= 1U << table;
    }
    return rows != MAP_FAILED;
}

static bool damaged(struct error *error) {
    return fail(error, "they are damaged, perhaps by a stray write of the program's");
}

static bool update_length(struct counts_file *file, enum counts_table table) {
    uint32_t *rows = &file->header.rows[table];
    return pread(file->fd, rows, sizeof *rows, (char *)rows - (char *)&file->header) == sizeof *rows &&
           tables_exist(file);
}

/* A running process adds rows, and points old ones at them. So a table is measured only after all that refer to it have
 * been copied. */
static bool load(struct counts_file *file, struct bases *bases, struct error *error) {
    bool sealed = shared_file_is_sealed(file->fd);
    uint64_t base = counts_read_header(file->fd, &file->header) ? counts_base_id(&file->header.bases) : 0;
    file->base = base != 0 && bases != NULL ? bases_find(bases, base) : NULL;
    if (file->header.magic != COUNTS_MAGIC || (base != 0 && file->base == NULL) || !tables_exist(file)) {
        return damaged(error);
    }
    for (int table = TABLE_COUNT; table-- > 0;) {
        if (!sealed && !update_length(file, table)) {
            return damaged(error);
        }
        if (!load_table(file, table, sealed)) {
            return fail(error, "they cannot be read: %m; check `ulimit -v`");
        }
    }
    file->bank_places = xcalloc(file->header.rows[TABLE_BANKS], sizeof *file->bank_places);
    for (uint32_t i = 1; i < file->header.rows[TABLE_BANKS]; i++) {
        file->bank_places[i] = file->bank_places[i - 1] + (file->BANKS[i - 1].amounts == 0);
    }
    return (code_is_sound(file) && owners_are_sound(file)) || damaged(error);
}

bool counts_open(struct counts_file *file, int fd, struct bases *bases, struct error *error) {
    *file = (struct counts_file){.fd = fd, .chunk_error = xcalloc(1, sizeof(int))};
    if (!load(file, bases, error)) {
        counts_close(file);
        return false;
    }
    return true;
}

void counts_close(struct counts_file *file) {
    free(file->chunk_error);
    free(file->bank_places);
    for (int table = 0; table < TABLE_COUNT; table++) {
        if (file->mapped >> table & 1) {
            munmap(file->tables[table], table_size(file, table));
        } else if (base_rows(file, table) == 0) {
            free(file->tables[table]);
        }
    }
}

/* Skipping holes only saves time, so where a sandbox refuses it, they are read as the zeros that they are. */
static off_t skip_hole(int fd, off_t from, off_t end) {
    off_t data = from < end ? lseek(fd, from, SEEK_DATA) : end;
    if (data >= from) {
        return data;
    }
    bool is_last_hole = data < 0 && errno == ENXIO && lseek(fd, 0, SEEK_DATA) == 0; /* the header is data */
    return is_last_hole ? end : from;
}

static bool next_in_deposit(const struct counts_file *file, struct counts_chunk *chunk) {
    const struct counts_bank *bank = &file->BANKS[chunk->bank];
    const struct counts_amount *amounts = file->AMOUNTS + bank->first_amount;
    uint32_t next = chunk->count != 0 ? chunk->next_amount : 0;
    chunk->first = next < bank->amounts ? amounts[next].counter : 0;
    for (chunk->count = 0; next < bank->amounts && chunk->count < COUNT_OF(chunk->amounts) &&
                           amounts[next].counter == chunk->first + chunk->count;) {
        chunk->amounts[chunk->count++] = amounts[next++].amount;
    }
    chunk->next_amount = next;
    return chunk->count > 0;
}

bool counts_next_chunk(const struct counts_file *file, struct counts_chunk *chunk) {
    if (file->BANKS[chunk->bank].amounts != 0) {
        return next_in_deposit(file, chunk);
    }
    const size_t word = sizeof *chunk->amounts;
    off_t bank = counts_bank_offset(file->header.bank_capacity, file->bank_places[chunk->bank]);
    off_t end = bank + file->header.rows[TABLE_COUNTERS] * word;
    off_t next = bank + ((uint64_t)chunk->first + chunk->count) * word;
    next = skip_hole(file->fd, next, end);
    if (next >= end) {
        return false;
    }
    ssize_t size = pread(file->fd, chunk->amounts, MIN((size_t)(end - next), sizeof chunk->amounts), next);
    chunk->first = (next - bank) / word;
    chunk->count = size > 0 ? size / word : 0;
    if (chunk->count == 0) {
        *file->chunk_error = size < 0 ? errno : EIO;
    }
    return chunk->count > 0;
}

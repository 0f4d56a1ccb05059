#include "collect/exact/places.h"

#include "profile/own_source.h"

#include <string.h>

/* ---- JIT names, from the notes. A block's date is its index. ---- */

struct names_file {
    const char *path;
    enum jit_format format;
    struct jit_growth *steps;
};

static void add_objects(struct jit_names *names, const struct counts_file *file) {
    struct {
        uint64_t key; /* an entry's address */
        uint64_t value;
    } *removals = NULL;
    uint64_t *removed = xcalloc(file->header.rows[TABLE_NOTES], sizeof *removed);
    hmdefault(removals, UINT64_MAX);
    for (uint32_t i = file->header.rows[TABLE_NOTES]; i-- > 0;) {
        const struct counts_note *note = &file->NOTES[i];
        if (note->kind == NOTE_JIT_REMOVED) {
            hmput(removals, note->value, note->blocks);
        }
        removed[i] = note->kind == NOTE_JIT_OBJECT ? hmget(removals, note->value) : 0;
    }
    for (uint32_t i = 0; i < file->header.rows[TABLE_NOTES]; i++) {
        const struct counts_note *note = &file->NOTES[i];
        if (note->kind == NOTE_JIT_OBJECT) {
            jit_names_add_object(names, file->TEXT + note->text.offset, note->text.size, note->blocks, removed[i]);
        }
    }
    hmfree(removals);
    free(removed);
}

static void note_growth(struct names_file **files, const char *path, const struct counts_note *note) {
    ptrdiff_t index = arrlen(*files) - 1;
    while (index >= 0 && strcmp((*files)[index].path, path) != 0) {
        index--;
    }
    if (index < 0) {
        index = arrlen(*files);
        arrput(*files, ((struct names_file){path, note->kind == NOTE_PERF_MAP ? JIT_PERF_MAP : JIT_JITDUMP, NULL}));
    }
    struct names_file *file = &(*files)[index];
    if (file->steps != NULL && arrlen(file->steps) > 0 && note->value < arrlast(file->steps).size) {
        arrclear(file->steps); /* It was truncated and begun again. */
    }
    arrput(file->steps, ((struct jit_growth){note->value, note->blocks}));
}

static void add_files(const struct places *places) {
    const struct counts_file *file = places->file;
    struct names_file *files = NULL;
    for (uint32_t i = 0; i < file->header.rows[TABLE_NOTES]; i++) {
        const struct counts_note *note = &file->NOTES[i];
        if (note->kind == NOTE_PERF_MAP || note->kind == NOTE_JITDUMP) {
            note_growth(&files, counts_string(file, note->text), note);
        }
    }
    bool has_perf_map = false;
    for (ptrdiff_t i = 0; i < arrlen(files); i++) {
        struct error error;
        struct jit_history history = {files[i].steps, arrlenu(files[i].steps)};
        if (!jit_names_read(places->jit, files[i].format, files[i].path, &history, &error)) {
            profile_remark(places->images->profile, REMARK_WARNING, "%s, so JIT code may lack names", error.message);
        }
        has_perf_map |= files[i].format == JIT_PERF_MAP;
        arrfree(files[i].steps);
    }
    arrfree(files);
    if (!has_perf_map) {
        jit_names_read_default(places->jit, file->header.pid, places->started_ns, &(struct jit_history){0});
    }
}

static void read_jit_names(struct places *places) {
    const struct counts_file *file = places->file;
    places->jit = jit_names_new();
    add_objects(places->jit, file);
    add_files(places);
    for (uint32_t i = 0; i < file->header.rows[TABLE_BLOCKS]; i++) {
        const struct counts_block *block = &file->BLOCKS[i];
        if (file->MAPPINGS[block->mapping].kind == MAPPING_ANONYMOUS) {
            jit_names_observe(places->jit, block->address, i, file->CODE + block->code, block->size);
        }
    }
}

struct jit_function places_find_generated(struct places *places, uint32_t block, uint64_t address) {
    if (places->jit == NULL) {
        read_jit_names(places);
    }
    return jit_names_find(places->jit, address, block);
}

static const struct place *find_in_jit_code(struct places *places, uint32_t block, uint64_t address) {
    struct jit_function function = places_find_generated(places, block, address);
    places->jit_place = (struct place){.from = address,
                                       .end = function.end,
                                       .lines = function.object,
                                       .line = function.line,
                                       .function = jit_function_row(places->images, &function)};
    return &places->jit_place;
}

/* ---- Files ---- */

static struct code_image *image_of(struct places *places, uint32_t index) {
    const struct counts_file *file = places->file;
    const struct counts_mapping *mapping = &file->MAPPINGS[index];
    if (places->mappings[index] == NULL) {
        places->mappings[index] =
            mapping->kind == MAPPING_VDSO
                ? code_image_of_vdso(places->images, file->TEXT + mapping->path.offset, mapping->path.size)
                : code_image_of_file(places->images, mapping, counts_string(file, mapping->path), -1);
    }
    return places->mappings[index];
}

static struct place find_in_image(struct places *places, uint32_t mapping, uint64_t address) {
    struct code_image *image = image_of(places, mapping);
    struct image *symbols = code_image_symbols(image);
    uint64_t own = address - places->file->MAPPINGS[mapping].base;
    struct function function = {.from = own, .end = own + UINT16_MAX, .kind = FUNCTION_UNKNOWN};
    if (symbols != NULL && image_address_of(symbols, own, &own)) {
        function = image_function_at(symbols, own);
    }
    uint64_t bias = address - own;
    uint32_t row = code_function_row(places->images, image, &function);
    bool skips_lines =
        places->images->own_lines_only && symbols != NULL && path_is_in_system_folder(image_path(symbols));
    return (struct place){function.from + bias, function.end + bias, bias, skips_lines ? NULL : symbols, mapping, row};
}

const struct place *places_find(struct places *places, uint32_t block, uint64_t address) {
    uint32_t mapping = places->file->BLOCKS[block].mapping;
    if (places->file->MAPPINGS[mapping].kind == MAPPING_ANONYMOUS) {
        return find_in_jit_code(places, block, address);
    }
    struct place *place = places->last;
    if (place->mapping == mapping && address >= place->from && address < place->end) {
        return place;
    }
    place = places->last = &places->recent[address >> 8 & places->recent_mask];
    if (place->mapping != mapping || address < place->from || address >= place->end) {
        *place = find_in_image(places, mapping, address);
    }
    return place;
}

struct profile_position places_position(struct places *places, const struct place *place, uint64_t address) {
    return place->lines != NULL ? source_position(&places->source, place->lines, address - place->bias)
                                : source_position_of_line(&places->source, &place->line);
}

void places_open(struct places *places, const struct counts_file *file, struct code_images *images,
                 uint64_t started_ns) {
    size_t recent = 64;
    while (recent < file->header.rows[TABLE_BLOCKS] / 64) {
        recent *= 2;
    }
    *places = (struct places){file, images, started_ns, .recent_mask = recent - 1, .source.profile = images->profile};
    places->mappings = xcalloc(file->header.rows[TABLE_MAPPINGS], sizeof *places->mappings);
    places->last = places->recent = xcalloc(recent, sizeof *places->recent);
}

void places_close(struct places *places) {
    source_rows_free(&places->source);
    jit_names_free(places->jit);
    free(places->mappings);
    free(places->recent);
}

#include "collect/code_images.h"

#include "collect/kept_sections.h"
#include "collect/name_hints.h"
#include "lib/ticks.h"
#include "profile/names.h"
#include "profile/own_source.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_OPEN = 256, MOST_COPIED_BYTES = 128 << 20 };

struct code_image {
    char *path;
    struct counts_mapping mapping; /* the file as it was first seen */
    struct image *symbols;
    char *problem; /* why `symbols` is missing or must not be used */
    uint32_t row;  /* PROFILE_NONE until some of its code has run */
    bool is_stripped;
    bool is_copy; /* `symbols` are not read from the file itself */
    uint64_t last_use;
    struct {
        uint64_t key; /* the function's start */
        uint32_t value;
    } * functions;
};

struct file_identity {
    uint64_t device, inode, size, modified_ns;
};

struct image_by_identity {
    struct file_identity key;
    struct code_image *value;
};

struct function_by_name {
    char *key;
    uint32_t value;
};

static struct code_image *code_image_new(const char *path) {
    struct code_image *image = xcalloc(1, sizeof *image);
    *image = (struct code_image){.path = xstrdup(path), .row = PROFILE_NONE};
    return image;
}

static bool is_same_file(const struct counts_mapping *mapping, const struct stat *status) {
    return status->st_dev == mapping->device && status->st_ino == mapping->inode;
}

static bool is_unchanged(const struct counts_mapping *mapping, const struct stat *status) {
    return (uint64_t)status->st_size == mapping->size && tally_timespec_ns(status->st_mtim) == mapping->modified_ns;
}

static bool changed(const char *path, struct error *error) {
    return fail(error, "%s changed during the run", path);
}

/* Until the clock of file times has moved on, other contents could get the same time. */
static void await_next_tick(uint64_t modified_ns) {
    while (tally_clock_ns(CLOCK_REALTIME_COARSE) == modified_ns) {
        usleep(200);
    }
}

/* A file that the run has written may be overwritten as soon as its process ends, before that is folded. So the engine
 * waits while it is copied. */
static void read_copy(struct code_images *images, struct code_image *image, int fd, struct error *error) {
    uint64_t size = image->mapping.size;
    image->is_copy = size <= MOST_COPIED_BYTES - images->copied_bytes;
    image->symbols = (image->is_copy ? image_copy_file : image_from_file)(fd, image->path, error);
    images->copied_bytes += image->is_copy && image->symbols != NULL ? size : 0;
    await_next_tick(image->mapping.modified_ns);
}

static bool read_symbols(struct code_images *images, struct code_image *image, const struct counts_mapping *mapping,
                         int fd, struct error *error) {
    struct stat status;
    if ((fd >= 0 ? fstat(fd, &status) : stat(image->path, &status)) != 0) {
        return fail(error, "cannot read %s: %m", image->path);
    }
    if (!S_ISREG(status.st_mode) || !is_same_file(mapping, &status) || !is_unchanged(mapping, &status)) {
        return changed(image->path, error);
    }
    if (fd >= 0 && images->started_ns != 0 && tally_timespec_ns(status.st_ctim) >= images->started_ns) {
        read_copy(images, image, fd, error);
    } else {
        image->symbols = fd >= 0 ? image_from_file(fd, image->path, error) : image_open(image->path, error);
    }
    if (image->symbols != NULL && path_is_in_system_folder(image->path)) {
        image_set_keeper(image->symbols, &kept_sections);
    }
    return image->symbols != NULL;
}

static void note_changed(struct code_image *image, const char *path) {
    struct error error;
    changed(path, &error);
    image->problem = image->problem != NULL ? image->problem : xstrdup(error.message);
}

static void check_path(struct code_image *image, const char *path) {
    struct stat status;
    if (!image->is_copy && stat(path, &status) == 0 && is_same_file(&image->mapping, &status) &&
        !is_unchanged(&image->mapping, &status)) {
        note_changed(image, path);
    }
}

const char *code_image_check(struct code_image *image) {
    check_path(image, image->path);
    return image->problem;
}

/* An open image keeps its inode from reuse. So one with the inode of `newer` was overwritten, even if it has no path to
 * check, as a memfd has none. */
static void supersede(const struct code_images *images, const struct counts_mapping *newer) {
    for (size_t i = 0; i < arrlenu(images->open); i++) {
        struct code_image *image = images->open[i];
        if (!image->is_copy && image->mapping.device == newer->device && image->mapping.inode == newer->inode) {
            note_changed(image, image->path);
        }
    }
}

struct code_image *code_image_of_file(struct code_images *images, const struct counts_mapping *mapping,
                                      const char *path, int fd) {
    struct file_identity identity = {mapping->device, mapping->inode, mapping->size, mapping->modified_ns};
    struct code_image *image = hmget(images->files, identity);
    struct error error;
    if (image == NULL) {
        image = code_image_new(path);
        image->mapping = *mapping;
        hmput(images->files, identity, image);
    }
    image->last_use = ++images->uses;
    if (image->symbols != NULL || image->problem != NULL) {
        check_path(image, path);
    } else if (read_symbols(images, image, mapping, fd, &error)) {
        supersede(images, mapping);
        arrput(images->open, image);
    } else {
        image->problem = xstrdup(error.message);
    }
    return image;
}

struct code_image *code_image_of_vdso(struct code_images *images, const void *bytes, size_t size) {
    if (images->vdso == NULL) {
        struct error ignored;
        images->vdso = code_image_new("[vdso]");
        images->vdso->symbols = image_from_memory(bytes, size, images->vdso->path, &ignored);
    }
    return images->vdso;
}

struct image *code_image_symbols(const struct code_image *image) {
    return image->problem == NULL ? image->symbols : NULL;
}

/* What went wrong with an image matters only if some of its code ran. */
static void close_symbols(struct profile *profile, struct code_image *image) {
    char *const *problems =
        image->symbols != NULL && image->row != PROFILE_NONE ? image_problems(image->symbols) : NULL;
    for (size_t i = 0; i < arrlenu(problems); i++) {
        profile_remark(profile, REMARK_WARNING, "%s", problems[i]);
    }
    image_close(image->symbols);
    image->symbols = NULL;
}

static int by_last_use(const void *one, const void *other) {
    return ORDER((*(struct code_image *const *)other)->last_use, (*(struct code_image *const *)one)->last_use);
}

void code_images_trim(struct code_images *images) {
    if (arrlen(images->open) <= MOST_OPEN || images->keep_open) {
        return;
    }
    arrsort(images->open, by_last_use);
    for (size_t i = arrlenu(images->open); i-- > MOST_OPEN / 2;) {
        struct code_image *image = images->open[i];
        /* With no row, its first process is still running. */
        if (image->row != PROFILE_NONE) {
            close_symbols(images->profile, image);
            images->copied_bytes -= image->is_copy ? image->mapping.size : 0;
            image->is_copy = false;
            arrdelswap(images->open, i);
        }
    }
}

bool code_images_index_next(struct code_images *images) {
    if (images->indexed == hmlenu(images->files)) {
        return false;
    }
    struct image *symbols = code_image_symbols(images->files[images->indexed++].value);
    if (symbols != NULL) {
        image_index_functions(symbols);
        image_variants(symbols);
    }
    return true;
}

static void note_libc(struct profile *profile, const char *name, const char *build_id) {
    bool is_libc = strncmp(name, "libc.so", 7) == 0 || strncmp(name, "ld-musl", 7) == 0;
    if (is_libc && profile_fact(profile, FACT_LIBC) == NULL) {
        profile_set_fact(profile, FACT_LIBC, arena_format(&profile->arena, "%s %s", name, build_id));
    }
}

static uint32_t image_row(struct profile *profile, struct code_image *image) {
    if (image->row == PROFILE_NONE) {
        const struct image *symbols = image->symbols;
        const char *name = symbols ? image_name(symbols) : basename(image->path);
        const char *build_id = symbols ? image_build_id(symbols) : "";
        image->row =
            profile_add_image(profile, name, image->path[0] == '[' ? NULL : image->path, *build_id ? build_id : NULL);
        profile->images[image->row].kind = symbols && image_is_executable(symbols) ? IMAGE_EXECUTABLE : IMAGE_FILE;
        image->is_stripped = symbols != NULL && image->problem == NULL && image_is_stripped(image->symbols);
        note_libc(profile, name, build_id);
    }
    return image->row;
}

static char *stable_name(const char *symbol) {
    char *name = symbol_demangle(symbol);
    name_make_stable(name);
    return name;
}

/* Several symbols can spell one name, as those of a constructor do. */
static void add_aliases(struct profile *profile, uint32_t row, struct image *image, const struct function *function) {
    const char **symbols = image_function_aliases(image, function);
    if (symbols == NULL) {
        return;
    }
    struct function_by_name *seen = NULL;
    sh_new_strdup(seen);
    arrins(symbols, 0, function->symbol);
    for (size_t i = 0; i < arrlenu(symbols); i++) {
        char *name = stable_name(symbols[i]);
        if (i > 0 && shgeti(seen, name) < 0) {
            profile_add_alias(profile, row, name);
        }
        shput(seen, name, row);
        free(name);
    }
    shfree(seen);
    arrfree(symbols);
}

uint32_t code_function_row(struct code_images *images, struct code_image *image, const struct function *function) {
    if (image->problem != NULL) {
        profile_remark(images->profile, REMARK_WARNING, "%s, so its functions are counted without names",
                       image->problem);
    }
    ptrdiff_t known = hmgeti(image->functions, function->start);
    if (known >= 0) {
        return image->functions[known].value;
    }
    char *name = image_function_name(image->symbols, function);
    uint32_t row = profile_add_function(images->profile, image_row(images->profile, image), name, function->start);
    hmput(image->functions, function->start, row);
    add_aliases(images->profile, row, image->symbols, function);
    free(name);
    return row;
}

static struct code_image *jit_image(struct profile *profile, struct code_image **image, const char *name) {
    if (*image == NULL) {
        *image = code_image_new(name);
        uint32_t row = image_row(profile, *image);
        profile->images[row].kind = IMAGE_JIT;
    }
    return *image;
}

/* By name, not address: a function that is compiled again, or in another process, is still one function. */
uint32_t jit_function_row(struct code_images *images, const struct jit_function *function) {
    struct profile *profile = images->profile;
    if (function->symbol == NULL) {
        struct code_image *image = jit_image(profile, &images->unnamed_jit, JIT_UNNAMED_IMAGE);
        return code_function_row(images, image, &(struct function){.kind = FUNCTION_UNKNOWN});
    }
    if (images->jit_functions == NULL) {
        sh_new_arena(images->jit_functions);
    }
    ptrdiff_t known = shgeti(images->jit_functions, function->symbol);
    if (known >= 0) {
        return images->jit_functions[known].value;
    }
    char *name = jit_function_name(function);
    uint32_t image = jit_image(profile, &images->jit, JIT_IMAGE)->row;
    uint32_t row = profile_add_function(profile, image, name, function->start);
    shput(images->jit_functions, function->symbol, row);
    free(name);
    return row;
}

static void add_hints(const struct code_images *images) {
    bool *lacks_names = xcalloc(arrlenu(images->profile->images), sizeof *lacks_names);
    for (ptrdiff_t i = 0; i < hmlen(images->files); i++) {
        if (images->files[i].value->is_stripped) {
            lacks_names[images->files[i].value->row] = true;
        }
    }
    if (images->unnamed_jit != NULL) {
        lacks_names[images->unnamed_jit->row] = true;
    }
    name_hints_add(images->profile, lacks_names);
    free(lacks_names);
}

static void code_image_free(struct profile *profile, struct code_image *image) {
    if (image != NULL) {
        close_symbols(profile, image);
        hmfree(image->functions);
        free(image->problem);
        free(image->path);
        free(image);
    }
}

void code_images_close(struct code_images *images) {
    add_hints(images);
    for (ptrdiff_t i = 0; i < hmlen(images->files); i++) {
        code_image_free(images->profile, images->files[i].value);
    }
    code_image_free(images->profile, images->vdso);
    code_image_free(images->profile, images->jit);
    code_image_free(images->profile, images->unnamed_jit);
    arrfree(images->open);
    hmfree(images->files);
    shfree(images->jit_functions);
}

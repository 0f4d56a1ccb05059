#include "report/source.h"

#include "base/md5.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TAB_STOP = 8 };

struct source_file {
    char *key;          /* its hash and its path */
    const char **lines; /* stb_ds array */
    const char *problem;
};

static bool is_hash(const char *md5) {
    return md5 != NULL && strcmp(md5, PROFILE_MD5_STALE) != 0;
}

/* A profile can name any path, and a pipe or a device might never end. */
static bool is_readable(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, R_OK) == 0;
}

static bool is_newer(const struct sources *sources, const char *path) {
    struct stat status;
    if (sources->origin == NULL || stat(path, &status) != 0) {
        return false;
    }
    int order = ORDER(status.st_mtim.tv_sec, sources->made.tv_sec);
    return order != 0 ? order > 0 : status.st_mtim.tv_nsec > sources->made.tv_nsec;
}

/* The files in `folders` that might be it, likeliest first, as an stb_ds array. */
static const char **find_copies(struct sources *sources, const char *path) {
    const char **copies = NULL;
    for (const char *tail = path; *path != '\0' && tail != NULL; tail = strchr(tail + 1, '/')) {
        for (size_t i = 0; i < arrlenu(sources->folders); i++) {
            const char *copy = arena_format(&sources->arena, "%s/%s", sources->folders[i], tail + (*tail == '/'));
            if (is_readable(copy)) {
                arrput(copies, copy);
            }
        }
    }
    return copies;
}

/* Each of these returns the path to read, or NULL, and may set `problem`. */
static const char *choose_by_hash(struct sources *sources, const struct profile_file *file, const char **candidates,
                                  const char **problem) {
    for (size_t i = 0; i < arrlenu(candidates); i++) {
        char md5[MD5_TEXT_SIZE];
        if (md5_of_file(candidates[i], md5) && strcmp(md5, file->md5) == 0) {
            return candidates[i];
        }
    }
    *problem = arena_format(&sources->arena,
                            "%s has changed since it was compiled, so its text is left out; --source-dir says where "
                            "that version is.",
                            candidates[0]);
    return NULL;
}

static const char *choose_by_time(struct sources *sources, const struct profile_file *file, const char *candidate,
                                  const char **problem) {
    if (file->md5 == NULL && !is_newer(sources, candidate)) {
        return candidate;
    }
    bool was_named = candidate != file->path;
    const char *doubt = file->md5 != NULL ? "may have changed since it was compiled"
                                          : arena_format(&sources->arena, "is newer than %s", sources->origin);
    *problem = arena_format(&sources->arena, "%s %s, so %s.", candidate, doubt,
                            was_named ? "its lines may have moved"
                                      : "its text is left out; --source-dir with its folder shows it all the same");
    return was_named ? candidate : NULL;
}

static const char *choose(struct sources *sources, const struct profile_file *file, const char **problem) {
    const char **candidates = find_copies(sources, file->path);
    const char *chosen = NULL;
    if (is_readable(file->path)) {
        arrput(candidates, file->path);
    }
    if (candidates == NULL) {
        *problem = arena_format(&sources->arena, "%s is not here; --source-dir says where else to look.", file->path);
    } else if (is_hash(file->md5)) {
        chosen = choose_by_hash(sources, file, candidates, problem);
    } else {
        chosen = choose_by_time(sources, file, candidates[0], problem);
    }
    arrfree(candidates);
    return chosen;
}

static const char *expand_tabs(struct arena *arena, const char *line) {
    size_t size = strcspn(line, "\r\n");
    size_t tabs = 0;
    for (size_t i = 0; i < size; i++) {
        tabs += line[i] == '\t';
    }
    char *text = arena_allocate(arena, size + tabs * TAB_STOP + 1);
    for (size_t i = 0, used = 0; i < size; i++) {
        do {
            text[used++] = line[i] == '\t' ? ' ' : line[i];
        } while (line[i] == '\t' && used % TAB_STOP != 0);
    }
    return text;
}

static const char **read_lines(struct sources *sources, const char *path) {
    FILE *file = fopen(path, "r");
    if (file == NULL) {
        return NULL;
    }
    const char **lines = NULL;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) >= 0;) {
        arrput(lines, expand_tabs(&sources->arena, line));
    }
    free(line);
    fclose(file);
    return lines;
}

static const struct source_file *look_up(struct sources *sources, const struct profile_file *file) {
    char *key = xformat("%s %s", file->md5 != NULL ? file->md5 : "", file->path);
    if (shgeti(sources->files, key) < 0) {
        struct source_file found = {.key = arena_text(&sources->arena, key)};
        const char *path = choose(sources, file, &found.problem);
        found.lines = path != NULL ? read_lines(sources, path) : NULL;
        shputs(sources->files, found);
        if (found.problem != NULL) {
            arrput(sources->problems, found.problem);
        }
    }
    const struct source_file *known = shgetp(sources->files, key);
    free(key);
    return known;
}

void sources_set_profile(struct sources *sources, const char *path) {
    struct stat status;
    if (stat(path, &status) == 0) {
        sources->origin = path;
        sources->made = status.st_mtim;
    }
}

const char *sources_line(struct sources *sources, const struct profile_file *file, uint32_t line) {
    const char **lines = look_up(sources, file)->lines;
    return line >= 1 && line <= arrlenu(lines) ? lines[line - 1] : NULL;
}

const char *sources_problem(struct sources *sources, const struct profile_file *file) {
    return look_up(sources, file)->problem;
}

void sources_free(struct sources *sources) {
    for (size_t i = 0; i < shlenu(sources->files); i++) {
        arrfree(sources->files[i].lines);
    }
    shfree(sources->files);
    arrfree(sources->folders);
    arrfree(sources->problems);
    arena_free(&sources->arena);
}

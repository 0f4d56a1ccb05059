#include "report/source.h"

#include "base/memory.h"

#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

enum { TAB_STOP = 8 };

struct source_file {
    char *key;
    const char **value; /* stb_ds array of its lines */
};

/* A profile can name any path, and a pipe or a device might never end. */
static FILE *open_regular(const char *path, struct stat *status) {
    return stat(path, status) == 0 && S_ISREG(status->st_mode) ? fopen(path, "r") : NULL;
}

static FILE *open_source(struct sources *sources, const char *path, struct stat *status) {
    FILE *file = NULL;
    for (const char *tail = path; file == NULL && tail != NULL; tail = strchr(tail + 1, '/')) {
        for (size_t i = 0; file == NULL && i < arrlenu(sources->folders); i++) {
            file = open_regular(arena_format(&sources->arena, "%s/%s", sources->folders[i], tail), status);
        }
    }
    return file != NULL ? file : open_regular(path, status);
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
    struct stat status;
    FILE *file = *path != '\0' ? open_source(sources, path, &status) : NULL;
    if (file == NULL) {
        arrput(sources->problems,
               arena_format(&sources->arena, "%s is not here; --source-dir says where else to look.", path));
        return NULL;
    }
    if (sources->profile_time != 0 && status.st_mtime > sources->profile_time) {
        arrput(sources->problems,
               arena_format(&sources->arena, "%s is newer than the profile, so its lines may have moved.", path));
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

void sources_set_profile(struct sources *sources, const char *path) {
    struct stat status;
    sources->profile_time = stat(path, &status) == 0 ? status.st_mtime : 0;
}

const char *sources_line(struct sources *sources, const char *path, uint32_t line) {
    if (shgeti(sources->files, path) < 0) {
        char *key = arena_text(&sources->arena, path);
        const char **lines = read_lines(sources, path);
        shput(sources->files, key, lines);
    }
    const char **lines = shget(sources->files, path);
    return line >= 1 && line <= arrlenu(lines) ? lines[line - 1] : NULL;
}

void sources_free(struct sources *sources) {
    for (size_t i = 0; i < shlenu(sources->files); i++) {
        arrfree(sources->files[i].value);
    }
    shfree(sources->files);
    arrfree(sources->folders);
    arrfree(sources->problems);
    arena_free(&sources->arena);
}

#include "report/source_files.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct source_file {
    char *key;
    char **lines;
};

/* A binary can name any path, so devices and pipes are left alone. */
static FILE *open_regular(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
}

static FILE *open_source(const struct source_files *files, const char *path) {
    for (const char *end = path; end != NULL; end = strchr(end + 1, '/')) {
        for (size_t i = 0; i < arrlenu(files->folders); i++) {
            char *candidate = xformat("%s/%s", files->folders[i], end);
            FILE *file = open_regular(candidate);
            free(candidate);
            if (file != NULL) {
                return file;
            }
        }
    }
    return open_regular(path);
}

static char **read_lines(FILE *file) {
    char **lines = NULL, *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) >= 0;) {
        for (char *tab = line; (tab = strchr(tab, '\t')) != NULL;) {
            *tab = ' ';
        }
        arrput(lines, xstrdup(text_trim(line)));
    }
    free(line);
    fclose(file);
    return lines;
}

const char *source_files_line(struct source_files *files, const char *path, uint32_t line) {
    if (files->files == NULL) {
        sh_new_strdup(files->files);
    }
    if (shgeti(files->files, path) < 0) {
        FILE *file = *path != '\0' ? open_source(files, path) : NULL;
        struct source_file row = {(char *)path, file != NULL ? read_lines(file) : NULL};
        shputs(files->files, row);
    }
    char **lines = shgets(files->files, path).lines;
    return line >= 1 && line <= arrlenu(lines) ? lines[line - 1] : NULL;
}

void source_files_free(struct source_files *files) {
    for (size_t i = 0; i < shlenu(files->files); i++) {
        for (size_t j = 0; j < arrlenu(files->files[i].lines); j++) {
            free(files->files[i].lines[j]);
        }
        arrfree(files->files[i].lines);
    }
    shfree(files->files);
}

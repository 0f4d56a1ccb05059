#include "vm/launchers.h"

#include "base/memory.h"
#include "base/text.h"
#include "vm/runtime.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char *find_on_path(const char *name) {
    const char *path = strchr(name, '/') == NULL && access(name, F_OK) != 0 ? getenv("PATH") : NULL;
    char *folders = xstrdup(path != NULL ? path : ""), *rest = folders, *found = NULL;
    for (const char *folder; found == NULL && (folder = strsep(&rest, ":")) != NULL;) {
        found = xformat("%s/%s", folder, name);
        if (*folder == '\0' || access(found, X_OK) != 0) {
            free(found);
            found = NULL;
        }
    }
    free(folders);
    return found != NULL ? found : xstrdup(name);
}

/* Of several versions that an upgrade has left side by side, the last. */
static char *find_behind(const char *launcher, const char *pattern) {
    char *whole = xformat("%.*s%s", (int)(text_file_name(launcher) - launcher), launcher, pattern), *last = NULL;
    glob_t matches = {0};
    glob(whole, GLOB_BRACE, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        last = last == NULL || strverscmp(matches.gl_pathv[i], last) > 0 ? matches.gl_pathv[i] : last;
    }
    last = last != NULL ? realpath(last, NULL) : NULL;
    globfree(&matches);
    free(whole);
    return last;
}

char *launcher_resolve(const char *name) {
    char *path = find_on_path(name), *real = realpath(path, NULL), *behind = NULL;
    for (const struct runtime *runtime = runtimes; real != NULL && behind == NULL && runtime->name != NULL; runtime++) {
        if (runtime->launcher != NULL && strcmp(runtime->launcher, text_file_name(real)) == 0) {
            behind = find_behind(real, runtime->behind_launcher);
        }
    }
    free(real);
    free(behind != NULL ? path : NULL);
    return behind != NULL ? behind : path;
}

bool launcher_check(const char *path, struct error *error) {
    FILE *file = fopen(path, "re");
    bool is_script = file != NULL && fgetc(file) == '#' && fgetc(file) == '!';
    if (file != NULL) {
        fclose(file);
    }
    return !is_script || fail(error, "%s is a script; name the interpreter that it starts", path);
}

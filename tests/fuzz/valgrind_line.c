/* Fuzzes the parser of Valgrind's options, and the names of its files. The input is words, one on each line. */
#include "base/memory.h"
#include "cli/valgrind_options.h"
#include "valgrind/names.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = xformat("%.*s", (int)size, size != 0 ? (const char *)data : ""), *rest = text;
    const char **words = NULL;
    while (rest != NULL) {
        arrput(words, strsep(&rest, "\n"));
    }
    struct valgrind_line line;
    struct error error;
    if (valgrind_line_parse(&line, words, &error) && line.options.out_file != NULL) {
        struct name_context context = {1, 1, "/folder", (char *[]){"A=b", NULL}};
        char *path = name_of_file(line.options.out_file, &context, &error);
        if (path != NULL && path[0] != '/') {
            abort();
        }
        free(path);
    }
    valgrind_line_free(&line);
    arrfree(words);
    free(text);
    return 0;
}

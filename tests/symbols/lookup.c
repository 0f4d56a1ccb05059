/* `lookup IMAGE [lines|inlined]` reads hexadecimal addresses, and prints a line for each: `FROM END NAME`; or
 * `FILE:LINE`; or the symbol and the `FILE:LINE` of each inlined call, innermost first, with a tab after each.
 * What could not be read goes to stderr. */
#include "base/memory.h"
#include "symbols/image.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_function(struct image *image, uint64_t address) {
    struct function function = image_function_at(image, address);
    char *name = image_function_name(image, &function);
    printf("%" PRIx64 " %" PRIx64 " %s\n", function.from, function.end, name);
    free(name);
}

static void print_line(struct image *image, uint64_t address) {
    struct source_line line = {"??", 0};
    image_line_at(image, address, &line);
    printf("%s:%u\n", line.file, line.line);
}

static void print_inlined(struct image *image, uint64_t address) {
    for (const struct inlined_call *call = image_inlined_at(image, address); call != NULL; call = call->outer) {
        printf("%s\t%s:%u\t", call->symbol, call->site.line != 0 ? call->site.file : "??", call->site.line);
    }
    putchar('\n');
}

int main(int count, char **arguments) {
    struct error error;
    struct image *image = image_open(arguments[1], &error);
    if (image == NULL) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    void (*print)(struct image *, uint64_t) = count <= 2                             ? print_function
                                              : strcmp(arguments[2], "inlined") == 0 ? print_inlined
                                                                                     : print_line;
    char text[32];
    while (fgets(text, sizeof text, stdin) != NULL) {
        print(image, strtoull(text, NULL, 16));
    }
    for (size_t i = 0; i < arrlenu(image_problems(image)); i++) {
        fprintf(stderr, "%s\n", image_problems(image)[i]);
    }
    image_close(image);
    return 0;
}

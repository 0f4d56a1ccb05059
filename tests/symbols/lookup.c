/* `lookup IMAGE [lines]` reads hexadecimal addresses, and prints `FROM END NAME`, or else `FILE:LINE`, for each. */
#include "symbols/image.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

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

int main(int count, char **arguments) {
    struct error error;
    struct image *image = image_open(arguments[1], &error);
    if (image == NULL) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    char text[32];
    while (fgets(text, sizeof text, stdin) != NULL) {
        (count > 2 ? print_line : print_function)(image, strtoull(text, NULL, 16));
    }
    image_close(image);
    return 0;
}

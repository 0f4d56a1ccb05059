/* Fuzzes the readers of line tables and of inlined calls. The input is a small ELF file. */
#include "base/memory.h"
#include "symbols/image.h"

enum { ADDRESSES = 1024 };

static bool is_wanted(void *context, const char *symbol) {
    (void)context;
    return symbol[0] == 'i';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct error error;
    struct image *image = image_from_memory(data, size, "fuzzed", &error);
    if (image == NULL) {
        return 0;
    }
    for (uint64_t address = 0; address < ADDRESSES; address += 4) {
        struct source_line line;
        if (image_line_at(image, address, &line) && (line.file == NULL || line.line == 0)) {
            abort();
        }
        image_inlined_at(image, address);
    }
    struct host_piece *hosts = image_find_hosts(image, &(struct copy_search){"", is_wanted});
    arrfree(hosts);
    struct member *members = image_members(image, "pair");
    arrfree(members);
    image_close(image);
    return 0;
}

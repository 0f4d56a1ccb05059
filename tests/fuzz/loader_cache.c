/* Fuzzes the pruning of the loader's cache. What is left must be a cache too. The same bytes serve as a
 * library whose needs are listed. */
#include "collect/exact/loader_cache.h"
#include "contract/loader_cache.h"

#include <stdlib.h>

struct bytes {
    struct loader_file file;
    const uint8_t *data;
    size_t size;
};

static void read_bytes(const struct loader_file *file, void *to, size_t size, uint64_t offset) {
    const struct bytes *bytes = (const struct bytes *)file;
    if (offset < bytes->size) {
        memcpy(to, bytes->data + offset, size < bytes->size - offset ? size : bytes->size - offset);
    }
}

static void check_name(const char *name) {
    if (strlen(name) > NAME_MAX) {
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t once[512], twice[512];
    size_t pruned = loader_cache_prune(data, size, once, sizeof once);
    if (pruned != 0 && loader_cache_prune(once, pruned, twice, sizeof twice) == 0) {
        abort();
    }
    loader_list_needs(&(struct bytes){{read_bytes, check_name}, data, size}.file);
    return 0;
}

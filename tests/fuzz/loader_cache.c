/* Fuzzes the pruning of the loader's cache. What is left must be a cache too. */
#include "collect/exact/loader_cache.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t once[512], twice[512];
    size_t pruned = loader_cache_prune(data, size, once, sizeof once);
    if (pruned != 0 && loader_cache_prune(once, pruned, twice, sizeof twice) == 0) {
        abort();
    }
    return 0;
}

/* Feeds the reader of a bitcode file's version. tests/ir/test_versions.py runs it. */
#include "collect/ir/producer.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (bitcode_producer(data, size) > 999) {
        abort();
    }
    return 0;
}

/* Fuzzes the reader of tally.yaml, and with -DRECORD that of a history's record. */
#include "suite/harness.h"
#include "suite/history/record.h"

#include <string.h>

/* The harnesses would bring in the collector. */
const struct harness *harness_find(const char *name, struct error *error) {
    fail(error, "%s", name);
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct error error;
#ifdef RECORD
    struct record record = {0};
    char *text = memcpy(xcalloc(size + 1, 1), data, size);
    record_parse(&record, text, &error);
    record_free(&record);
    free(text);
#else
    struct plan plan = {0};
    if (plan_parse(&plan, (const char *)data, size, "tally.yaml", &error)) {
        plan_check_variables(&plan, &error);
    }
    plan_free(&plan);
#endif
    return 0;
}

#include "lib/system.h"

#include <pthread.h>

bool tally_system_trusts_counter(void) {
    return true;
}

bool tally_system_counter_is_synchronised(void) {
    return true;
}

uint32_t tally_system_cpu(void) {
    size_t cpu = 0;
    pthread_cpu_number_np(&cpu);
    return (uint32_t)cpu;
}

const volatile uint32_t *tally_system_cpu_address(void) {
    return NULL;
}

/* macOS has no file that vanishes with its process and can still be opened from outside. */
int tally_system_shared_file(const char *name, size_t size) {
    (void)name, (void)size;
    return -1;
}

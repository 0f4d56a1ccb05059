#include "collect/ir/runner/banks.h"

#include "base/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct ir_header *header;
static pthread_key_t owner_key;
static _Thread_local uint64_t *bank;

static void forget_bank(void) {
    bank = NULL;
    pthread_setspecific(owner_key, NULL);
}

/* If the program's own thread-specific destructors run later, they take a bank again, and this runs again. */
static void release_bank(void *is_owned) {
    bank = NULL;
    atomic_store((_Atomic uint8_t *)is_owned, false);
}

static uint64_t *take_bank(void) {
    uint32_t number = 0;
    while (number < IR_MOST_BANKS && atomic_exchange(&header->is_owned[number], true)) {
        number++;
    }
    if (number == IR_MOST_BANKS) {
        header->lacked_banks = true;
        number--;
    } else {
        pthread_setspecific(owner_key, (void *)&header->is_owned[number]);
    }
    uint32_t banks = header->banks;
    while (banks <= number && !atomic_compare_exchange_weak(&header->banks, &banks, number + 1)) {
    }
    return (uint64_t *)((char *)header + ir_bank_offset(header, number));
}

uint64_t *banks_current(void) {
    if (bank == NULL) {
        bank = take_bank();
    }
    return bank;
}

struct ir_header *banks_create(int fd, const struct inventory *inventory, struct error *error) {
    struct ir_header first = {
        .sites = arrlenu(inventory->sites), .text_size = arrlenu(inventory->text), .counters = inventory->counters};
    uint64_t size = ir_bank_offset(&first, IR_MOST_BANKS);
    if (ftruncate(fd, size) != 0 ||
        (header = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0)) == MAP_FAILED) {
        fail(error, "cannot make room for the counters: %m; raise `ulimit -v` and `ulimit -f`");
        return NULL;
    }
    memcpy(header, &first, sizeof first);
    memcpy(header + 1, inventory->sites, first.sites * sizeof *inventory->sites);
    memcpy((char *)header + ir_text_offset(header), inventory->text, first.text_size);
    pthread_key_create(&owner_key, release_bank);
    pthread_atfork(NULL, NULL, forget_bank);
    return header;
}

#include "vm/capstone/library.h"

#include <dlfcn.h>
#include <stdio.h>

static struct {
#define X(name) __typeof__(name) *(name);
    CAPSTONE_FUNCTIONS(X)
#undef X
    cs_insn *last;
} capstone;

static void forget_last(void) {
    if (capstone.last != NULL) {
        capstone.cs_free(capstone.last, 1);
        capstone.last = NULL;
    }
}

static void capstone_close(struct decoder *decoder) {
    forget_last();
    capstone.cs_close(&decoder->handle);
}

bool capstone_open(struct decoder *decoder, cs_arch architecture, cs_mode mode, struct error *error) {
    void *library = dlopen(CAPSTONE_LIBRARY, RTLD_NOW);
    bool is_whole = library != NULL;
#define X(name) is_whole = is_whole && (capstone.name = (__typeof__(name) *)dlsym(library, #name)) != NULL;
    CAPSTONE_FUNCTIONS(X)
#undef X
    if (!is_whole) {
        return fail(error, "reading %s code needs Capstone: %s; install libcapstone%d", decoder->architecture,
                    dlerror(), CS_API_MAJOR);
    }
    if (capstone.cs_open(architecture, mode, &decoder->handle) != CS_ERR_OK) {
        return fail(error, "this build of Capstone does not read %s code", decoder->architecture);
    }
    capstone.cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON);
    decoder->close = capstone_close;
    return true;
}

const cs_insn *capstone_decode(struct decoder *decoder, const uint8_t *bytes, uint32_t word,
                               struct instruction *instruction) {
    forget_last();
    instruction->size = sizeof word;
    if (capstone.cs_disasm(decoder->handle, bytes, sizeof word, instruction->address, 1, &capstone.last) != 1) {
        capstone.last = NULL;
        snprintf(instruction->text, sizeof instruction->text, ".long 0x%08x", word);
        return NULL;
    }
    const cs_insn *decoded = capstone.last;
    snprintf(instruction->text, sizeof instruction->text, "%.15s%s%.79s", decoded->mnemonic,
             decoded->op_str[0] ? " " : "", decoded->op_str);
    return decoded;
}

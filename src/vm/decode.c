#include "vm/decode.h"

#include "base/memory.h"

#include <elf.h>

#ifdef HAVE_CAPSTONE
#define WITH_CAPSTONE(open) open
#else
#define WITH_CAPSTONE(open) NULL
#endif

static const struct {
    unsigned machine;
    const char *name;
    bool (*open)(struct decoder *decoder, struct error *error);
} architectures[] = {
    {EM_X86_64, "x86-64", x86_64_open},
    {EM_AARCH64, "AArch64", WITH_CAPSTONE(aarch64_open)},
    {EM_PPC, "PowerPC", WITH_CAPSTONE(powerpc_open)},
    {EM_PPC64, "PowerPC64", WITH_CAPSTONE(powerpc_open)},
};

static bool open_machine(struct decoder *decoder, unsigned machine, struct binary *binary, const char *path,
                         struct error *error) {
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        if (architectures[i].machine != machine) {
            continue;
        }
        *decoder = (struct decoder){.architecture = architectures[i].name, .binary = binary};
        if (architectures[i].open == NULL) {
            return fail(error,
                        "%s is for %s, and tally was built without Capstone; install libcapstone-dev and rebuild", path,
                        decoder->architecture);
        }
        return architectures[i].open(decoder, error);
    }
    return fail(error, "%s is for ELF machine %u; tally reads x86-64, AArch64 and PowerPC", path, machine);
}

bool decoder_open(struct decoder *decoder, struct binary *binary, struct error *error) {
    return open_machine(decoder, binary->machine, binary, image_path(binary->image), error);
}

bool decoder_open_for(struct decoder *decoder, unsigned machine, const char *path, struct error *error) {
    return open_machine(decoder, machine, NULL, path, error);
}

void decoder_close(struct decoder *decoder) {
    if (decoder->close != NULL) {
        decoder->close(decoder);
    }
}

bool decode(struct decoder *decoder, uint64_t address, bool wants_text, struct instruction *instruction) {
    size_t size;
    const uint8_t *bytes = binary_bytes(decoder->binary, address, &size);
    *instruction =
        (struct instruction){.address = address, .offset_register = REGISTER_NONE, .target_register = REGISTER_NONE};
    return bytes != NULL && ranges_contain(decoder->binary->code, address) &&
           decoder->decode(decoder, bytes, size, wants_text, instruction);
}

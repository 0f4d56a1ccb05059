/* Calls are not paired here: `arch.pairs_calls` is false, so the translator never asks for their parts. */
#include "engine/arch/aarch64/sequences.h"

static _Noreturn void refuse(void) {
    engine_fail(0, "the engine has no paired calls on this processor; please report this");
}

void emit_stray_return(struct builder *builder) {
    (void)builder;
}

void emit_call_entry(struct builder *builder) {
    (void)builder;
    refuse();
}

void emit_return_site(struct builder *builder, uint64_t address) {
    (void)builder, (void)address;
    refuse();
}

void close_return_site(uint8_t *site) { /* NOLINT(readability-non-const-parameter): the seam's */
    (void)site;
    refuse();
}

void recover_from_call(struct scratch *scratch) {
    (void)scratch;
    refuse();
}

/* The few instructions that the engine carries out itself. Callers hold the engine's lock. */
#pragma once

#include "engine/thread.h"
#include "engine/x86_64/decode.h"

/* For an instruction whose form has an emulation: whether this one needs it. */
bool emulate_applies(const struct instruction *instruction);

/* Runs and counts a BLOCK_EMULATED block, or makes its fault pending. */
void emulate(struct thread *thread, uint32_t block);

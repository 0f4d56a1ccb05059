/* Steps from a frame to its caller's, on a copy of the stack. libdw reads the call frame information; its own
 * unwinder would read it anew for every frame of every sample. */
#pragma once

#include "collect/sample/recorder.h"

#include <elfutils/libdw.h>

struct unwinder {
    const struct user_state *start;
    uint64_t registers[REGISTER_COUNT];
    bool interrupted; /* it will go on from its pc, which is not the return address of a call */
};

enum unwind_result { UNWIND_CALLER, UNWIND_OUTERMOST, UNWIND_LOST };

void unwind_begin(struct unwinder *unwinder, const struct user_state *start);
/* An address inside the instruction that the current frame is at. */
uint64_t unwind_address(const struct unwinder *unwinder);
/* With no `frame`, as for JIT code, follows the frame pointer. */
enum unwind_result unwind_step(struct unwinder *unwinder, Dwarf_Frame *frame);

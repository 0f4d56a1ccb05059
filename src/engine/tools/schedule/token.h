/* The token. Its holder either *uses* it, to work on the roster, or has *lent* it to the program or the kernel.
 *
 * A holder can be killed or stopped, or block in a call that the schedule does not know. So the threads that wait for
 * the token also watch it, and take it from one that cannot pass it on. Real time decides only when they notice: the
 * dead are buried in the same way whoever finds them, and a thread that is stuck in the kernel is reported. */
#pragma once

#include "engine/tools/schedule/schedule.h"

/* How soon a holder that keeps the token is looked at. */
enum loan {
    LOAN_USUAL,
    LOAN_DOUBTFUL, /* it is in a call that may block or stop it, and that opens no descriptor */
};

/* For the first thread of the run. */
void token_create(struct member *member);

/* Returns once the thread uses the token, which it has lent, or which another thread has. */
void token_claim(struct thread *thread);

/* The same for a child that takes it from its parent, which waits for it in the kernel. */
void token_inherit(struct thread *thread, struct member *parent);

void token_lend(const struct thread *thread, enum loan loan);
void token_give(struct member *member);

/* Whether the thread has ended, or has got so far that it has no files. This opens no descriptor, which could take the
 * number that a running thread of this process is about to get. */
bool thread_looks_dead(int32_t tid);

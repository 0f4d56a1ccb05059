/* Resource limits, which are the program's but bind the engine too. */
#pragma once

#include "engine/runtime/state.h"

struct lifted_limits {
    struct rlimit file_size, descriptors;
};

/* What the kernel enforces. */
struct rlimit limit_real(int resource);
uint64_t limit_current(int resource);

/* `wanted` bytes, or less under `ulimit -v` or `-d`: at most 1/`parts` of it. A power of two if `wanted` is one. */
uint64_t limit_share_of_address_space(uint64_t wanted, unsigned parts);

/* Raises the soft limits that could keep a new counts file from being made. */
struct lifted_limits limit_lift(void);
void limit_restore(const struct lifted_limits *limits);

/* A limit on memory that the program sets is kept on the side, and the kernel's is higher by what the engine uses.
 * This gives that record, or NULL for a resource that is not memory. */
struct memory_limit *limit_on_memory(int resource);

/* Tells of more memory for the engine before it is mapped, or of less. */
void limit_charge(int64_t bytes);

/* For an exec, gives the kernel the limits that the program has set. A hard one cannot be taken back. */
void limit_before_exec(void);

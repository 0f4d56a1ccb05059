/* Which LLVM wrote a bitcode file. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { BITCODE_START_SIZE = 64 };

/* The major version that the first bytes of a file name, or 0 if they are not bitcode that names one. */
unsigned bitcode_producer(const uint8_t *start, size_t size);

/* Mapping memory for the program. Callers hold the engine's lock. */
#pragma once

#include "engine/linux/syscall.h"

/* Carries out an mmap, and follows it in the memory map. */
syscall_filter memory_map;

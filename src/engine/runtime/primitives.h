/* The few things that the runtime cannot say in C. Each processor supplies them, and also memcpy and memset. */
#pragma once

#include <stddef.h>

long sys_call(long number, long a, long b, long c, long d, long e, long f);

/* Copies memory, and returns how many bytes a fault has left undone. */
size_t copy_until_fault(void *to, const void *from, size_t size);

/* The same, for memory that a protection key hides, or that can only be executed. */
size_t copy_past_protection_keys(void *to, const void *from, size_t size);

/* Makes written code visible to the instruction fetches of all processors. Every writer of code ends with this. */
void publish_code(const void *start, const void *end);

/* One turn of a loop that waits for another thread. */
void spin_pause(void);

/* Copies whole words that this core will not read again. */
void copy_for_another_core(void *to, const void *from, size_t size);

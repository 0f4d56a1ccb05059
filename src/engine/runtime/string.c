/* The string functions that the engine and its compiler call. libc's would overwrite the program's vector registers. */
#include <stdint.h>
#include <string.h>

typedef uint64_t __attribute__((aligned(1))) loose_word;

void *memmove(void *dest, const void *src, size_t n) {
    char *to = dest;
    const char *from = src;
    if ((uintptr_t)to - (uintptr_t)from < n) {
        for (; n >= 8; n -= 8) {
            *(loose_word *)(to + n - 8) = *(const loose_word *)(from + n - 8);
        }
        while (n-- > 0) {
            to[n] = from[n];
        }
        return dest;
    }
    for (; n >= 8; n -= 8, to += 8, from += 8) {
        *(loose_word *)to = *(const loose_word *)from;
    }
    while (n-- > 0) {
        *to++ = *from++;
    }
    return dest;
}

int memcmp(const void *s1, const void *s2, size_t n) {
    const uint8_t *a = s1;
    const uint8_t *b = s2;
    for (size_t i = 0; i < n; i++) {
        if (a[i] != b[i]) {
            return a[i] - b[i];
        }
    }
    return 0;
}

/* What clang calls for a memcmp that is only compared with 0. */
int bcmp(const void *s1, const void *s2, size_t n) __attribute__((alias("memcmp"), nothrow, leaf, pure, nonnull));

size_t strlen(const char *s) {
    size_t length = 0;
    while (s[length] != '\0') {
        length++;
    }
    return length;
}

int strcmp(const char *s1, const char *s2) {
    return memcmp(s1, s2, strlen(s1) + 1);
}

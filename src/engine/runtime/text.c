#include "engine/runtime/text.h"

#include "engine/runtime/sys.h"

#include <string.h>

const char *text_set(struct text *text, const char *string) {
    text->length = 0;
    return text_add(text, string);
}

const char *text_add(struct text *text, const char *string) {
    while (*string != '\0' && text->length < sizeof text->bytes - 1) {
        text->bytes[text->length++] = *string++;
    }
    text->bytes[text->length] = '\0';
    return text->bytes;
}

const char *text_add_number(struct text *text, uint64_t number) {
    if (number >= 10) {
        text_add_number(text, number / 10);
    }
    return text_add(text, (char[]){(char)('0' + number % 10), '\0'});
}

const char *text_read(struct text *text, int fd) {
    long size = sys(SYS_read, fd, text->bytes, sizeof text->bytes - 1);
    text->length = size > 0 ? size : 0;
    text->bytes[text->length] = '\0';
    return text->bytes;
}

void text_write(const struct text *text, int fd) {
    sys(SYS_write, fd, text->bytes, text->length);
}

bool starts_with(const char *string, const char *prefix) {
    return memcmp(string, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *string, const char *suffix) {
    size_t length = strlen(string);
    size_t wanted = strlen(suffix);
    return length >= wanted && memcmp(string + length - wanted, suffix, wanted) == 0;
}

const char *last_component(const char *path) {
    const char *last = path;
    for (; *path != '\0'; path++) {
        last = *path == '/' ? path + 1 : last;
    }
    return last;
}

static unsigned digit_value(char digit) {
    if (digit >= '0' && digit <= '9') {
        return digit - '0';
    }
    char lower = (char)(digit | ('a' - 'A'));
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 16;
}

uint64_t parse_number(const char **cursor, unsigned base) {
    uint64_t number = 0;
    for (; digit_value(**cursor) < base; ++*cursor) {
        number = number * base + digit_value(**cursor);
    }
    return number;
}

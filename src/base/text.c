#include "base/text.h"

#include "base/memory.h"

#include <locale.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

uint32_t text_next(const char **text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)(*text)++;
    if (bytes[0] < 0x80) {
        return bytes[0];
    }
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8) {
        return TEXT_INVALID;
    }
    int more = bytes[0] >= 0xf0 ? 3 : bytes[0] >= 0xe0 ? 2 : 1;
    uint32_t point = bytes[0] & (0x3f >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80) {
            return TEXT_INVALID;
        }
        point = point << 6 | (bytes[i] & 0x3f);
    }
    if (point < least[more] || point >= TEXT_INVALID || (point >= 0xd800 && point <= 0xdfff)) {
        return TEXT_INVALID;
    }
    *text += more;
    return point;
}

char *text_printable(const char *text) {
    char *copy = xrealloc(NULL, strlen(text) * strlen("\\xNN") + 1);
    char *out = copy;
    while (*text != '\0') {
        const char *start = text;
        uint32_t point = text_next(&text);
        bool is_control = point < ' ' || (point >= 0x7f && point < 0xa0);
        for (; start < text; start++) {
            if (is_control || point == TEXT_INVALID) {
                out += sprintf(out, "\\x%02x", (uint8_t)*start);
            } else {
                *out++ = *start;
            }
        }
    }
    *out = '\0';
    return copy;
}

int text_point_width(uint32_t point) {
    static bool has_locale;
    if (point < 0x80) {
        return 1;
    }
    if (!has_locale) { /* not at start-up, since it opens files */
        has_locale = true;
        setlocale(LC_CTYPE, "C.UTF-8");
    }
    int width = wcwidth((wchar_t)point);
    return width < 0 ? 1 : width;
}

size_t text_width(const char *text) {
    size_t width = 0;
    while (*text != '\0') {
        width += text_point_width(text_next(&text));
    }
    return width;
}

static void write_shell_word(const char *word, FILE *out) {
    if (*word != '\0' && strpbrk(word, " \t\n'\"\\|&;<>()$`*?[]#~{}!") == NULL) {
        fputs(word, out);
        return;
    }
    fputc('\'', out);
    for (; *word != '\0'; word++) {
        *word == '\'' ? fputs("'\\''", out) : fputc(*word, out);
    }
    fputc('\'', out);
}

char *text_shell_line(const char *const *words, size_t count) {
    char *line;
    size_t size;
    FILE *out = xmemstream(&line, &size);
    for (size_t i = 0; i < count; i++) {
        fputs(i > 0 ? " " : "", out);
        write_shell_word(words[i], out);
    }
    fclose(out);
    return line;
}

void text_append_item(char **list, const char *item) {
    char *longer = *list != NULL ? xformat("%s, %s", *list, item) : xstrdup(item);
    free(*list);
    *list = longer;
}

const char *text_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

char *text_count(uint64_t count, char buffer[COUNT_TEXT_SIZE]) {
    char *start = buffer + COUNT_TEXT_SIZE;
    *--start = '\0';
    for (int digits = 0; digits == 0 || count != 0; digits++, count /= 10) {
        if (digits > 0 && digits % 3 == 0) {
            *--start = ',';
        }
        *--start = (char)('0' + count % 10);
    }
    return start;
}

char *text_trim(char *text) {
    static const char spaces[] = " \t\r\n";
    text += strspn(text, spaces);
    for (size_t size = strlen(text); size > 0 && strchr(spaces, text[size - 1]) != NULL; size--) {
        text[size - 1] = '\0';
    }
    return text;
}

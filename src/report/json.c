#include "report/json.h"

#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

/* Members of the outermost object, and the rows of its lists, each start a line. */
enum { DEEPEST_LINE = 2 };

const struct output_kind json_output = {"JSON", 0, "{\n \"format\": 1,\n"};

static void flush(struct json *json) {
    fwrite(json->buffer, 1, json->used, json->out);
    json->used = 0;
}

/* Inline, because most pieces are a byte or two, of a size that the compiler knows. */
static inline void put(struct json *json, const char *bytes, size_t size) {
    if (size > sizeof json->buffer - json->used) {
        flush(json);
        fwrite(bytes, 1, size, json->out);
        return;
    }
    memcpy(json->buffer + json->used, bytes, size);
    json->used += size;
}

static inline void put_text(struct json *json, const char *text) {
    put(json, text, strlen(text));
}

static bool is_plain(uint8_t byte) {
    return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\' && byte != '<';
}

/* Only "</" and "<!" can end or derail a script element, and C++ names are full of other brackets. */
static void put_special(struct json *json, const char **text) {
    const char *start = *text;
    uint32_t point = text_next(text);
    char escape[16];
    if (point == TEXT_INVALID) {
        put_text(json, TEXT_REPLACEMENT);
    } else if (point == '"' || point == '\\') {
        put(json, (char[]){'\\', (char)point}, 2);
    } else if (point == '<' ? **text == '/' || **text == '!' : point < 0xa0) {
        put(json, escape, snprintf(escape, sizeof escape, "\\u%04x", point));
    } else {
        put(json, start, *text - start);
    }
}

static void put_string(struct json *json, const char *text) {
    put_text(json, "\"");
    while (*text != '\0') {
        const char *start = text;
        while (is_plain(*text)) {
            text++;
        }
        put(json, start, text - start);
        if (*text != '\0') {
            put_special(json, &text);
        }
    }
    put_text(json, "\"");
}

static void begin_value(struct json *json, const char *key, bool is_container) {
    bool starts_line = json->depth == 1 || (json->depth == DEEPEST_LINE && is_container);
    if (json->follows_value) {
        starts_line ? put_text(json, ",") : put_text(json, ", ");
    }
    if (starts_line) {
        put(json, "\n  ", 1 + json->depth);
    }
    if (key != NULL) {
        put_string(json, key);
        put_text(json, ": ");
    }
    json->follows_value = true;
}

static void begin_container(struct json *json, const char *key, const char *bracket) {
    begin_value(json, key, true);
    put_text(json, bracket);
    json->depth++;
    json->follows_value = false;
}

static void end_container(struct json *json, const char *bracket) {
    put_text(json, bracket);
    json->follows_value = true;
    if (--json->depth == 0) {
        put_text(json, "\n");
        flush(json);
    }
}

void json_begin_object(struct json *json, const char *key) {
    begin_container(json, key, "{");
}

void json_end_object(struct json *json) {
    end_container(json, "}");
}

void json_begin_array(struct json *json, const char *key) {
    begin_container(json, key, "[");
}

void json_end_array(struct json *json) {
    end_container(json, "]");
}

static void put_word(struct json *json, const char *key, const char *word) {
    begin_value(json, key, false);
    put_text(json, word);
}

void json_null(struct json *json, const char *key) {
    put_word(json, key, "null");
}

void json_bool(struct json *json, const char *key, bool value) {
    put_word(json, key, value ? "true" : "false");
}

void json_text(struct json *json, const char *key, const char *text) {
    if (text == NULL) {
        json_null(json, key);
        return;
    }
    begin_value(json, key, false);
    put_string(json, text);
}

void json_texts(struct json *json, const char *key, const char *const *texts) {
    json_begin_array(json, key);
    for (size_t i = 0; i < arrlenu(texts); i++) {
        json_text(json, NULL, texts[i]);
    }
    json_end_array(json);
}

static void put_digits(struct json *json, uint64_t value) {
    char digits[20];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + value % 10);
    } while ((value /= 10) != 0);
    put(json, digits + start, sizeof digits - start);
}

void json_count(struct json *json, const char *key, uint64_t count) {
    begin_value(json, key, false);
    put_digits(json, count);
}

void json_integer(struct json *json, const char *key, int64_t value) {
    put_word(json, key, value < 0 ? "-" : "");
    put_digits(json, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void json_real(struct json *json, const char *key, double value) {
    char text[32];
    snprintf(text, sizeof text, "%.15g", value);
    put_word(json, key, isfinite(value) ? text : "null");
}

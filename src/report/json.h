/* Writes JSON as a stream. A tree of values would cost more than the rest of a report, and a library's integers and
 * strings hold neither 64-bit counts nor the invalid UTF-8 that symbols and paths can have.
 *
 * `key` is NULL for the outermost value and inside arrays. */
#pragma once

#include "base/output.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* The "format" member, which comes first in all that tally writes. */
enum { JSON_FORMAT = 1 };

extern const struct output_kind json_output;

/* Starts as {.out = stream}. Closing the outermost value flushes it to the stream. */
struct json {
    FILE *out;
    int depth;
    bool follows_value;
    size_t used;
    char buffer[16 * 1024];
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* NULL is null. Bytes that are not UTF-8 become U+FFFD. Safe inside an HTML script element. */
void json_text(struct json *json, const char *key, const char *text);
/* `texts` is an stb_ds array. */
void json_texts(struct json *json, const char *key, const char *const *texts);
void json_count(struct json *json, const char *key, uint64_t count);
void json_integer(struct json *json, const char *key, int64_t value);
/* What is not finite is null. */
void json_real(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);

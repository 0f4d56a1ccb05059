#include "suite/suggest.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_WORD = 80, MOST_LISTED = 16 };

/* The insertions, deletions, changes and swaps that turn one word into the other, whatever their case. */
static size_t distance(const char *a, const char *b) {
    size_t table[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};
    size_t rows = strnlen(a, LONGEST_WORD), columns = strnlen(b, LONGEST_WORD);
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                table[i][j] = i + j;
                continue;
            }
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
            size_t best = MIN(MIN(table[i - 1][j], table[i][j - 1]) + 1, table[i - 1][j - 1] + differ);
            table[i][j] = swapped ? MIN(best, table[i - 2][j - 2] + 1) : best;
        }
    }
    return table[rows][columns];
}

bool fail_suggesting(struct error *error, const char *word, const char *what, const char *const *choices,
                     size_t count) {
    const char *closest = NULL;
    size_t least = MAX(strlen(word) / 3, 1) + 1;
    char *list = NULL;
    for (size_t i = 0; i < count; i++) {
        if (distance(word, choices[i]) < least) {
            least = distance(word, choices[i]);
            closest = choices[i];
        }
        if (i <= MOST_LISTED) {
            text_append_item(&list, i < MOST_LISTED ? choices[i] : "…");
        }
    }
    closest != NULL ? fail(error, "'%.200s' is not %s; did you mean '%s'?", word, what, closest)
                    : fail(error, "'%.200s' is not %s; the choices are %s", word, what, list != NULL ? list : "none");
    free(list);
    return false;
}

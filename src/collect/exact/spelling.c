#include "collect/exact/spelling.h"

#include "base/memory.h"
#include "profile/names.h"
#include "profile/select.h"
#include "symbols/image.h"

#include <string.h>

/* What a demangled name may hold though its symbol does not. */
static bool is_abbreviated(const char *word) {
    static const char words[] =
        "operator std allocator basic_string basic_istream basic_ostream basic_iostream char_traits "
        "anonymous namespace lambda unnamed type closure const volatile unsigned short int long "
        "float double bool void wchar_t char8_t char16_t char32_t __int128 __float128 decltype "
        "nullptr auto true false new delete clone abi non-virtual thunk to TLS wrapper function for";
    return strstr(words, word) != NULL;
}

/* The last long word before any types or brackets. */
static char *word_of(const char *pattern) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    char *best = xstrdup("");
    for (const char *at = pattern, *end = pattern + strcspn(pattern, "(<[{ "); at < end; at++) {
        size_t length = strspn(at, letters);
        char *word = xformat("%.*s", (int)length, at);
        bool is_better = (length >= 4 || length > strlen(best)) && !is_abbreviated(word);
        free(is_better ? best : word);
        best = is_better ? word : best;
        at += length;
    }
    return best;
}

/* What a pattern may leave out of a name: parameters, template arguments with their return type, an ABI tag. */
struct spelling spelling_of(const char *pattern) {
    static const struct {
        const char *before, *after;
    } omissions[] = {{"", ""}, {"", "(*"}, {"* ", "<*>(*"}, {"", "[[]abi:*"}};
    struct spelling spelling = {pattern, word_of(pattern)};
    for (size_t i = 0; i < COUNT_OF(omissions); i++) {
        arrput(spelling.globs, xformat("%s%s%s", omissions[i].before, pattern, omissions[i].after));
    }
    return spelling;
}

static bool is_spelt(char **globs, const char *symbol) {
    char *name = symbol_demangle(symbol);
    bool matches = pattern_matches(globs[0], symbol);
    for (size_t i = 0; !matches && i < arrlenu(globs); i++) {
        matches = pattern_matches(globs[i], name);
    }
    free(name);
    return matches;
}

/* A compiler's copy of a function goes with it. */
bool spelling_matches(const struct spelling *spelling, const char *symbol) {
    if (strstr(symbol, spelling->word) == NULL) {
        return false;
    }
    bool matches = is_spelt(spelling->globs, symbol);
    if (!matches && strchr(symbol, '.') != NULL) {
        char *original = xstrdup(symbol);
        name_make_stable(original);
        matches = strcmp(original, symbol) != 0 && is_spelt(spelling->globs, original);
        free(original);
    }
    return matches;
}

void spelling_free(struct spelling *spelling) {
    for (size_t i = 0; i < arrlenu(spelling->globs); i++) {
        free(spelling->globs[i]);
    }
    arrfree(spelling->globs);
    free(spelling->word);
}

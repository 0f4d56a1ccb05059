#include "report/short_names.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define ELLIPSIS "…"

enum { DEEPEST = 8, MOST_DIFFERENCES = 6, SHORTEST_HIDDEN = 4 };

/* A list of arguments, from its opening bracket to its closing one. */
struct group {
    size_t open, close;
};

struct name {
    char **slot;
    const char *whole;                                      /* without its indentation */
    struct group *groups;                                   /* stb_ds array, in order of `open` */
    size_t differences[MOST_DIFFERENCES], difference_count; /* where it differs from others, which must show */
    bool stays_whole;
    char *shown; /* stb_ds array */
};

/* ---- Brackets ---- */

/* The size of a word such as `operator<<` or `->`, whose brackets are none; or 0. */
static size_t operator_size(const char *text) {
    static const char *const words[] = {"operator<=>", "operator<<", "operator>>", "operator()",
                                        "operator->",  "operator<",  "operator>",  "->"};
    for (size_t i = 0; (*text == 'o' || *text == '-') && i < COUNT_OF(words); i++) {
        if (strncmp(text, words[i], strlen(words[i])) == 0) {
            return strlen(words[i]);
        }
    }
    return 0;
}

/* Not the brackets of `(anonymous namespace)`, ` (also g)`, Go's `main.(*T).f`, or Rust's `<T as Trait>::f`. */
static bool opens_arguments(const char *name, size_t at) {
    if (at < 2) {
        return at == 1 && isalpha((unsigned char)name[0]);
    }
    bool is_turbofish = name[at] == '<' && name[at - 1] == ':' && strncmp(name + at, "<impl ", 6) != 0;
    bool is_after_operator = name[at] == '<' && name[at - 1] == ' ' && name[at - 2] == '<';
    return is_turbofish || is_after_operator || strchr(" :.<(", name[at - 1]) == NULL ||
           (name[at] == '(' && name[at - 1] == '<');
}

/* Those with at least `shortest` bytes inside. */
static struct group *find_groups(const char *name, size_t shortest) {
    struct group *groups = NULL;
    size_t *open = NULL;
    for (size_t at = 0; name[at] != '\0'; at++) {
        const char *closer = strchr(">)]", name[at]);
        size_t skipped = operator_size(name + at);
        if (skipped > 0) {
            at += skipped - 1;
        } else if (strchr("<([", name[at]) != NULL) {
            arrput(open, arrlenu(groups));
            arrput(groups, ((struct group){at, 0}));
        } else if (closer != NULL && arrlen(open) > 0 &&
                   name[groups[arrlast(open)].open] == (*closer == '>'   ? '<'
                                                        : *closer == ')' ? '('
                                                                         : '[')) {
            groups[arrpop(open)].close = at;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(groups); i++) {
        if (groups[i].close > groups[i].open + shortest && opens_arguments(name, groups[i].open)) {
            groups[kept++] = groups[i];
        }
    }
    arrsetlen(groups, kept);
    arrfree(open);
    return groups;
}

/* The argument that holds `at`, or ends there, in the innermost group around it: from its start to its end. */
static struct group argument_at(const struct name *name, size_t at) {
    size_t inner = 0;
    for (size_t i = 0; i < arrlenu(name->groups) && name->groups[i].open < at; i++) {
        inner = at <= name->groups[i].close ? i : inner;
    }
    struct group argument = {name->groups[inner].open + 1, name->groups[inner].close};
    for (size_t i = argument.open, next = inner + 1; i < argument.close; i++) {
        if (next < arrlenu(name->groups) && name->groups[next].open == i) {
            i = name->groups[next].close;
            while (next < arrlenu(name->groups) && name->groups[next].open < i) {
                next++;
            }
        } else if (name->whole[i] == ',' && i >= at) {
            argument.close = i;
        } else if (name->whole[i] == ',') {
            argument.open = i + 1 + (name->whole[i + 1] == ' ');
        }
    }
    argument.close -= argument.close > argument.open && name->whole[argument.close - 1] == ' ';
    return argument;
}

char *name_without_arguments(const char *name) {
    struct group *groups = find_groups(name, 0);
    char *bare = xcalloc(strlen(name) + 1, 1);
    size_t from = 0, end = strlen(name), size = 0;
    for (size_t i = 0; i < arrlenu(groups) && groups[i].open < end; i++) {
        if (groups[i].open >= from) {
            memcpy(bare + size, name + from, groups[i].open - from);
            size += groups[i].open - from;
            from = groups[i].close + 1;
            /* Only `const` and the like follow a function's parameters, unless the name goes on to something in it. */
            end = name[groups[i].open] == '(' && strstr(name + from, "::") == NULL ? from : end;
        }
    }
    memcpy(bare + size, name + from, end - from);
    arrfree(groups);
    return bare;
}

/* ---- One name ---- */

static void append(struct name *name, const char *text, size_t size) {
    if (size > 0) {
        memcpy(arraddnptr(name->shown, size), text, size);
    }
}

static void append_range(struct name *name, size_t from, size_t end, int depth);

/* The inside of a group, of which only the arguments that differ from other names' are shown. */
static void append_hidden(struct name *name, const struct group *group) {
    size_t done = group->open + 1;
    for (size_t i = 0; i < name->difference_count; i++) {
        size_t at = name->differences[i];
        struct group argument = at >= done && at <= group->close ? argument_at(name, at) : (struct group){0};
        if (argument.open >= done) {
            append(name, ELLIPSIS, argument.open > done ? strlen(ELLIPSIS) : 0);
            append_range(name, argument.open, argument.close, 0);
            done = argument.close;
        }
    }
    append(name, ELLIPSIS, done + (name->whole[done] == ' ') < group->close ? strlen(ELLIPSIS) : 0);
}

/* Shows the insides of `depth` levels of groups. */
static void append_range(struct name *name, size_t from, size_t end, int depth) {
    for (size_t i = 0; i < arrlenu(name->groups) && name->groups[i].open < end; i++) {
        const struct group *group = &name->groups[i];
        if (group->open >= from) {
            append(name, name->whole + from, group->open + 1 - from);
            depth > 0 ? append_range(name, group->open + 1, group->close, depth - 1) : append_hidden(name, group);
            from = group->close;
        }
    }
    append(name, name->whole + from, end - from);
}

static void show_to_depth(struct name *name, int depth) {
    arrclear(name->shown);
    append_range(name, 0, strlen(name->whole), depth);
    arrput(name->shown, '\0');
}

/* What has no brackets to hide, such as a symbol that could not be demangled. */
static void cut_middle(struct name *name, size_t width) {
    size_t from = width, end = arrlenu(name->shown) - width / 2;
    while ((name->shown[from] & 0xc0) == 0x80) {
        from--;
    }
    while ((name->shown[end] & 0xc0) == 0x80) {
        end++;
    }
    memcpy(name->shown + from, ELLIPSIS, strlen(ELLIPSIS));
    from += strlen(ELLIPSIS);
    arrdeln(name->shown, from, end - from);
}

static void show(struct name *name, size_t width) {
    if (name->stays_whole) {
        arrclear(name->shown);
        append(name, name->whole, strlen(name->whole) + 1);
        return;
    }
    int depth = 0;
    do {
        show_to_depth(name, ++depth);
    } while (depth <= DEEPEST && arrlenu(name->shown) <= width + 1);
    show_to_depth(name, depth - 1);
    if (arrlenu(name->shown) > 2 * (size_t)USUAL_NAME_WIDTH && name->difference_count == 0) {
        cut_middle(name, USUAL_NAME_WIDTH);
    }
}

/* ---- Telling names apart ---- */

static int by_shown_then_whole(const void *left, const void *right) {
    const struct name *a = left, *b = right;
    int order = strcmp(a->shown, b->shown);
    return order != 0 ? order : strcmp(a->whole, b->whole);
}

/* If showing that place did not help, one name's list ends there, and the other's next argument tells them apart. */
static void add_difference(struct name *name, size_t at) {
    size_t count = name->difference_count;
    bool is_known = count > 0 && name->differences[count - 1] >= at;
    name->stays_whole |= count == MOST_DIFFERENCES;
    if (!name->stays_whole) {
        name->differences[name->difference_count++] = is_known ? name->differences[count - 1] + 2 : at;
    }
}

/* Shows more of the names that look alike. False if there were none. */
static bool separate(struct name *names, size_t count, size_t width) {
    bool found = false;
    qsort(names, count, sizeof *names, by_shown_then_whole);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(names[first].shown, names[end].shown) == 0) {
            end++;
        }
        const char *one = names[first].whole, *other = names[end - 1].whole;
        size_t at = 0;
        while (one[at] != '\0' && one[at] == other[at]) {
            at++;
        }
        for (size_t i = first; one[at] != other[at] && i < end; i++) {
            add_difference(&names[i], at);
            show(&names[i], width);
            found = true;
        }
    }
    return found;
}

static bool has_long(char *const *texts, size_t count, size_t width) {
    for (size_t i = 0; i < count; i++) {
        if (strlen(texts[i]) > width) {
            return true;
        }
    }
    return false;
}

void names_shorten(char **texts, size_t count, size_t width) {
    if (!has_long(texts, count, width)) {
        return;
    }
    struct name *names = xcalloc(count, sizeof *names);
    for (size_t i = 0; i < count; i++) {
        const char *whole = texts[i] + strspn(texts[i], " ");
        bool fits = strlen(whole) <= width;
        names[i] =
            (struct name){&texts[i], whole, fits ? NULL : find_groups(whole, SHORTEST_HIDDEN), .stays_whole = fits};
        show(&names[i], width);
    }
    while (separate(names, count, width)) {
    }
    for (struct name *name = names; name < names + count; name++) {
        char *whole = *name->slot;
        *name->slot = xformat("%.*s%s", (int)(name->whole - whole), whole, name->shown);
        free(whole);
        arrfree(name->groups);
        arrfree(name->shown);
    }
    free(names);
}

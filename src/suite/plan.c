/* Reads tally.yaml. Each key is a row of a table that gives its reader and its field. */
#include "suite/plan.h"

#include "suite/harness.h"
#include "suite/suggest.h"

#include <errno.h>
#include <string.h>
#include <yaml.h>

enum { LARGEST_FILE = 1 << 20, DEEPEST = 16, MOST_KEYS = 16, MOST_NODES_READ = 1000000, MOST_ITERATIONS = 1000000000 };

struct reader {
    struct plan *plan;
    yaml_document_t document;
    const yaml_node_t *at; /* the node to blame */
    size_t nodes_read;     /* aliases can make this the square of the file's size */
    struct error *error;
};

typedef bool node_reader(struct reader *reader, const yaml_node_t *node, void *field);

struct key {
    const char *name;
    node_reader *read;
    size_t offset;
};

static const yaml_node_t *visit(struct reader *reader, int id) {
    reader->nodes_read++;
    return reader->at = yaml_document_get_node(&reader->document, id);
}

static bool is_empty(const yaml_node_t *node) {
    const char *text = node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE
                           ? (const char *)node->data.scalar.value
                           : "?";
    return *text == '\0' || strcmp(text, "~") == 0 || strcmp(text, "null") == 0;
}

/* ---- Values ---- */

static bool read_text(struct reader *reader, const yaml_node_t *node, void *field) {
    if (node->type != YAML_SCALAR_NODE) {
        return fail(reader->error, "this must be text, not a %s; if it is meant as text, put it in quotes",
                    node->type == YAML_SEQUENCE_NODE ? "list" : "mapping");
    }
    const char *text = (const char *)node->data.scalar.value;
    if (is_empty(node) || text[strspn(text, " \t\n")] == '\0') {
        return fail(reader->error, "a value is missing");
    }
    reader->nodes_read += node->data.scalar.length / 16;
    if (reader->nodes_read > MOST_NODES_READ) {
        return fail(reader->error, "its aliases repeat too much");
    }
    *(const char **)field = arena_text(&reader->plan->arena, text);
    return strlen(text) == node->data.scalar.length || fail(reader->error, "text cannot hold a zero byte");
}

/* One value stands for a list of one, and none for an empty list. */
static bool read_each(struct reader *reader, const yaml_node_t *node, node_reader *read_item, void *field) {
    if (node->type != YAML_SEQUENCE_NODE) {
        return is_empty(node) || read_item(reader, node, field);
    }
    bool ok = true;
    for (yaml_node_item_t *item = node->data.sequence.items.start; ok && item < node->data.sequence.items.top; item++) {
        ok = read_item(reader, visit(reader, *item), field);
    }
    return ok;
}

typedef bool pair_reader(struct reader *reader, const char *key, int value, void *field);

/* The key is the node to blame until `read_pair` visits the value. */
static bool read_pairs(struct reader *reader, const yaml_node_t *node, pair_reader *read_pair, void *field) {
    struct {
        const char *key;
        bool value;
    } *seen = NULL;
    bool ok = true;
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start; ok && pair < node->data.mapping.pairs.top; pair++) {
        const char *key = "";
        ok = read_text(reader, visit(reader, pair->key), &key) &&
             (shgeti(seen, key) < 0 || fail(reader->error, "'%s' is given twice; is a dash missing?", key)) &&
             read_pair(reader, key, pair->value, field);
        shput(seen, key, true);
    }
    shfree(seen);
    return ok;
}

static bool add_text(struct reader *reader, const yaml_node_t *node, void *field) {
    return read_text(reader, node, arraddnptr(*(const char ***)field, 1));
}

static bool read_texts(struct reader *reader, const yaml_node_t *node, void *field) {
    return read_each(reader, node, add_text, field);
}

bool plan_parse_timeout(uint64_t *milliseconds, const char *text, struct error *error) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"ms", 0.001}, {"m", 60}, {"min", 60}, {"h", 3600}};
    size_t digits = strspn(text, "0123456789.");
    char *end = NULL;
    double number = strtod(text, &end);
    for (size_t i = 0; end == text + digits && number < 1e9 && i < COUNT_OF(units); i++) {
        if (strcmp(end + strspn(end, " "), units[i].name) == 0 && number * units[i].seconds >= 0.001) {
            *milliseconds = (uint64_t)(number * units[i].seconds * 1000);
            return true;
        }
    }
    return fail(error, "'%s' is not a time; give one such as 30s or 5m", text);
}

bool plan_parse_heap(enum heap *heap, const char *text, struct error *error) {
    static const char *const names[] = {"steady", "system"};
    *heap = strcmp(text, names[0]) == 0 ? HEAP_STEADY : strcmp(text, names[1]) == 0 ? HEAP_SYSTEM : HEAP_USUAL;
    return *heap != HEAP_USUAL || fail_suggesting(error, text, "a heap", names, COUNT_OF(names));
}

static bool read_timeout(struct reader *reader, const yaml_node_t *node, void *field) {
    const char *text = "";
    return read_text(reader, node, &text) && plan_parse_timeout(field, text, reader->error);
}

static bool read_heap(struct reader *reader, const yaml_node_t *node, void *field) {
    const char *text = "";
    return read_text(reader, node, &text) && plan_parse_heap(field, text, reader->error);
}

bool plan_parse_iterations(uint64_t *iterations, const char *text, struct error *error) {
    *iterations = text[strspn(text, "0123456789")] == '\0' ? strtoull(text, NULL, 10) : 0;
    return (*iterations > 0 && *iterations <= MOST_ITERATIONS) ||
           fail(error, "'%s' is not a number of iterations; give one such as 1000, in plain digits", text);
}

static bool read_iterations(struct reader *reader, const yaml_node_t *node, void *field) {
    const char *text = "";
    return read_text(reader, node, &text) && plan_parse_iterations(field, text, reader->error);
}

static bool read_children(struct reader *reader, const yaml_node_t *node, void *field) {
    static const char *const names[] = {"true", "false"};
    const char *text = "";
    return read_text(reader, node, &text) &&
           ((*(bool *)field = strcasecmp(text, "false") == 0) || strcasecmp(text, "true") == 0 ||
            fail_suggesting(reader->error, text, "a truth value", names, COUNT_OF(names)));
}

static bool read_harness(struct reader *reader, const yaml_node_t *node, void *field) {
    return read_text(reader, node, field) && harness_find(*(const char **)field, reader->error) != NULL;
}

/* ---- Variables ---- */

static bool add_variable(struct reader *reader, const char *variable, const char ***env) {
    size_t length = strcspn(variable, "=");
    arrput(*env, variable);
    return (length > 0 && strcspn(variable, " \t,:") >= length) ||
           fail(reader->error, "'%s' is not the name of a variable; write `env: {NAME: VALUE}`", variable);
}

static bool read_listed_variable(struct reader *reader, const yaml_node_t *node, void *field) {
    const char *text = "";
    return read_text(reader, node, &text) && add_variable(reader, text, field);
}

static bool read_variable(struct reader *reader, const char *name, int id, void *field) {
    const yaml_node_t *node = visit(reader, id);
    const char *value = "";
    if (is_empty(node)) {
        return add_variable(reader, name, field);
    }
    bool is_blank = node->type == YAML_SCALAR_NODE && node->data.scalar.length == 0;
    return (is_blank || read_text(reader, node, &value)) &&
           add_variable(reader, arena_format(&reader->plan->arena, "%s=%s", name, value), field);
}

static bool read_env(struct reader *reader, const yaml_node_t *node, void *field) {
    return node->type == YAML_MAPPING_NODE ? read_pairs(reader, node, read_variable, field)
                                           : read_each(reader, node, read_listed_variable, field);
}

/* ---- Limits ---- */

static bool add_limit(struct reader *reader, const char *text, struct threshold **limits) {
    struct threshold *limit = arraddnptr(*limits, 1);
    if (!threshold_parse(limit, text, reader->error)) {
        return false;
    }
    struct event_mention mention = {arena_text(&reader->plan->arena, limit->event), reader->at->start_mark.line + 1};
    arrput(reader->plan->mentions, mention);
    return true;
}

static bool read_event_limit(struct reader *reader, const char *event, int id, void *field) {
    const char *text = "";
    return read_text(reader, visit(reader, id), &text) &&
           add_limit(reader, arena_format(&reader->plan->arena, "%s=%s", event, text), field);
}

static bool read_listed_limit(struct reader *reader, const yaml_node_t *node, void *field) {
    const char *text = "";
    return node->type == YAML_MAPPING_NODE ? read_pairs(reader, node, read_event_limit, field)
                                           : read_text(reader, node, &text) && add_limit(reader, text, field);
}

static bool read_limits(struct reader *reader, const yaml_node_t *node, void *field) {
    return read_each(reader, node, read_listed_limit, field);
}

static bool read_named_limits(struct reader *reader, const char *pattern, int id, void *field) {
    struct named_limits **list = field;
    arrput(*list, (struct named_limits){pattern});
    return read_limits(reader, visit(reader, id), &arrlast(*list).limits);
}

static bool read_limits_for(struct reader *reader, const yaml_node_t *node, void *field) {
    return node->type == YAML_MAPPING_NODE
               ? read_pairs(reader, node, read_named_limits, field)
               : is_empty(node) || fail(reader->error, "limits_for takes a mapping, such as {BM_parse: 5%%}");
}

/* ---- Mappings with known keys ---- */

struct record {
    const struct key *keys; /* ends in {0} */
    const char *what;
    char *fields;
};

static bool read_field(struct reader *reader, const char *name, int id, void *context) {
    const struct record *record = context;
    const char *names[MOST_KEYS];
    size_t count = 0;
    for (const struct key *key = record->keys; key->name != NULL; key++) {
        if (strcmp(key->name, name) == 0) {
            return key->read(reader, visit(reader, id), record->fields + key->offset);
        }
        names[count++] = key->name;
    }
    return fail_suggesting(reader->error, name, record->what, names, count);
}

#define SETTINGS_KEYS(type)                                                                                          \
    {"env", read_env, offsetof(type, settings.env)}, {"timeout", read_timeout, offsetof(type, settings.timeout_ms)}, \
        {"iterations", read_iterations, offsetof(type, settings.iterations)}, {                                      \
        "heap", read_heap, offsetof(type, settings.heap)                                                             \
    }

static const struct key entry_keys[] = {
    {"name", read_text, offsetof(struct entry, name)},
    {"run", read_text, offsetof(struct entry, run)},
    {"only_in", read_texts, offsetof(struct entry, only_in)},
    {"children", read_children, offsetof(struct entry, skips_children)},
    {"setup", read_text, offsetof(struct entry, setup)},
    {"input", read_text, offsetof(struct entry, input)},
    {"limits", read_limits, offsetof(struct entry, limits)},
    {"harness", read_harness, offsetof(struct entry, harness)},
    SETTINGS_KEYS(struct entry),
    {0},
};

static bool check_name(struct reader *reader, const struct entry *entry) {
    for (const struct entry *other = reader->plan->entries; entry->name != NULL && other < entry; other++) {
        if (other->name != NULL && strcmp(other->name, entry->name) == 0) {
            return fail(reader->error, "the name '%s' is already that of line %u", entry->name, other->line);
        }
    }
    return true;
}

static bool read_entry(struct reader *reader, const yaml_node_t *node, void *field) {
    struct entry **entries = field;
    arrput(*entries, (struct entry){.line = node->start_mark.line + 1});
    struct entry *entry = &arrlast(*entries);
    if (node->type != YAML_MAPPING_NODE) {
        return fail(reader->error, "a benchmark is written as `- run: COMMAND`, with a space after the colon");
    }
    if (!read_pairs(reader, node, read_field, &(struct record){entry_keys, "a key of a benchmark", (char *)entry})) {
        return false;
    }
    reader->at = node;
    return (entry->run != NULL || fail(reader->error, "this benchmark has no command; add `run: COMMAND`")) &&
           check_name(reader, entry);
}

static bool read_entries(struct reader *reader, const yaml_node_t *node, void *field) {
    return node->type == YAML_SEQUENCE_NODE
               ? read_each(reader, node, read_entry, field)
               : fail(reader->error, "benchmarks takes a list; begin each with a dash, as in `- run: COMMAND`");
}

static const struct key plan_keys[] = {
    {"benchmarks", read_entries, offsetof(struct plan, entries)},
    {"build", read_text, offsetof(struct plan, build)},
    {"limits", read_limits, offsetof(struct plan, limits)},
    {"limits_for", read_limits_for, offsetof(struct plan, limits_for)},
    {"accept", read_texts, offsetof(struct plan, accepted)},
    SETTINGS_KEYS(struct plan),
    {0},
};

/* ---- The file ---- */

static size_t line_of(const char *text, size_t offset) {
    size_t line = 1;
    for (size_t i = 0; i < offset; i++) {
        line += text[i] == '\n';
    }
    return line;
}

static const char *hint_for(const char *problem, char next) {
    static const struct {
        const char *problem, *hint;
    } hints[] = {
        {"tab", "; indent with spaces"},
        {"mapping values", "; check the indentation, or put a value that holds ': ' in quotes"},
        {"expected key", "; check the indentation, and that a quoted value is quoted whole"},
        {"'-' indicator", "; check the indentation"},
        {"alphabetic or numeric", "; put a value that begins with * or & in quotes"},
        {"undefined alias", "; put a value that begins with * in quotes"},
        {"cannot start any token", "; put the value in quotes"},
        {"UTF-", "; save the file as UTF-8"},
    };
    if (next == '`') {
        return "; remove the fence of Markdown";
    }
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        if (next == '\t' || strstr(problem, hints[i].problem) != NULL) {
            return hints[i].hint;
        }
    }
    return "";
}

static bool fail_syntax(const yaml_parser_t *parser, const char *text, size_t size, const char *label,
                        struct error *error) {
    const char *problem = parser->problem != NULL ? parser->problem : "it is not YAML";
    size_t line =
        parser->error == YAML_READER_ERROR ? line_of(text, parser->problem_offset) : parser->problem_mark.line + 1;
    const char *start = text;
    for (size_t i = 1; i < line && memchr(start, '\n', text + size - start) != NULL; i++) {
        start = (const char *)memchr(start, '\n', text + size - start) + 1;
    }
    while (start < text + size && *start == ' ') {
        start++;
    }
    const char *hint = hint_for(problem, start < text + size ? *start : '\0');
    return parser->context != NULL && parser->context_mark.line + 1 != line
               ? fail(error, "%s:%zu: %s %s that begins on line %zu%s", label, line, problem, parser->context,
                      parser->context_mark.line + 1, hint)
               : fail(error, "%s:%zu: %s%s", label, line, problem, hint);
}

/* libyaml takes time that grows with the square of the depth, and its loader reads only the first document. */
static bool check_outline(const char *text, size_t size, const char *label, struct error *error) {
    yaml_parser_t parser;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    bool ok = true;
    for (int depth = 0, documents = 0, type = 0; ok && type != YAML_STREAM_END_EVENT;) {
        yaml_event_t event;
        ok = yaml_parser_parse(&parser, &event) || fail_syntax(&parser, text, size, label, error);
        type = event.type;
        depth += type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
        depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;
        documents += type == YAML_DOCUMENT_START_EVENT;
        size_t line = event.start_mark.line + 1;
        ok = ok && (depth <= DEEPEST || fail(error, "%s:%zu: this is nested too deeply for a suite", label, line)) &&
             (documents <= 1 || depth == 0 ||
              fail(error, "%s:%zu: this is a second document; remove the ---", label, line));
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return ok;
}

static bool read_root(struct reader *reader) {
    const yaml_node_t *root = reader->at = yaml_document_get_root_node(&reader->document);
    struct record record = {plan_keys, "a key of a suite", (char *)reader->plan};
    if (root != NULL && root->type == YAML_MAPPING_NODE && !read_pairs(reader, root, read_field, &record)) {
        return false;
    }
    reader->at = root;
    return reader->plan->entries != NULL ||
           fail(reader->error, "the suite is empty; write `benchmarks:`, and under it `- run: COMMAND` for each");
}

static bool parse(struct plan *plan, const char *text, size_t size, const char *label, struct error *error) {
    if (!check_outline(text, size, label, error)) {
        return false;
    }
    struct reader reader = {plan, .error = error};
    yaml_parser_t parser;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    bool ok = yaml_parser_load(&parser, &reader.document) || fail_syntax(&parser, text, size, label, error);
    if (ok) {
        ok = read_root(&reader) ||
             fail_within(error, "%s:%zu", label, reader.at != NULL ? reader.at->start_mark.line + 1 : 1);
        yaml_document_delete(&reader.document);
    }
    yaml_parser_delete(&parser);
    return ok;
}

bool plan_parse(struct plan *plan, const char *text, size_t size, const char *label, struct error *error) {
    plan->path = arena_text(&plan->arena, label);
    if (parse(plan, text, size, label, error)) {
        return true;
    }
    const char *space = memmem(text, size, "\xc2\xa0", 2);
    struct error cause = *error;
    return space != NULL && fail(error, "%s; line %zu has a no-break space, which YAML does not take for a space",
                                 cause.message, line_of(text, space - text));
}

bool plan_load(struct plan *plan, const char *path, const char *label, struct error *error) {
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return fail(error, "cannot read %s: %m%s", label,
                    errno == ENOENT ? "; write one, or name a command as in `tally bench -- build/micro`" : "");
    }
    char *text = xcalloc(LARGEST_FILE + 1, 1);
    size_t size = fread(text, 1, LARGEST_FILE + 1, file);
    bool ok = (!ferror(file) || fail(error, "cannot read %s: %m", label)) &&
              (size <= LARGEST_FILE || fail(error, "%s is over 1 MiB, too large for a suite", label)) &&
              plan_parse(plan, text, size, label, error);
    free(text);
    fclose(file);
    return ok;
}

void plan_free(struct plan *plan) {
    for (struct entry *entry = plan->entries; entry != NULL && entry < arrend(plan->entries); entry++) {
        arrfree(entry->only_in);
        arrfree(entry->limits);
        arrfree(entry->settings.env);
    }
    for (size_t i = 0; i < arrlenu(plan->limits_for); i++) {
        arrfree(plan->limits_for[i].limits);
    }
    arrfree(plan->entries);
    arrfree(plan->settings.env);
    arrfree(plan->limits);
    arrfree(plan->limits_for);
    arrfree(plan->accepted);
    arrfree(plan->mentions);
    arena_free(&plan->arena);
}

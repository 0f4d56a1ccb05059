#include "suite/history/record.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define FIRST_LINE "tally history\t1\n"

const struct output_kind record_output = {"a record of a history", 0, FIRST_LINE};

/* ---- Writing ---- */

static void put_field(FILE *out, const char *text) {
    fputc('\t', out);
    for (; *text != '\0'; text++) {
        const char *escape = *text == '\t' ? "\\t" : *text == '\n' ? "\\n" : *text == '\r' ? "\\r" : "\\\\";
        strchr("\t\n\r\\", *text) != NULL ? fputs(escape, out) : fputc(*text, out);
    }
}

static void put_line(FILE *out, const char *word, const char *text) {
    fputs(word, out);
    put_field(out, text);
    fputc('\n', out);
}

/* The lines that hold for this benchmark and those after it. Free them. */
static char *describe(const struct benchmark *benchmark, const struct profile *profile) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = xmemstream(&text, &size);
    fputs("settings", out);
    for (size_t i = 0; i < arrlenu(profile->facts); i++) {
        if (fact_is_setting(profile->facts[i].key)) {
            put_field(out, profile->facts[i].key);
            put_field(out, profile->facts[i].value);
        }
    }
    fputs("\nevents", out);
    for (size_t i = 0; i < arrlenu(benchmark->amounts); i++) {
        put_field(out, benchmark->amounts[i].event);
        put_field(out, profile_source_names[benchmark->amounts[i].source]);
    }
    fputc('\n', out);
    fclose(out);
    return text;
}

static void put_benchmark(FILE *out, const struct benchmark *benchmark, struct arena *arena) {
    fputs("benchmark", out);
    put_field(out, benchmark->name);
    put_field(out, outcome_names[benchmark->outcome]);
    put_field(out, limits_text(benchmark->limits, arena));
    if (benchmark->outcome == OUTCOME_MEASURED) {
        fprintf(out, "\t%" PRIu64, benchmark->iterations);
    }
    for (const struct amount *amount = benchmark->amounts; amount < arrend(benchmark->amounts); amount++) {
        fprintf(out, amount->spread != 0 ? "\t%" PRIu64 "~%" PRIu64 : "\t%" PRIu64, amount->total, amount->spread);
    }
    fputc('\n', out);
}

bool record_write(const struct record *record, const struct results *results, FILE *out, struct error *error) {
    struct arena arena = {0};
    fputs(FIRST_LINE, out);
    put_line(out, "commit", record->commit != NULL ? record->commit : "");
    put_line(out, "subject", record->subject != NULL ? record->subject : "");
    fprintf(out, "date\t%" PRIu64 "\n", record->date);
    put_line(out, "limits", limits_text(results->limits, &arena));
    bool ok = true;
    const char *described = "";
    for (size_t i = 0; ok && i < arrlenu(results->benchmarks); i++) {
        const struct benchmark *benchmark = &results->benchmarks[i];
        struct profile *profile = NULL;
        ok = benchmark->outcome != OUTCOME_MEASURED || (profile = results_profile(results, benchmark, false, error));
        char *description = profile != NULL ? describe(benchmark, profile) : NULL;
        if (description != NULL && strcmp(description, described) != 0) {
            fputs(described = arena_text(&arena, description), out);
        }
        put_benchmark(out, benchmark, &arena);
        free(description);
        profile_free(profile);
    }
    fputs("end\n", out);
    arena_free(&arena);
    return ok;
}

/* ---- Reading ---- */

struct reader {
    struct record *record;
    char *rest; /* of the line */
    struct profile_fact *settings;
    bool settings_are_used;
    struct amount *events;
};

/* "" past the last. */
static char *take_field(struct reader *reader) {
    char *field = reader->rest != NULL ? strsep(&reader->rest, "\t") : arena_text(&reader->record->arena, "");
    char *end = field;
    for (const char *at = field; *at != '\0'; at++) {
        bool is_escape = *at == '\\' && at[1] != '\0';
        at += is_escape;
        *end++ = (char)(!is_escape ? *at : *at == 't' ? '\t' : *at == 'n' ? '\n' : *at == 'r' ? '\r' : *at);
    }
    *end = '\0';
    return field;
}

static bool parse_number(const char *text, uint64_t *number, struct error *error) {
    errno = 0;
    *number = strtoull(text, NULL, 10);
    return (*text != '\0' && text[strspn(text, "0123456789")] == '\0' && errno == 0) ||
           fail(error, "'%.50s' is not a number", text);
}

static size_t index_in(const char *const *names, size_t count, const char *name) {
    size_t index = 0;
    while (index < count && strcmp(names[index], name) != 0) {
        index++;
    }
    return index;
}

static bool read_events(struct reader *reader, struct error *error) {
    arrclear(reader->events);
    while (reader->rest != NULL) {
        struct amount event = {take_field(reader)};
        event.source = index_in(profile_source_names, SOURCE_COUNT, take_field(reader));
        if (event.source == SOURCE_COUNT) {
            return fail(error, "the event %.50s has no known source", event.event);
        }
        arrput(reader->events, event);
    }
    return true;
}

static void read_settings(struct reader *reader) {
    if (!reader->settings_are_used) {
        arrfree(reader->settings);
    }
    reader->settings = NULL;
    reader->settings_are_used = false;
    while (reader->rest != NULL) {
        struct profile_fact setting = {take_field(reader)};
        setting.value = take_field(reader);
        arrput(reader->settings, setting);
    }
}

static bool read_benchmark(struct reader *reader, struct error *error) {
    struct recorded added = {{take_field(reader)}, reader->settings};
    arrput(reader->record->benchmarks, added);
    reader->settings_are_used = true;
    struct benchmark *benchmark = &arrlast(reader->record->benchmarks).benchmark;
    benchmark->outcome = index_in(outcome_names, OUTCOME_COUNT, take_field(reader));
    bool is_measured = benchmark->outcome == OUTCOME_MEASURED;
    bool ok = (benchmark->outcome != OUTCOME_COUNT || fail(error, "its outcome is unknown")) &&
              limits_parse(&benchmark->limits, take_field(reader), error) &&
              (!is_measured || (parse_number(take_field(reader), &benchmark->iterations, error) &&
                                (benchmark->iterations != 0 || fail(error, "it has no iterations"))));
    for (size_t i = 0; ok && is_measured && i < arrlenu(reader->events); i++) {
        struct amount amount = reader->events[i];
        char *spread = take_field(reader);
        ok = parse_number(strsep(&spread, "~"), &amount.total, error) &&
             (spread == NULL || parse_number(spread, &amount.spread, error));
        arrput(benchmark->amounts, amount);
    }
    return ok;
}

/* A word that is not known is of a later tally, which keeps the format as long as it only adds. */
static bool read_line(struct reader *reader, const char *word, struct error *error) {
    struct record *record = reader->record;
    if (strcmp(word, "commit") == 0) {
        record->commit = take_field(reader);
    } else if (strcmp(word, "subject") == 0) {
        record->subject = take_field(reader);
    } else if (strcmp(word, "settings") == 0) {
        read_settings(reader);
    }
    return strcmp(word, "date") == 0        ? parse_number(take_field(reader), &record->date, error)
           : strcmp(word, "limits") == 0    ? limits_parse(&record->limits, take_field(reader), error)
           : strcmp(word, "events") == 0    ? read_events(reader, error)
           : strcmp(word, "benchmark") == 0 ? read_benchmark(reader, error)
                                            : true;
}

bool record_parse(struct record *record, const char *text, struct error *error) {
    struct reader reader = {record};
    record->commit = record->subject = "";
    bool ok = true, has_ended = false;
    char *lines = arena_text(&record->arena, text);
    for (size_t number = 1; ok && !has_ended && lines != NULL; number++) {
        reader.rest = strsep(&lines, "\n");
        reader.rest[strcspn(reader.rest, "\r")] = '\0';
        const char *word = take_field(&reader);
        has_ended = strcmp(word, "end") == 0;
        ok = number == 1 ? (strcmp(word, "tally history") == 0 && strcmp(take_field(&reader), "1") == 0) ||
                               fail(error, "it is not a record of format 1")
                         : read_line(&reader, word, error) || fail_within(error, "line %zu", number);
    }
    if (!reader.settings_are_used) {
        arrfree(reader.settings);
    }
    arrfree(reader.events);
    return ok && (has_ended || fail(error, "it is cut short"));
}

bool record_of_results(struct record *record, const struct results *results, struct error *error) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = xmemstream(&text, &size);
    bool ok = record_write(&(struct record){results->commit}, results, out, error);
    fclose(out);
    ok = ok && record_parse(record, text, error);
    free(text);
    return ok;
}

void record_free(struct record *record) {
    for (size_t i = arrlenu(record->benchmarks); i-- > 0;) {
        struct recorded *recorded = &record->benchmarks[i];
        arrfree(recorded->benchmark.limits);
        arrfree(recorded->benchmark.amounts);
        if (i == 0 || recorded->settings != recorded[-1].settings) {
            arrfree(recorded->settings);
        }
    }
    arrfree(record->benchmarks);
    arrfree(record->limits);
    arena_free(&record->arena);
}

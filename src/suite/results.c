#include "suite/results.h"

#include "profile/merge.h"
#include "profile/select.h"
#include "profile/store.h"
#include "profile/store_format.h"
#include "suite/scratch.h"
#include "suite/suggest.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum { RESULTS_VERSION = 1, MOST_WARNINGS = 20 };

const char *const outcome_names[OUTCOME_COUNT] = {
#define X(NAME, name) name,
    OUTCOMES(X)
#undef X
};

/* STORE_SUITE_ID, in the header of the database. */
const struct output_kind results_output = {"a suite's results", 68, "TALS"};

struct benchmark_index {
    const char *key;
    size_t value;
};

/* ---- Benchmarks ---- */

bool benchmark_name_matches(const char *const *patterns, const char *name) {
    char *part = xstrdup(name);
    bool matches = false;
    for (char *end = part + strlen(part); !matches && end != NULL; end = strrchr(part, '/')) {
        *end = '\0';
        for (size_t i = 0; i < arrlenu(patterns); i++) {
            matches |= pattern_matches(patterns[i], part);
        }
    }
    free(part);
    return matches;
}

bool benchmark_is_broken(const struct benchmark *benchmark) {
    return benchmark != NULL && (benchmark->outcome == OUTCOME_FAILED || benchmark->outcome == OUTCOME_TIMED_OUT);
}

const struct amount *benchmark_amount(const struct benchmark *benchmark, const char *event) {
    for (size_t i = 0; benchmark != NULL && i < arrlenu(benchmark->amounts); i++) {
        if (strcmp(benchmark->amounts[i].event, event) == 0) {
            return &benchmark->amounts[i];
        }
    }
    return NULL;
}

double benchmark_per_iteration(const struct benchmark *benchmark, const char *event) {
    const struct amount *amount = benchmark_amount(benchmark, event);
    return amount != NULL ? (double)amount->total / (double)benchmark->iterations : NAN;
}

bool fact_is_setting(const char *key) {
    return fact_plural(key) != NULL || strcmp(key, FACT_COMPILER) == 0 || strcmp(key, FACT_HEAP) == 0 ||
           strcmp(key, FACT_TALLY) == 0 || strncmp(key, FACT_SYSTEM_FILE, strlen(FACT_SYSTEM_FILE)) == 0;
}

const char *limits_text(const struct threshold *limits, struct arena *arena) {
    const char *text = "";
    for (size_t i = 0; i < arrlenu(limits); i++) {
        const char *event = *limits[i].event != '\0' ? limits[i].event : "instructions";
        text = arena_format(arena, "%s%s%s=%s", text, i > 0 ? " " : "", event, limits[i].limit);
    }
    return text;
}

bool limits_parse(struct threshold **limits, const char *text, struct error *error) {
    char *copy = xstrdup(text), *rest = copy;
    bool ok = true;
    for (const char *word; ok && (word = strsep(&rest, " ")) != NULL;) {
        ok = *word == '\0' || threshold_parse(arraddnptr(*limits, 1), word, error);
    }
    free(copy);
    return ok;
}

/* ---- The list in memory ---- */

static bool summarise(struct results *results, struct benchmark *benchmark, const void *bytes, size_t size,
                      struct error *error) {
    struct profile *profile = profile_read(bytes, size, false, error);
    if (profile == NULL) {
        return false;
    }
    const char *iterations = profile_fact(profile, FACT_ITERATIONS);
    benchmark->iterations = iterations != NULL ? strtoull(iterations, NULL, 10) : 0;
    for (const struct profile_event *event = profile->events; event < arrend(profile->events); event++) {
        /* A peak is that of all iterations, not their sum. */
        uint64_t times = event->is_peak ? benchmark->iterations : 1;
        if (event->unmeasured == NULL) {
            arrput(benchmark->amounts, ((struct amount){arena_text(&results->arena, event->name), event->source,
                                                        event->total * times, profile_event_spread(event) * times}));
        }
    }
    const char **warnings = profile->remarks[REMARK_WARNING];
    for (size_t i = 0; i < arrlenu(warnings) && arrlen(results->warnings) < MOST_WARNINGS; i++) {
        arrput(results->warnings, arena_format(&results->arena, "%s: %s", benchmark->name, warnings[i]));
    }
    profile_free(profile);
    return (benchmark->iterations > 0 && benchmark->amounts != NULL) || fail(error, "it has no iterations");
}

static bool remember(struct results *results, struct benchmark benchmark, const char *limits, const void *profile,
                     size_t size, struct error *error) {
    if (results_find(results, benchmark.name) != NULL) {
        return fail(error, "two benchmarks are named '%s'", benchmark.name);
    }
    benchmark.name = arena_text(&results->arena, benchmark.name);
    benchmark.harness = arena_text(&results->arena, benchmark.harness);
    benchmark.message = arena_text(&results->arena, benchmark.message);
    benchmark.limits = NULL;
    benchmark.amounts = NULL;
    shput(results->index, benchmark.name, arrlenu(results->benchmarks));
    arrput(results->benchmarks, benchmark);
    struct benchmark *added = &arrlast(results->benchmarks);
    return (limits_parse(&added->limits, limits, error) &&
            (added->outcome != OUTCOME_MEASURED || summarise(results, added, profile, size, error))) ||
           fail_within(error, "%s", added->name);
}

const struct benchmark *results_find(const struct results *results, const char *name) {
    struct benchmark_index *index = results->index;
    ptrdiff_t found = index != NULL ? shgeti(index, name) : -1;
    return found >= 0 ? &results->benchmarks[index[found].value] : NULL;
}

static int compare_positions(const void *first, const void *second) {
    const struct benchmark *a = first, *b = second;
    return a->position != b->position ? ORDER(a->position, b->position) : strcmp(a->name, b->name);
}

void results_sort(struct results *results) {
    arrsort(results->benchmarks, compare_positions);
    for (size_t i = 0; i < arrlenu(results->benchmarks); i++) {
        shput(results->index, results->benchmarks[i].name, i);
    }
}

void results_free(struct results *results) {
    for (size_t i = 0; i < arrlenu(results->benchmarks); i++) {
        arrfree(results->benchmarks[i].limits);
        arrfree(results->benchmarks[i].amounts);
    }
    arrfree(results->benchmarks);
    arrfree(results->limits);
    arrfree(results->accepted);
    arrfree(results->warnings);
    arrfree(results->filters);
    arrfree(results->left_to_others);
    shfree(results->index);
    sqlite3_close(results->database);
    arena_free(&results->arena);
    *results = (struct results){0};
}

/* ---- Writing ---- */

static bool fail_to_keep(const struct results *results, struct error *error) {
    return fail(error, "cannot keep the results: %s", sqlite3_errmsg(results->database));
}

/* Frees `sql`. */
static bool execute(struct results *results, char *sql, struct error *error) {
    int status = sqlite3_exec(results->database, sql, NULL, NULL, NULL);
    sqlite3_free(sql);
    return status == SQLITE_OK || fail_to_keep(results, error);
}

bool results_create(struct results *results, const char *label, struct error *error) {
    results->label = arena_text(&results->arena, label);
    /* With no name, it is a file that goes when it is closed. */
    return (sqlite3_open("", &results->database) == SQLITE_OK || fail_to_keep(results, error)) &&
           execute(results,
                   sqlite3_mprintf("PRAGMA application_id = %d; PRAGMA user_version = %d; PRAGMA cache_size = 64;"
                                   "CREATE TABLE facts (key TEXT, value TEXT);"
                                   "CREATE TABLE benchmarks (name TEXT, harness TEXT, outcome TEXT, message TEXT, "
                                   "position INTEGER, limits TEXT, profile BLOB)",
                                   STORE_SUITE_ID, RESULTS_VERSION),
                   error);
}

bool results_add(struct results *results, const struct benchmark *benchmark, const void *profile, size_t size,
                 struct error *error) {
    const char *limits = limits_text(benchmark->limits, &results->arena);
    char *sql = sqlite3_mprintf("INSERT INTO benchmarks VALUES (%Q, %Q, %Q, %Q, %lld, %Q, ?)", benchmark->name,
                                benchmark->harness, outcome_names[benchmark->outcome], benchmark->message,
                                (long long)benchmark->position, limits);
    sqlite3_stmt *insert = NULL;
    bool ok = (sqlite3_prepare_v2(results->database, sql, -1, &insert, NULL) == SQLITE_OK &&
               sqlite3_bind_blob64(insert, 1, profile, size, SQLITE_STATIC) == SQLITE_OK &&
               sqlite3_step(insert) == SQLITE_DONE) ||
              fail_to_keep(results, error);
    sqlite3_finalize(insert);
    sqlite3_free(sql);
    struct benchmark added = *benchmark;
    added.row = sqlite3_last_insert_rowid(results->database);
    return ok && remember(results, added, limits, profile, size, error);
}

static bool write_fact(struct results *results, const char *key, const char *value, struct error *error) {
    return value == NULL || execute(results, sqlite3_mprintf("INSERT INTO facts VALUES (%Q, %Q)", key, value), error);
}

static bool write_facts(struct results *results, struct error *error) {
    const char *shard = arena_format(&results->arena, "%llu/%llu", (unsigned long long)results->shard,
                                     (unsigned long long)results->shards);
    bool ok = execute(results, sqlite3_mprintf("DELETE FROM facts"), error) &&
              write_fact(results, "limits", limits_text(results->limits, &results->arena), error) &&
              write_fact(results, "commit", results->commit, error) &&
              write_fact(results, "changes", results->has_changes ? "uncommitted" : NULL, error) &&
              write_fact(results, "shard", results->shards != 0 ? shard : NULL, error);
    for (size_t i = 0; ok && i < arrlenu(results->accepted); i++) {
        ok = write_fact(results, "accept", results->accepted[i], error);
    }
    return ok;
}

bool results_write(struct results *results, FILE *out, struct error *error) {
    struct scratch scratch = {0};
    bool ok = write_facts(results, error) && scratch_open(&scratch, error);
    const char *path = ok ? scratch_path(&scratch, "results") : NULL;
    ok = ok && execute(results, sqlite3_mprintf("VACUUM INTO %Q", path), error);
    FILE *copy = ok ? fopen(path, "re") : NULL;
    char buffer[1 << 16];
    for (size_t size; copy != NULL && (size = fread(buffer, 1, sizeof buffer, copy)) > 0;) {
        fwrite(buffer, 1, size, out);
    }
    ok = ok && ((copy != NULL && !ferror(copy)) || fail(error, "cannot read %s: %m", path));
    if (copy != NULL) {
        fclose(copy);
    }
    scratch_close(&scratch);
    return ok;
}

/* ---- Reading ---- */

bool results_are_in(const char *path) {
    char mark[4] = {0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool found = pread(fd, mark, sizeof mark, results_output.offset) == sizeof mark &&
                 memcmp(mark, results_output.mark, sizeof mark) == 0;
    close(fd);
    return found;
}

static const char *text_at(sqlite3_stmt *select, int column) {
    const char *text = (const char *)sqlite3_column_text(select, column);
    return text != NULL ? text : "";
}

static bool read_version(struct results *results, sqlite3_stmt *select, struct error *error) {
    (void)results;
    int version = sqlite3_column_int(select, 0);
    return version == RESULTS_VERSION ||
           fail(error, "it has format %d, and this tally reads format %d; use a newer tally", version, RESULTS_VERSION);
}

static bool read_fact(struct results *results, sqlite3_stmt *select, struct error *error) {
    const char *key = text_at(select, 0);
    char *value = arena_text(&results->arena, text_at(select, 1));
    if (strcmp(key, "commit") == 0) {
        results->commit = value;
    } else if (strcmp(key, "accept") == 0) {
        arrput(results->accepted, value);
    } else if (strcmp(key, "shard") == 0) {
        results->shard = strtoull(value, &value, 10);
        results->shards = strtoull(value + (*value == '/'), NULL, 10);
    }
    results->has_changes |= strcmp(key, "changes") == 0;
    return strcmp(key, "limits") != 0 || limits_parse(&results->limits, value, error);
}

static bool read_benchmark(struct results *results, sqlite3_stmt *select, struct error *error) {
    struct benchmark benchmark = {text_at(select, 0), text_at(select, 1), .position = sqlite3_column_int64(select, 4),
                                  .row = sqlite3_column_int64(select, 7)};
    while (benchmark.outcome < OUTCOME_COUNT && strcmp(outcome_names[benchmark.outcome], text_at(select, 2)) != 0) {
        benchmark.outcome++;
    }
    benchmark.message = benchmark.outcome != OUTCOME_MEASURED ? text_at(select, 3) : NULL;
    const void *profile = sqlite3_column_blob(select, 6);
    return (benchmark.outcome < OUTCOME_COUNT || fail(error, "%s has an unknown outcome", benchmark.name)) &&
           remember(results, benchmark, text_at(select, 5), profile, sqlite3_column_bytes(select, 6), error);
}

static bool read_rows(struct results *results, const char *sql,
                      bool read_row(struct results *, sqlite3_stmt *, struct error *), struct error *error) {
    sqlite3_stmt *select = NULL;
    int status = sqlite3_prepare_v2(results->database, sql, -1, &select, NULL);
    bool ok = true;
    while (ok && select != NULL && (status = sqlite3_step(select)) == SQLITE_ROW) {
        ok = read_row(results, select, error);
    }
    ok = ok && (status == SQLITE_DONE || fail(error, "%s", sqlite3_errmsg(results->database)));
    sqlite3_finalize(select);
    return ok;
}

bool results_load(struct results *results, const char *path, struct error *error) {
    results->label = arena_text(&results->arena, path);
    if (!results_are_in(path)) {
        return access(path, R_OK) != 0
                   ? fail(error, "cannot read %s: %m", path)
                   : fail(error, "%s does not hold a suite's results; save those with `tally bench -o`", path);
    }
    bool ok = store_open(path, &results->database) == SQLITE_OK || fail(error, "%s", sqlite3_errmsg(results->database));
    if (ok) {
        store_distrust(results->database);
    }
    ok = ok && read_rows(results, "PRAGMA user_version", read_version, error) &&
         read_rows(results, "SELECT key, value FROM facts", read_fact, error) &&
         read_rows(results, "SELECT name, harness, outcome, message, position, limits, profile, rowid FROM benchmarks",
                   read_benchmark, error);
    results_sort(results);
    return ok || fail_within(error, "cannot read %s", path);
}

/* Its one column is the profile. Finalize it even if this fails. */
static bool select_profile(const struct results *results, const struct benchmark *benchmark, sqlite3_stmt **select,
                           struct error *error) {
    return (sqlite3_prepare_v2(results->database, "SELECT profile FROM benchmarks WHERE rowid = ?", -1, select, NULL) ==
                SQLITE_OK &&
            sqlite3_bind_int64(*select, 1, benchmark->row) == SQLITE_OK && sqlite3_step(*select) == SQLITE_ROW) ||
           fail(error, "cannot read %s: %s", results->label, sqlite3_errmsg(results->database));
}

struct profile *results_profile(const struct results *results, const struct benchmark *benchmark,
                                bool with_instructions, struct error *error) {
    sqlite3_stmt *select = NULL;
    const void *bytes = select_profile(results, benchmark, &select, error) ? sqlite3_column_blob(select, 0) : NULL;
    struct profile *profile =
        bytes != NULL ? profile_read(bytes, sqlite3_column_bytes(select, 0), with_instructions, error) : NULL;
    sqlite3_finalize(select);
    return profile;
}

static const struct benchmark *find_measured(const struct results *results, const char *name, struct error *error) {
    const struct benchmark *benchmark = results_find(results, name);
    if (benchmark == NULL) {
        const char **names = NULL;
        for (size_t i = 0; i < arrlenu(results->benchmarks); i++) {
            arrput(names, results->benchmarks[i].name);
        }
        fail_suggesting(error, name, "one of its benchmarks", names, arrlenu(names));
        arrfree(names);
    } else if (benchmark->outcome != OUTCOME_MEASURED) {
        fail(error, "%s was not measured: %s", name, benchmark->message);
    } else {
        return benchmark;
    }
    fail_within(error, "%s", results->label);
    return NULL;
}

struct profile *results_load_profile(const char *path, const char *name, bool with_instructions, struct error *error) {
    struct results results = {0};
    const struct benchmark *benchmark =
        results_load(&results, path, error) ? find_measured(&results, name, error) : NULL;
    struct profile *profile = benchmark != NULL ? results_profile(&results, benchmark, with_instructions, error) : NULL;
    results_free(&results);
    return profile;
}

/* ---- Merging ---- */

static bool merge_facts(struct results *results, const struct results *part, struct error *error) {
    if (results->commit != NULL && part->commit != NULL && strcmp(results->commit, part->commit) != 0) {
        return fail(error, "it is of commit %.12s, and the others of %.12s", part->commit, results->commit);
    }
    results->commit = results->commit != NULL ? results->commit : arena_text(&results->arena, part->commit);
    results->has_changes |= part->has_changes;
    for (size_t i = 0; i < arrlenu(part->accepted); i++) {
        arrput(results->accepted, arena_text(&results->arena, part->accepted[i]));
    }
    return results->limits != NULL || limits_parse(&results->limits, limits_text(part->limits, &results->arena), error);
}

/* A benchmark keeps the limits of its own suite. Every shard reports a program that could not list its benchmarks. */
static bool merge_benchmark(struct results *results, const struct results *part, struct benchmark benchmark,
                            struct error *error) {
    const struct benchmark *known = results_find(results, benchmark.name);
    if (known != NULL && known->outcome != OUTCOME_MEASURED && benchmark.outcome != OUTCOME_MEASURED) {
        return true;
    }
    const char *suite_limits = limits_text(part->limits, &results->arena);
    const char *own_limits = limits_text(benchmark.limits, &results->arena);
    bool has_other_limits = strcmp(suite_limits, limits_text(results->limits, &results->arena)) != 0;
    sqlite3_stmt *select = NULL;
    benchmark.limits = NULL;
    bool ok = limits_parse(&benchmark.limits, has_other_limits ? suite_limits : "", error) &&
              limits_parse(&benchmark.limits, own_limits, error) && select_profile(part, &benchmark, &select, error);
    const void *profile = ok ? sqlite3_column_blob(select, 0) : NULL;
    ok = ok && results_add(results, &benchmark, profile, sqlite3_column_bytes(select, 0), error);
    sqlite3_finalize(select);
    arrfree(benchmark.limits);
    return ok;
}

static bool merge(struct results *results, const struct results *part, struct error *error) {
    bool ok = merge_facts(results, part, error);
    for (size_t i = 0; ok && i < arrlenu(part->benchmarks); i++) {
        ok = merge_benchmark(results, part, part->benchmarks[i], error);
    }
    return ok;
}

struct shard {
    uint64_t number, of;
};

/* What a missing shard held would later pass for new. */
static bool check_shards(const struct shard *shards, struct error *error) {
    for (size_t i = 0; i < arrlenu(shards); i++) {
        struct shard next = {shards[i].number % shards[i].of + 1, shards[i].of};
        bool found = false;
        for (size_t j = 0; j < arrlenu(shards); j++) {
            found |= shards[j].number == next.number && shards[j].of == next.of;
        }
        if (!found) {
            return fail(error, "shard %" PRIu64 "/%" PRIu64 " is missing", next.number, next.of);
        }
    }
    return true;
}

bool results_join(struct results *results, char *const *paths, struct error *error) {
    struct shard *shards = NULL;
    bool ok = true;
    for (; ok && *paths != NULL; paths++) {
        struct results part = {0};
        ok = results_load(&part, *paths, error) &&
             (merge(results, &part, error) || fail_within(error, "cannot merge %s", *paths));
        if (part.shards != 0) {
            arrput(shards, ((struct shard){part.shard, part.shards}));
        }
        results_free(&part);
    }
    ok = ok && check_shards(shards, error);
    arrfree(shards);
    results_sort(results);
    return ok;
}

#include "suite/history/views.h"
#include "suite/suggest.h"

#include <string.h>

/* The Bencher Metric Format: benchmarks by name, and in each its measures by slug. */
static void write_bencher(const struct recorded *const *benchmarks, const char *event, struct json *json) {
    (void)event;
    json_begin_object(json, NULL);
    for (size_t i = 0; i < arrlenu(benchmarks); i++) {
        const struct benchmark *benchmark = &benchmarks[i]->benchmark;
        json_begin_object(json, benchmark->name);
        for (size_t j = 0; j < arrlenu(benchmark->amounts); j++) {
            char *slug = xstrdup(benchmark->amounts[j].event);
            for (char *at = slug; (at = strchr(at, '_')) != NULL;) {
                *at = '-';
            }
            json_begin_object(json, slug);
            json_real(json, "value", benchmark_per_iteration(benchmark, benchmark->amounts[j].event));
            json_end_object(json);
            free(slug);
        }
        json_end_object(json);
    }
    json_end_object(json);
}

/* What github-action-benchmark reads as `tool: customSmallerIsBetter`. */
static void write_github_action(const struct recorded *const *benchmarks, const char *event, struct json *json) {
    json_begin_array(json, NULL);
    for (size_t i = 0; i < arrlenu(benchmarks); i++) {
        const struct benchmark *benchmark = &benchmarks[i]->benchmark;
        const struct amount *amount = benchmark_amount(benchmark, event);
        if (amount != NULL) {
            char *range = xformat("± %g", (double)amount->spread / (double)benchmark->iterations / 2);
            json_begin_object(json, NULL);
            json_text(json, "name", benchmark->name);
            json_text(json, "unit", event);
            json_real(json, "value", benchmark_per_iteration(benchmark, event));
            json_text(json, "range", range);
            json_end_object(json);
            free(range);
        }
    }
    json_end_array(json);
}

static const struct exporter exporters[] = {{"bencher", write_bencher},
                                            {"github-action-benchmark", write_github_action}};

const struct exporter *exporter_find(const char *name, struct error *error) {
    const char *names[COUNT_OF(exporters)];
    for (size_t i = 0; i < COUNT_OF(exporters); i++) {
        if (strcmp(names[i] = exporters[i].name, name) == 0) {
            return &exporters[i];
        }
    }
    fail_suggesting(error, name, "a tool that tally exports to", names, COUNT_OF(names));
    return NULL;
}

bool exporter_write(const struct exporter *exporter, const struct record *records, size_t count, const char *event,
                    FILE *out, struct error *error) {
    struct {
        const char *key;
        const struct recorded *value;
    } *latest = NULL;
    for (const struct record *record = records; record < records + count; record++) {
        for (size_t i = 0; i < arrlenu(record->benchmarks); i++) {
            shput(latest, record->benchmarks[i].benchmark.name, &record->benchmarks[i]);
        }
    }
    const struct recorded **benchmarks = NULL;
    for (size_t i = 0; i < shlenu(latest); i++) {
        if (benchmark_amount(&latest[i].value->benchmark, event) != NULL) {
            arrput(benchmarks, latest[i].value);
        }
    }
    bool ok = benchmarks != NULL || fail(error, "there are no figures of '%s'", event);
    if (ok) {
        exporter->write(benchmarks, event, &(struct json){.out = out});
    }
    arrfree(benchmarks);
    shfree(latest);
    return ok && ((fflush(out) == 0 && !ferror(out)) || fail(error, "cannot write the JSON: %m"));
}

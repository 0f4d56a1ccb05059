#include "suite/history/trend.h"

#include "base/text.h"
#include "suite/suggest.h"

#include <math.h>
#include <string.h>

#define USUAL_LIMIT "1%"

const struct point *trend_before(const struct trend *trend, const struct point *point) {
    while (point-- > trend->points) {
        if (!isnan(point->amount)) {
            return point;
        }
    }
    return NULL;
}

/* A setting that only one has, such as a library that only one uses, is part of the change itself. */
static const char *other_settings(const struct recorded *old, const struct recorded *new, struct arena *arena) {
    char *list = NULL;
    for (size_t i = 0; i < arrlenu(new->settings); i++) {
        for (size_t j = 0; j < arrlenu(old->settings); j++) {
            if (strcmp(old->settings[j].key, new->settings[i].key) == 0 &&
                strcmp(old->settings[j].value, new->settings[i].value) != 0) {
                text_append_item(&list, new->settings[i].key);
            }
        }
    }
    const char *kept = arena_text(arena, list);
    free(list);
    return kept;
}

/* The latest record's, and of those the benchmark's own. */
static struct threshold limit_of(const struct trends *trends, const struct point *last) {
    struct threshold limit;
    threshold_parse(&limit, USUAL_LIMIT, &(struct error){0});
    limit = trends->creep_limit != NULL ? *trends->creep_limit : limit;
    const struct threshold *lists[] = {last->record->limits, last->recorded->benchmark.limits};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t i = 0; i < arrlenu(lists[list]); i++) {
            limit = threshold_covers(&lists[list][i], trends->event, false) ? lists[list][i] : limit;
        }
    }
    return limit;
}

static double spread_at(const struct trends *trends, const struct point *point) {
    const struct benchmark *benchmark = &point->recorded->benchmark;
    return (double)benchmark_amount(benchmark, trends->event)->spread / (double)benchmark->iterations;
}

static bool exceeds(const struct threshold *limit, double base, double rise, double noise) {
    double most = limit->divisor != 0 ? base * (double)limit->amount / (double)limit->divisor : (double)limit->amount;
    return rise > most && rise > noise;
}

/* A rise over the limit was seen and accepted, and one across settings says nothing. Neither is creep. */
static void analyse(struct trends *trends, struct trend *trend) {
    trend->last = trend_before(trend, arrend(trend->points));
    trend->limit = limit_of(trends, trend->last);
    for (struct point *point = trend->points; point <= trend->last; point++) {
        const struct point *before = trend_before(trend, point);
        if (isnan(point->amount)) {
            continue;
        }
        point->other_settings =
            before != NULL ? other_settings(before->recorded, point->recorded, &trends->arena) : NULL;
        if (before == NULL || point->other_settings != NULL) {
            trend->first = point;
        } else {
            point->change = point->amount - before->amount;
            point->is_step = exceeds(&trend->limit, before->amount, fabs(point->change),
                                     spread_at(trends, before) + spread_at(trends, point));
            trend->creep += point->is_step && point->change > 0 ? 0 : point->change;
        }
        if (trend->creep <= 0) {
            trend->creep = 0;
            trend->creep_start = point;
        }
        if (point->is_step &&
            (trend->largest_step == NULL || fabs(point->change) > fabs(trend->largest_step->change))) {
            trend->largest_step = point;
        }
    }
    trend->creeps =
        exceeds(trends->creep_limit != NULL ? trends->creep_limit : &trend->limit, trend->last->amount - trend->creep,
                trend->creep, spread_at(trends, trend->last) + spread_at(trends, trend->creep_start));
}

/* Of several records of one commit, the last that has a benchmark counts. */
static void gather(struct trends *trends, const char ***names) {
    struct {
        const char *key;
        ptrdiff_t value;
    } *rows = NULL, *places = NULL;
    const struct record *records = trends->history->records;
    for (const struct record *record = records; record < arrend(records); record++) {
        if (shgeti(places, record->commit) < 0) {
            shput(places, record->commit, arrlen(trends->commits));
            arrput(trends->commits, record);
        }
        for (size_t i = 0; i < arrlenu(record->benchmarks); i++) {
            const struct benchmark *benchmark = &record->benchmarks[i].benchmark;
            if (shgeti(rows, benchmark->name) < 0) {
                bool is_wanted = trends->patterns == NULL || benchmark_name_matches(trends->patterns, benchmark->name);
                shput(rows, benchmark->name, is_wanted ? arrlen(trends->list) : -1);
                is_wanted ? (void)arrput(trends->list, (struct trend){benchmark->name})
                          : (void)arrput(*names, benchmark->name);
            }
            ptrdiff_t row = shget(rows, benchmark->name);
            struct point point = {record, &record->benchmarks[i], shget(places, record->commit),
                                  benchmark_per_iteration(benchmark, trends->event), NAN};
            if (row >= 0 && trends->list[row].points != NULL &&
                arrlast(trends->list[row].points).place >= point.place) {
                point.place = arrpop(trends->list[row].points).place;
            }
            if (row >= 0) {
                arrput(trends->list[row].points, point);
            }
        }
    }
    shfree(rows);
    shfree(places);
}

bool trends_find(struct trends *trends, struct error *error) {
    const char **others = NULL;
    gather(trends, &others);
    bool ok = trends->list != NULL || trends->patterns == NULL ||
              fail_suggesting(error, trends->patterns[0], "a benchmark of the history", others, arrlenu(others));
    arrfree(others);
    for (size_t i = arrlenu(trends->list); i-- > 0;) {
        struct trend *trend = &trends->list[i];
        if (trend_before(trend, arrend(trend->points)) != NULL) {
            analyse(trends, trend);
            trends->source = benchmark_amount(&trend->last->recorded->benchmark, trends->event)->source;
        } else {
            arrfree(trend->points);
            arrdel(trends->list, i);
        }
    }
    return ok && (arrlen(trends->list) > 0 || fail(error, "the history has no figures of '%s'", trends->event));
}

void trends_free(struct trends *trends) {
    for (size_t i = 0; i < arrlenu(trends->list); i++) {
        arrfree(trends->list[i].points);
    }
    arrfree(trends->list);
    arrfree(trends->commits);
    arena_free(&trends->arena);
}

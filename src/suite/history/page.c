/* A chart for each benchmark, in SVG. It needs no script: a point's title is its tooltip. */
#include "base/text.h"
#include "report/page/html.h"
#include "suite/history/views.h"

#include <math.h>

extern const char asset_history_css[];

enum { WIDTH = 460, HEIGHT = 150, LEFT = 84, MARGIN = 10, BOTTOM = 22 };

struct chart {
    const struct trends *trends;
    double low, high;
    struct arena *arena;
    FILE *out;
};

static double x_of(const struct chart *chart, double place) {
    size_t commits = arrlenu(chart->trends->commits);
    return LEFT + (WIDTH - LEFT - MARGIN) * (commits > 1 ? place / (double)(commits - 1) : 1);
}

static double y_of(const struct chart *chart, double amount) {
    return MARGIN + (HEIGHT - MARGIN - BOTTOM) * (chart->high - amount) / (chart->high - chart->low);
}

static const char *amount_text(double amount, struct arena *arena) {
    return amount >= 1000 && amount < 1e19
               ? arena_text(arena, text_count((uint64_t)round(amount), (char[COUNT_TEXT_SIZE]){0}))
               : arena_format(arena, "%.2f", amount);
}

static void draw_axes(const struct chart *chart) {
    for (int i = 0; i <= 2; i++) {
        double amount = chart->low + (chart->high - chart->low) * i / 2, y = y_of(chart, amount);
        fprintf(chart->out, "<path class=\"grid\" d=\"M%d %.1fH%d\"/><text class=\"end\" x=\"%d\" y=\"%.1f\">%s</text>",
                LEFT, y, WIDTH - MARGIN, LEFT - 8, y + 4, amount_text(amount, chart->arena));
    }
    const struct record **commits = chart->trends->commits;
    fprintf(chart->out, "<text x=\"%d\" y=\"%d\">%s</text><text class=\"end\" x=\"%d\" y=\"%d\">%s</text>", LEFT,
            HEIGHT - 4, record_date(commits[0], (char[DATE_SIZE]){0}), WIDTH - MARGIN, HEIGHT - 4,
            record_date(arrlast(commits), (char[DATE_SIZE]){0}));
}

static void draw_point(const struct chart *chart, const struct point *point) {
    double x = x_of(chart, (double)point->place);
    if (point->other_settings != NULL) {
        fprintf(chart->out, "<path class=\"break\" d=\"M%.1f 0V%d\"/>", x_of(chart, (double)point->place - 0.5),
                HEIGHT - BOTTOM);
    }
    fprintf(chart->out, "<circle%s cx=\"%.1f\" cy=\"%.1f\" r=\"3\"><title>",
            !point->is_step     ? ""
            : point->change > 0 ? " class=\"rise\""
                                : " class=\"fall\"",
            x, y_of(chart, point->amount));
    fputs(amount_text(point->amount, chart->arena), chart->out);
    if (point->other_settings != NULL) {
        html_text(chart->out, arena_format(chart->arena, " (other %s)", point->other_settings));
    } else if (point->change != 0 && isfinite(point->change / (point->amount - point->change))) {
        fprintf(chart->out, " (%+.2f%%)", 100 * point->change / (point->amount - point->change));
    }
    fputc('\n', chart->out);
    html_text(chart->out,
              arena_format(chart->arena, "%.*s %s", SHORT_COMMIT, point->record->commit, point->record->subject));
    fputs("</title></circle>", chart->out);
}

/* Of a run of equal points only the ends are drawn, which keeps a long history small. */
static bool is_worth_drawing(const struct trend *trend, const struct point *point) {
    return !isnan(point->amount) && (point == trend->last || point->change != 0 || point[1].change != 0);
}

static void draw(const struct trends *trends, const struct trend *trend, struct arena *arena, FILE *out) {
    struct chart chart = {trends, INFINITY, 0, arena, out};
    for (const struct point *point = trend->points; point <= trend->last; point++) {
        chart.low = fmin(chart.low, point->amount);
        chart.high = fmax(chart.high, point->amount);
    }
    chart.high = fmax(chart.high, chart.low + fmax(chart.low / 100, 1));
    fprintf(out, "<svg viewBox=\"0 0 %d %d\" role=\"img\">", WIDTH, HEIGHT);
    draw_axes(&chart);
    fputs("<path class=\"line\" d=\"", out);
    for (const struct point *point = trend->points; point <= trend->last; point++) {
        if (is_worth_drawing(trend, point)) {
            fprintf(out, "%c%.1f %.1f", isnan(point->change) ? 'M' : 'L', x_of(&chart, (double)point->place),
                    y_of(&chart, point->amount));
        }
    }
    fputs("\"/>", out);
    for (const struct point *point = trend->points; point <= trend->last; point++) {
        if (is_worth_drawing(trend, point)) {
            draw_point(&chart, point);
        }
    }
    fputs("</svg>", out);
}

static void write_card(const struct trends *trends, const struct trend *trend, FILE *out) {
    struct arena arena = {0};
    fprintf(out, "<section%s>", trend->creeps ? " class=\"creeps\"" : "");
    html_element(out, "h2", NULL, trend->name);
    const char *remarks = trend_remarks(trend, &arena);
    html_element(out, "p", trend->creeps ? "rise" : "note",
                 arena_format(&arena, "%s%s%s", amount_text(trend->last->amount, &arena), *remarks != '\0' ? "; " : "",
                              remarks));
    draw(trends, trend, &arena, out);
    fputs("</section>\n", out);
    arena_free(&arena);
}

void trends_write_page(const struct trends *trends, FILE *out) {
    char *title = xformat("%s per iteration, over %zu commits", trends->event, arrlenu(trends->commits));
    html_begin(out, title, asset_history_css, false);
    html_element(out, "h1", NULL, title);
    fprintf(
        out,
        "<p class=\"note\">Figures are %s. A coloured point is a step over the limit. At a dashed line the compiler, "
        "a library or tally changed, so the two sides are not compared. Each scale starts at its lowest figure.</p>\n",
        profile_source_names[trends->source]);
    for (size_t i = 0; i < arrlenu(trends->history->warnings); i++) {
        html_element(out, "p", "warning", trends->history->warnings[i]);
    }
    fputs("<main>\n", out);
    for (int creeps = 1; creeps >= 0; creeps--) {
        for (size_t i = 0; i < arrlenu(trends->list); i++) {
            if (trends->list[i].creeps == creeps) {
                write_card(trends, &trends->list[i], out);
            }
        }
    }
    fputs("</main>\n", out);
    free(title);
}

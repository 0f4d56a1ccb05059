/* Scripts read these lines, so their words and columns are Valgrind's. */
#include "base/text.h"
#include "valgrind/formats.h"

#include <string.h>

/* A figure in two parts, such as reads and writes. */
struct split {
    uint64_t first, second;
};

struct layout {
    FILE *out;
    int widths[3];        /* of the sum and its parts */
    const char *names[2]; /* of the parts */
};

static int width_of(uint64_t count) {
    return (int)strlen(text_count(count, (char[COUNT_TEXT_SIZE]){0}));
}

static double percent(uint64_t part, uint64_t whole) {
    return whole != 0 ? 100.0 * (double)part / (double)whole : 0;
}

static void put_count(const struct layout *layout, const char *label, uint64_t count) {
    fprintf(layout->out, "%-15s%*s\n", label, layout->widths[0], text_count(count, (char[COUNT_TEXT_SIZE]){0}));
}

static void put_rate(const struct layout *layout, const char *label, uint64_t part, uint64_t whole) {
    fprintf(layout->out, "%-15s%*.2f%%\n", label, layout->widths[0], percent(part, whole));
}

static void put_split(const struct layout *layout, const char *label, struct split split) {
    char texts[3][COUNT_TEXT_SIZE];
    fprintf(layout->out, "%-15s%*s  (%*s %s + %*s %s)\n", label, layout->widths[0],
            text_count(split.first + split.second, texts[0]), layout->widths[1], text_count(split.first, texts[1]),
            layout->names[0], layout->widths[2], text_count(split.second, texts[2]), layout->names[1]);
}

static void put_split_rate(const struct layout *layout, const char *label, struct split part, struct split whole) {
    fprintf(layout->out, "%-15s%*.1f%% (%*.1f%%%*s + %*.1f%%%*s)\n", label, layout->widths[0],
            percent(part.first + part.second, whole.first + whole.second), layout->widths[1],
            percent(part.first, whole.first), (int)strlen(layout->names[0]), "", layout->widths[2],
            percent(part.second, whole.second), (int)strlen(layout->names[1]), "");
}

static void put_caches_summary(const struct layout *layout, const uint64_t *totals) {
    struct split data = {totals[CG_DR], totals[CG_DW]};
    struct split first = {totals[CG_D1MR], totals[CG_D1MW]}, last = {totals[CG_DLMR], totals[CG_DLMW]};
    struct split all_last = {totals[CG_ILMR] + last.first, last.second};
    put_count(layout, "I1  misses:", totals[CG_I1MR]);
    put_count(layout, "LLi misses:", totals[CG_ILMR]);
    put_rate(layout, "I1  miss rate:", totals[CG_I1MR], totals[CG_IR]);
    put_rate(layout, "LLi miss rate:", totals[CG_ILMR], totals[CG_IR]);
    fputc('\n', layout->out);
    put_split(layout, "D   refs:", data);
    put_split(layout, "D1  misses:", first);
    put_split(layout, "LLd misses:", last);
    put_split_rate(layout, "D1  miss rate:", first, data);
    put_split_rate(layout, "LLd miss rate:", last, data);
    fputc('\n', layout->out);
    put_split(layout, "LL refs:", (struct split){totals[CG_I1MR] + first.first, first.second});
    put_split(layout, "LL misses:", all_last);
    put_split_rate(layout, "LL miss rate:", all_last, (struct split){totals[CG_IR] + data.first, data.second});
}

static void put_branches_summary(const struct layout *layout, const uint64_t *totals) {
    struct split branches = {totals[CG_BC], totals[CG_BI]}, wrong = {totals[CG_BCM], totals[CG_BIM]};
    fputc('\n', layout->out);
    put_split(layout, "Branches:", branches);
    put_split(layout, "Mispredicts:", wrong);
    put_split_rate(layout, "Mispred rate:", wrong, branches);
}

void format_summary(FILE *out, const struct valgrind_options *options, const uint64_t totals[CG_EVENT_COUNT]) {
    bool is_callgrind = options->settings.mode == CG_CALLGRIND;
    fputc('\n', out);
    if (is_callgrind) {
        struct columns columns = columns_of(options);
        fputs("Events    :", out);
        put_column_names(out, &columns);
        fputs("Collected :", out);
        put_columns(out, &columns, totals, true);
        fputc('\n', out);
    }
    uint64_t first_part = totals[CG_DR] > totals[CG_BC] ? totals[CG_DR] : totals[CG_BC];
    uint64_t second_part = totals[CG_DW] > totals[CG_BI] ? totals[CG_DW] : totals[CG_BI];
    struct layout layout = {out,
                            {width_of(totals[CG_IR]), width_of(first_part), width_of(second_part)},
                            {is_callgrind ? "rd" : "rd  ", "wr"}};
    put_count(&layout, "I   refs:", totals[CG_IR]);
    if (options->settings.events >> CG_DR & 1) {
        put_caches_summary(&layout, totals);
    }
    if (options->settings.events >> CG_BC & 1) {
        layout.names[0] = "cond";
        layout.names[1] = "ind";
        put_branches_summary(&layout, totals);
    }
}

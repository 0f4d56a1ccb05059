#include "lib/probe_print.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *scaled(char text[TALLY_FIGURE_SIZE], double value, const char *const units[4]) {
    if (isnan(value)) {
        return "-";
    }
    int unit = 0;
    for (; unit < 3 && value >= 999.5; unit++) {
        value /= 1000;
    }
    snprintf(text, TALLY_FIGURE_SIZE, "%.*f %s", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, units[unit]);
    return text;
}

const char *tally_format_ns(char text[TALLY_FIGURE_SIZE], double ns) {
    return scaled(text, ns, (const char *const[]){"ns", "us", "ms", "s"});
}

const char *tally_format_rate(char text[TALLY_FIGURE_SIZE], double bytes_per_second) {
    return scaled(text, bytes_per_second, (const char *const[]){"B/s", "kB/s", "MB/s", "GB/s"});
}

static void print_row(const tally_probe_stats *row, FILE *stream) {
    char text[TALLY_FIGURE_SIZE];
    const double times[] = {row->total_ns, row->minimum_ns, row->mean_ns, row->p50_ns, row->p99_ns, row->maximum_ns};
    fprintf(stream, "%12" PRIu64, row->count);
    for (size_t i = 0; i < sizeof times / sizeof *times; i++) {
        fprintf(stream, " %8s", tally_format_ns(text, times[i]));
    }
    fprintf(stream, " %10s %8" PRIu64 "  ", tally_format_rate(text, row->bytes_per_second), row->migrated);
    for (const char *letter = row->name; *letter != '\0'; letter++) {
        fputc((unsigned char)*letter < ' ' ? '?' : *letter, stream);
    }
    if (row->dropped != 0) {
        fprintf(stream, " (%" PRIu64 " spans dropped: raise TALLY_PROBE_MIB)", row->dropped);
    }
    fputc('\n', stream);
}

void tally_probes_print(FILE *stream) {
    size_t count = tally_probes_read(NULL, 0);
    tally_probe_stats *rows = calloc(count + 1, sizeof *rows);
    if (rows == NULL) {
        fputs("tally: no memory to print the probes\n", stream);
        return;
    }
    tally_probes_read(rows, count);
    fprintf(stream, "%12s %8s %8s %8s %8s %8s %8s %10s %8s  %s\n", "count", "total", "min", "mean", "p50", "p99", "max",
            "throughput", "migrated", "probe");
    for (size_t i = 0; i < count; i++) {
        print_row(&rows[i], stream);
    }
    free(rows);
}

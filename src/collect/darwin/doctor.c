#include "collect/doctor.h"

static bool test_kperf(struct error *finding) {
    fail(finding, "counts branches and cache misses");
    return doctor_test_event("branches", finding);
}

static bool test_linux_only(struct error *finding) {
    return fail(finding, "this part of tally runs on Linux only; use a Linux machine or container");
}

const struct doctor_check doctor_checks[] = {
    {"engine", "count, compare, opcodes", test_linux_only}, {"PMU", "cycles and instructions", doctor_test_pmu},
    {"kperf", "other events in libtally", test_kperf},      {"sampling", "sample", test_linux_only},
    {"tick counter", "fast probes", doctor_test_ticks},     {0},
};

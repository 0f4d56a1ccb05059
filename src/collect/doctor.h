/* What can be measured on this machine. Each check tries the thing itself. */
#pragma once

#include "base/error.h"

/* Returns whether it works. Either way `finding` gets one line: what works, or "CAUSE; FIX". */
typedef bool doctor_test(struct error *finding);

struct doctor_check {
    const char *name;
    const char *needed_for;
    doctor_test *test;
};

/* This system's checks, then {0}. */
extern const struct doctor_check doctor_checks[];

/* Those that every system has. */
doctor_test doctor_test_pmu, doctor_test_ticks;
/* Whether libtally counts the event. If so, leaves `finding` alone. */
bool doctor_test_event(const char *name, struct error *finding);

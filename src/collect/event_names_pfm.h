/* What tally uses of libpfm4, which it opens at run time. */
#pragma once

#include <perfmon/pfmlib_perf_event.h>

#define PFM_LIBRARY "libpfm.so.4"
#define PFM_FUNCTIONS(X)         \
    X(pfm_initialize)            \
    X(pfm_terminate)             \
    X(pfm_get_os_event_encoding) \
    X(pfm_get_pmu_info)          \
    X(pfm_get_event_info)        \
    X(pfm_get_event_attr_info)   \
    X(pfm_get_event_next)

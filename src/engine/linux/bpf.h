/* Classic BPF, as far as seccomp allows it. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>

/* Returns the filter's verdict on a call. The kernel has accepted the filter, so it ends, and stays within bounds. */
uint32_t bpf_run(const struct sock_filter *code, const struct seccomp_data *call);

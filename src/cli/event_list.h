/* `tally stat --list`: the events, and which of them work here. */
#pragma once

#include "cli/outputs.h"

bool event_list_write(struct outputs *outputs, const struct invocation *invocation, struct error *error);

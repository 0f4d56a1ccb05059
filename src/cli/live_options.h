/* Arguments of the commands that look at a running process. */
#pragma once

#include "cli/command.h"

option_parser option_pid;     /* pid_t */
option_parser option_seconds; /* double, above 0 */

/* The options that describe an interpreter. Their target is a `struct runtime`. */
#pragma once

#include "cli/command.h"
#include "vm/runtime.h"

extern const struct option_row runtime_options[];

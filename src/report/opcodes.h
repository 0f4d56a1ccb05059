/* The summaries of `tally opcodes` and `tally ir`. */
#pragma once

#include "report/report.h"

report_builder report_opcodes;
report_builder report_ir;

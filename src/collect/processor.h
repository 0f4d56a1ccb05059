/* What this machine's processor is called, for FACT_CPU. */
#pragma once

const char *processor_name(void);

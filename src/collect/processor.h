/* What this machine's processor is called, for FACT_CPU. */
#pragma once

const char *processor_name(void);

/* The level of the x86-64 psABI that it reaches, up to 3. */
unsigned processor_level(void);

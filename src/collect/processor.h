/* What this machine's processor is called, for FACT_CPU. */
#pragma once

const char *processor_name(void);

/* What this build of tally is for, for FACT_ARCHITECTURE. */
#ifdef __x86_64__
#define PROCESSOR_ARCHITECTURE "x86_64"
#else
#define PROCESSOR_ARCHITECTURE "aarch64"
#endif

/* The level of the x86-64 psABI that it reaches, up to 3. */
unsigned processor_level(void);

/* What this machine's processor is called, for FACT_CPU. */
#pragma once

const char *processor_name(void);

/* What this build of tally is for, for FACT_ARCHITECTURE; and the two processors that a repeatable run can show, with
 * the level of the newer. The older has the level below. */
#ifdef __x86_64__
#define PROCESSOR_ARCHITECTURE "x86_64"
#define PROCESSOR_NEWER "x86-64-v3"
#define PROCESSOR_OLDER "x86-64-v2"
enum { PROCESSOR_NEWER_LEVEL = 3 };
#else
#define PROCESSOR_ARCHITECTURE "aarch64"
#define PROCESSOR_NEWER "armv8.2"
#define PROCESSOR_OLDER "armv8.0"
enum { PROCESSOR_NEWER_LEVEL = 2 };
#endif

/* The level that it reaches, up to the newer. */
unsigned processor_level(void);

/* The engine is a static program, so that it can start where there are no libraries, as after a chroot. Distributions
 * have Zydis only as a shared library, so the build copies that file into the engine, and this links it. */
#pragma once

/* Comes before any call of Zydis. The caller holds the engine's lock. */
void zydis_link(void);

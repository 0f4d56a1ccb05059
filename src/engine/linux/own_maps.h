#pragma once

/* The program has opened /proc/self/maps to read it. Makes `fd` a file that lists only the program's own mappings.
 * The caller does not hold the engine's lock. */
void own_maps_replace(int fd);

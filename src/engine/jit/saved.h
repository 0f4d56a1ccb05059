/* Saved translations: the state of this folder and of the ledger's code, as one process leaves it and the next process
 * of the same program takes it up. Everything returns to the addresses that it had, so nothing is relocated. The
 * program's own addresses never depend on whether there was anything to load. */
#pragma once

#include "engine/jit/images.h"

/* Fills the code cache, with saved translations if there are any that fit the `count` stretches of code that the
 * program starts with. The caller then claims those. `program` tells the executable from others. */
void saved_load(const char *program, const struct new_code *code, unsigned count);

/* As the process ends: saves its translations, if they have grown by enough to be worth it. */
void saved_offer(void);

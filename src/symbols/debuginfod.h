/* Debug files from the servers that DEBUGINFOD_URLS names, through elfutils' client and its cache. */
#pragma once

#include "base/error.h"

/* Sets `path`, which the caller frees, to the debug file of a build; or to NULL if no server is named or has it. False
 * if the servers could not be asked. After that they are not asked again, since each try can take 90 seconds. */
bool debuginfod_fetch(const char *build_id, char **path, struct error *error);

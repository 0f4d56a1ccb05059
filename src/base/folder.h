/* Making and removing whole folders. */
#pragma once

#include <stdbool.h>

/* Makes the folders that lead to `path`. On false, errno says why. */
bool folder_make_parents(const char *path);
/* With all that it holds. It follows no link, and stays on one file system. */
void folder_remove(const char *path);

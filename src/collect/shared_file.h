/* Files in memory, which a measured program maps and counts in. */
#pragma once

#include <stdbool.h>

/* How long descendants that outlive the program, and so still map a file, are waited for. */
enum { SHARED_FILE_GRACE_NS = 500000000 };

/* Empty, and closed on exec. Returns -1 and sets errno on failure. */
int shared_file_create(const char *name);
/* Whether no process can change the file any more. Once true, it stays so. */
bool shared_file_try_seal(int fd);
bool shared_file_is_sealed(int fd);

#include "base/md5.h"

#include <md5.h>
#include <stddef.h>
#include <sys/stat.h>

bool md5_of_file(const char *path, char text[MD5_TEXT_SIZE]) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && MD5File(path, text) != NULL;
}

/* No command of the macOS build makes or loads a profile that names source files, so it does without libmd. */
#include "base/md5.h"

bool md5_of_file(const char *path, char text[MD5_TEXT_SIZE]) {
    (void)path;
    text[0] = '\0';
    return false;
}

/* Tells versions of a source file apart. The hash is MD5 because that is the one that compilers put in DWARF. */
#pragma once

#include <stdbool.h>

enum { MD5_TEXT_SIZE = 33 };

/* In lower-case hexadecimal. False if the file cannot be read, or is no regular file: a pipe might never end. */
bool md5_of_file(const char *path, char text[MD5_TEXT_SIZE]);

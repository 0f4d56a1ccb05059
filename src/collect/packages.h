/* The packages of Debian and Ubuntu. */
#pragma once

/* The package that has the debug file of an installed file; or NULL if dpkg does not know the file. Free it. */
char *package_with_symbols_of(const char *path);

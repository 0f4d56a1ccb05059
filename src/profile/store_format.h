/* What the writer and the reader of saved profiles agree on. */
#pragma once

#include "profile/profile.h"

#include <sqlite3.h>

/* The version changes only if a reader of the old one would misread a new file. Whatever is added goes into a table
 * of its own, which older readers pass over and which store_load.c marks as optional. */
enum { STORE_APPLICATION_ID = 0x54414c59 /* "TALY" */, STORE_VERSION = 1 };

/* Of a file that holds a profile for each benchmark of a suite. */
enum { STORE_SUITE_ID = 0x54414c53 /* "TALS" */ };

/* The profiles of profile/script.h have the same tables, with these before their names. */
#define STORE_SCRIPT_PREFIX "script_"
#define STORE_MIXED_PREFIX "mixed_"

/* For reading only. Close the database even if this fails. */
static inline int store_open(const char *path, sqlite3 **database) {
    char *name = xformat("%s%s", *path == '/' ? "" : "./", path); /* never ":memory:" or a "file:" URI */
    int status = sqlite3_open_v2(name, database, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL);
    free(name);
    return status;
}

/* A view in place of a table could run for ever. */
static inline void store_distrust(sqlite3 *database) {
    sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
}

static const char *const store_image_kinds[IMAGE_KIND_COUNT] = {"file", "executable", "jit", "kernel"};
static const char *const store_remark_kinds[REMARK_KIND_COUNT] = {"warning", "note", "varies"};

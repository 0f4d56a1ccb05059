/* What the writer and the reader of saved profiles agree on. */
#pragma once

#include "profile/profile.h"

#include <sqlite3.h>

/* The version changes only if a reader of the old one would misread a new file. Whatever is added goes into a table
 * of its own, which older readers pass over and which store_load.c marks as optional. */
enum { STORE_APPLICATION_ID = 0x54414c59 /* "TALY" */, STORE_VERSION = 1 };

static const char *const store_image_kinds[IMAGE_KIND_COUNT] = {"file", "executable", "jit", "kernel"};
static const char *const store_remark_kinds[REMARK_KIND_COUNT] = {"warning", "note", "varies"};

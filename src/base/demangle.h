#pragma once

/* Demangles a C++ or Rust name, and drops an `@VERSION`. The caller frees it. */
char *symbol_demangle(const char *symbol);

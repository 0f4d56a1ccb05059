# Loading SQLite as a shared library would add a quarter to a short run, so its archive is linked where there is one.
find_library(SQLITE_LIBRARY NAMES libsqlite3.a sqlite3 REQUIRED)

tally_layer(profile tally_base ${SQLITE_LIBRARY} m)

find_library(MD_LIBRARY NAMES libmd.a md REQUIRED)

tally_layer(base ${MD_LIBRARY})
# The hash functions of stb_ds shift bytes into the sign bit.
set_source_files_properties(memory.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=shift)

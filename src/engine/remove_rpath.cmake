# Usage: cmake -DPROGRAM=FILE -P remove_rpath.cmake
# glibc crashes as it starts a static PIE that has a search path, and some compilers, such as conda's, always add one.
file(RPATH_REMOVE FILE "${PROGRAM}")

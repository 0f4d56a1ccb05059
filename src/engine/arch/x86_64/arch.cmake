set(arch_options -fcf-protection=none)

# See zydis.h.
find_library(ZYDIS_SHARED_LIBRARY libZydis.so REQUIRED)
set_source_files_properties(${arch}/zydis.c PROPERTIES
  COMPILE_DEFINITIONS ZYDIS_LIBRARY="${ZYDIS_SHARED_LIBRARY}" OBJECT_DEPENDS ${ZYDIS_SHARED_LIBRARY})

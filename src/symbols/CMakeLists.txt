# Loading elfutils and its decompressors would take a tenth of a short run, so archives are linked where they exist.
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBDW REQUIRED libdw)
list(REMOVE_ITEM LIBDW_STATIC_LIBRARIES pthread dl)
foreach(name ${LIBDW_STATIC_LIBRARIES} z deflate lzma zstd)
  find_library(LIBRARY_${name} NAMES lib${name}.a ${name} REQUIRED)
  list(APPEND libraries ${LIBRARY_${name}})
endforeach()

# Debian 13's libdw.a lacks some of its own functions.
set(CMAKE_REQUIRED_LIBRARIES ${libraries})
check_c_source_compiles("#include <elfutils/libdw.h>\nint main(void) { return dwarf_end(dwarf_begin(0, 0)); }" LIBDW_LINKS)
if(NOT LIBDW_LINKS)
  message(STATUS "libdw.a does not link, so the shared elfutils is used, and `make dist` cannot work")
  list(REMOVE_ITEM libraries ${LIBRARY_dw} ${LIBRARY_elf})
  list(PREPEND libraries ${LIBDW_LINK_LIBRARIES})
endif()

tally_layer(symbols tally_base ${libraries})

# Loading elfutils and its decompressors would take a tenth of a short run, so archives are linked where they exist.
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBDW REQUIRED libdw)
list(REMOVE_ITEM LIBDW_STATIC_LIBRARIES pthread dl)
foreach(name ${LIBDW_STATIC_LIBRARIES} z lzma zstd iberty)
  find_library(LIBRARY_${name} NAMES lib${name}.a ${name} REQUIRED)
  list(APPEND libraries ${LIBRARY_${name}})
endforeach()

tally_layer(symbols tally_base ${libraries})

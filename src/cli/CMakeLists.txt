tally_layer(cli tally_page)
foreach(layer collect handlers suite valgrind)
  if(TARGET tally_${layer})
    target_link_libraries(tally_cli PUBLIC tally_${layer})
  endif()
endforeach()
target_compile_definitions(tally_cli PRIVATE TALLY_VERSION="${PROJECT_VERSION}")

add_executable(tally main/main.c)
# tally_base comes early, or libiberty would supply its own xcalloc.
target_link_libraries(tally tally_cli tally_base)
# Under the name `valgrind` it is `tally valgrind`.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/valgrind)
file(CREATE_LINK ../tally ${PROJECT_BINARY_DIR}/valgrind/valgrind SYMBOLIC)

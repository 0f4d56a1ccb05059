tally_layer(cli tally_page)
foreach(layer collect handlers suite)
  if(TARGET tally_${layer})
    target_link_libraries(tally_cli PUBLIC tally_${layer})
  endif()
endforeach()
target_compile_definitions(tally_cli PRIVATE TALLY_VERSION="${PROJECT_VERSION}")

add_executable(tally main/main.c)
# tally_base comes early, or libiberty would supply its own xcalloc.
target_link_libraries(tally tally_cli tally_base)

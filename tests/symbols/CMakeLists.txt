add_executable(lookup lookup.c)
set_target_properties(lookup PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lookup tally_symbols)

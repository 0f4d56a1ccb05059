tally_layer(report tally_profile tally_lib tally_vm Zydis m)
add_subdirectory(page)
add_subdirectory(handlers)

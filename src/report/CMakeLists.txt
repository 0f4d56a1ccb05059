tally_layer(report tally_profile tally_lib Zydis m)
if(TARGET tally_vm)
  add_subdirectory(handlers)
endif()

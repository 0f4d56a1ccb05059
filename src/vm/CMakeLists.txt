tally_layer(vm tally_symbols Zydis ${CMAKE_DL_LIBS})

# Only Capstone's header is needed here: the library is opened when a listing first calls for it.
find_path(CAPSTONE_INCLUDE_DIR capstone/capstone.h)
if(CAPSTONE_INCLUDE_DIR)
  file(GLOB capstone_sources CONFIGURE_DEPENDS capstone/*.c)
  target_sources(tally_vm PRIVATE ${capstone_sources})
  target_include_directories(tally_vm SYSTEM PRIVATE ${CAPSTONE_INCLUDE_DIR})
  target_compile_definitions(tally_vm PRIVATE HAVE_CAPSTONE)
else()
  message(STATUS "No Capstone: `tally handlers` will read x86-64 binaries only")
endif()

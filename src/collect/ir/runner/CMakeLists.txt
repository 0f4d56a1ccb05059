# A program of its own, because loading LLVM takes longer than most of tally's commands.
find_program(LLVM_CONFIG NAMES llvm-config llvm-config-14 DOC "The llvm-config of the LLVM that `tally ir` is to use")
if(LLVM_CONFIG)
  foreach(query includedir libdir libs)
    execute_process(COMMAND ${LLVM_CONFIG} --link-shared --${query}
      OUTPUT_VARIABLE llvm_${query} OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endforeach()
endif()
if(NOT llvm_libs OR NOT EXISTS "${llvm_includedir}/llvm-c/Core.h")
  message(STATUS "No LLVM headers: building without `tally ir`")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(tally-ir ${sources})
target_include_directories(tally-ir SYSTEM PRIVATE ${llvm_includedir})
target_link_directories(tally-ir PRIVATE ${llvm_libdir})
target_link_libraries(tally-ir PRIVATE tally_base ${llvm_libs} ${CMAKE_DL_LIBS} pthread)

# A program of its own, because loading LLVM takes longer than most of tally's commands. Only headers are needed here.
find_program(LLVM_CONFIG NAMES llvm-config llvm-config-14 DOC "The llvm-config whose headers `tally ir` is built with")
if(LLVM_CONFIG)
  execute_process(COMMAND ${LLVM_CONFIG} --includedir OUTPUT_VARIABLE llvm_includedir OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
if(NOT EXISTS "${llvm_includedir}/llvm-c/Core.h")
  message(STATUS "No LLVM headers: building without `tally ir`")
  return()
endif()

add_library(tally-ir-runner MODULE banks.c instrument.c module.c run.c startup.c)
set_target_properties(tally-ir-runner PROPERTIES PREFIX "" OUTPUT_NAME tally-ir C_VISIBILITY_PRESET hidden)
set_target_properties(tally_base PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tally-ir-runner SYSTEM PRIVATE ${llvm_includedir})
# What the newest LLVM deprecates is what the oldest has.
target_compile_options(tally-ir-runner PRIVATE -Wno-deprecated-declarations)
target_link_options(tally-ir-runner PRIVATE LINKER:--exclude-libs,ALL)
target_link_libraries(tally-ir-runner PRIVATE tally_base ${CMAKE_DL_LIBS} pthread)

add_executable(tally-ir main.c)
target_link_libraries(tally-ir PRIVATE tally_base ${CMAKE_DL_LIBS})
add_dependencies(tally-ir tally-ir-runner)

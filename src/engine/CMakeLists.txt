# The engine runs between the program's instructions, so it may touch neither vector registers nor thread-local storage.
enable_language(ASM)
set(arch arch/${CMAKE_SYSTEM_PROCESSOR})
include(${arch}/arch.cmake)

file(GLOB sources CONFIGURE_DEPENDS
  *.c runtime/*.c arch/*.c ${arch}/*.c ${arch}/*.S record/*.c core/*.c jit/*.c linux/*.c tools/*/*.c)
# The compiler adds calls to these after link-time optimisation has dropped what nothing calls.
set_source_files_properties(runtime/string.c ${arch}/primitives.c PROPERTIES COMPILE_OPTIONS "-ffreestanding;-fno-lto")

function(add_engine target is_checked)
  add_executable(${target} ${ARGN} ${sources})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${target} PRIVATE ENGINE_CHECKED=${is_checked})
  target_compile_options(${target} PRIVATE ${arch_options}
    -mgeneral-regs-only -fno-stack-protector -fno-sanitize=all -fno-strict-aliasing -fPIE -U_FORTIFY_SOURCE)
  target_link_options(${target} PRIVATE -static-pie -fno-sanitize=all -Wl,--build-id -Wl,-z,now -Wl,-z,noexecstack)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "")
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${target}> -P ${CMAKE_CURRENT_SOURCE_DIR}/remove_rpath.cmake)
endfunction()

add_engine(tally-engine 0)
set_target_properties(tally-engine PROPERTIES INTERPROCEDURAL_OPTIMIZATION "${arch_wants_lto}")

# The same with its assertions, for the tests: `cmake --build build -t checked-engine`.
add_engine(checked-engine 1 EXCLUDE_FROM_ALL)
set_target_properties(checked-engine PROPERTIES
  OUTPUT_NAME tally-engine RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/checked EXPORT_COMPILE_COMMANDS OFF)

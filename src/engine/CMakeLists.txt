# The engine runs between the program's instructions, so it may touch neither vector registers nor thread-local storage.
enable_language(ASM)
file(GLOB sources CONFIGURE_DEPENDS *.c util/*.c observe/*.c repeat/*.c linux/*.c x86_64/*.c x86_64/*.S)
add_executable(tally-engine ${sources})
target_include_directories(tally-engine PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(tally-engine PRIVATE
  -mgeneral-regs-only -fno-stack-protector -fcf-protection=none -fno-sanitize=all -fno-strict-aliasing -fPIE
  -U_FORTIFY_SOURCE)
target_link_options(tally-engine PRIVATE -pie -fno-sanitize=all -Wl,-z,now -Wl,-z,noexecstack)
target_link_libraries(tally-engine PRIVATE Zydis)
set_source_files_properties(util/string.c PROPERTIES COMPILE_OPTIONS -ffreestanding)

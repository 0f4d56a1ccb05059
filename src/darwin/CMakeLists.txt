# On macOS, tally is `stat` and `doctor`: the portable layers, with this system's collectors.
file(GLOB layers CONFIGURE_DEPENDS ../base/*.c ../profile/*.c ../report/*.c ../report/page/*.c
  ../collect/darwin/*.c)
list(FILTER layers EXCLUDE REGEX "(_x86|_aarch64|/demangle|/disassemblers|/md5)\\.c$")
include(../report/page/embed.cmake)

add_executable(tally ${layers} ${page_assets} commands.c demangle.c disassemblers.c md5.c
  ../collect/doctor/doctor.c ../collect/event_names.c ../collect/processor.c ../collect/stat/stat.c
  ../cli/command.c ../cli/doctor.c ../cli/event_list.c ../cli/options.c ../cli/outputs.c ../cli/page_output.c
  ../cli/rerun.c ../cli/stat.c ../cli/main/main.c)
find_path(STB_INCLUDE stb/stb_ds.h REQUIRED)
target_include_directories(tally SYSTEM PRIVATE ${STB_INCLUDE})
target_compile_definitions(tally PRIVATE TALLY_VERSION="${PROJECT_VERSION}" st_mtim=st_mtimespec)
target_compile_options(tally PRIVATE -Wno-missing-field-initializers) # clang, unlike gcc, asks it of nested tables
target_link_libraries(tally tally_lib sqlite3)

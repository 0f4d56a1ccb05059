# What `make dist` ships: the installed tree, with tally and its engine linked again as static programs.
if(NOT LIBDW_LINKS)
  add_custom_target(dist-tree VERBATIM
    COMMAND ${CMAKE_COMMAND} -E echo "This system's libdw.a does not link, so make the archive on Debian 12."
    COMMAND ${CMAKE_COMMAND} -E false)
  add_custom_target(dist DEPENDS dist-tree)
  return()
endif()

set(zydis ${CMAKE_CURRENT_BINARY_DIR}/libZydis.a)
add_custom_command(OUTPUT ${zydis} DEPENDS build-zydis ${ZYDIS_INCLUDE_DIR}/Zydis/Zydis.h USES_TERMINAL VERBATIM
  COMMAND ${CMAKE_COMMAND} -E env CC=${CMAKE_C_COMPILER} ${CMAKE_CURRENT_SOURCE_DIR}/build-zydis ${zydis})
add_custom_target(static-zydis DEPENDS ${zydis})

# The linker's map tells make-tree whose licences to include.
function(link_statically name)
  add_executable(static-${name} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${name}>)
  set_target_properties(static-${name} PROPERTIES LINKER_LANGUAGE C LINK_DEPENDS ${zydis} SKIP_BUILD_RPATH ON
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  get_target_property(libraries ${name} LINK_LIBRARIES)
  if(libraries)
    target_link_libraries(static-${name} PRIVATE ${libraries})
  endif()
  target_link_directories(static-${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_options(static-${name} PRIVATE ${ARGN} LINKER:-Map=${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  add_dependencies(static-${name} static-zydis)
endfunction()

# At a fixed address, since relocating Capstone's and libpfm4's tables would add milliseconds to every start.
link_statically(tally -static LINKER:--wrap=dlopen,--wrap=dlsym,--wrap=dlclose,--wrap=dlerror)
target_sources(static-tally PRIVATE built_in.c)
target_link_libraries(static-tally PRIVATE pfm)
if(CAPSTONE_INCLUDE_DIR)
  target_compile_definitions(static-tally PRIVATE HAVE_CAPSTONE)
  target_link_libraries(static-tally PRIVATE capstone)
endif()

get_target_property(engine_options tally-engine LINK_OPTIONS)
link_statically(tally-engine ${engine_options})

set(name tally-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
add_custom_target(dist-tree DEPENDS static-tally static-tally-engine VERBATIM
  COMMAND ${CMAKE_COMMAND} -E rm -rf tree
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --strip --prefix tree/${name} > install.log
  COMMAND ${CMAKE_COMMAND} -E env STRIP=${CMAKE_STRIP} SYSROOT=${CMAKE_SYSROOT}
    ${CMAKE_CURRENT_SOURCE_DIR}/make-tree tree/${name})
add_custom_target(dist DEPENDS dist-tree VERBATIM
  COMMAND tar -C tree --sort=name --owner=0 --group=0 --numeric-owner --mode=a+rX,go-w
    -czf ${PROJECT_BINARY_DIR}/${name}.tar.gz ${name})

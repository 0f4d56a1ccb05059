# What `make install` and `make deb` ship. No installed file names the prefix, so the tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# tally looks for its helpers in ../libexec/tally, so these two folders are fixed.
install(TARGETS tally DESTINATION bin)
foreach(helper tally-engine tally-heap tally-ir tally-ir-runner)
  if(TARGET ${helper})
    install(TARGETS ${helper} DESTINATION libexec/tally)
  endif()
endforeach()

file(CREATE_LINK ../../../bin/tally ${CMAKE_CURRENT_BINARY_DIR}/valgrind SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/valgrind DESTINATION libexec/tally/valgrind)

# libtally, as tally::tally and tally::static to CMake and as tally to pkg-config.
set_target_properties(tally_shared PROPERTIES EXPORT_NAME tally)
set_target_properties(tally_lib PROPERTIES EXPORT_NAME static)
install(TARGETS tally_shared tally_lib EXPORT libtally INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tally TYPE INCLUDE)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tally)
write_basic_package_version_file(tally-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT libtally NAMESPACE tally:: FILE tally-config.cmake DESTINATION ${cmake_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tally-config-version.cmake DESTINATION ${cmake_folder})

file(RELATIVE_PATH pkgconfig_to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tally.pc.in tally.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tally.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT tally.1.gz DEPENDS tally make-manual VERBATIM
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-manual $<TARGET_FILE:tally> > tally.1
    COMMAND gzip -9nf tally.1)
  add_custom_target(manual ALL DEPENDS tally.1.gz)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tally.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

install(FILES completion.bash RENAME tally DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
# Debian's zsh searches site-functions under /usr/local, but vendor-completions under /usr.
foreach(folder site-functions vendor-completions)
  install(FILES completion.zsh RENAME _tally DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${folder})
endforeach()
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE RENAME copyright TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/rust ${PROJECT_SOURCE_DIR}/go DESTINATION ${CMAKE_INSTALL_DATADIR}/tally
  PATTERN target EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC)

add_subdirectory(dist)

set(CPACK_PACKAGE_CONTACT "The tally project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "exact instruction counts for unmodified programs")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "tally counts the instructions, loads, stores and branches that a program\nexecutes, by function and line, with no hardware counters and no rebuild.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# dpkg-shlibdeps cannot see libraries that are loaded on demand.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libpfm4)
if(CAPSTONE_INCLUDE_DIR)
  file(STRINGS ${CAPSTONE_INCLUDE_DIR}/capstone/capstone.h definition REGEX "^#define CS_API_MAJOR")
  string(REGEX MATCH "[0-9]+" major ${definition})
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libcapstone${major}")
endif()
set(CPACK_STRIP_FILES ON)
include(CPack)

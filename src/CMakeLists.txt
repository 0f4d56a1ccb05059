if(TALLY_WERROR)
  add_compile_options(-Werror)
endif()

if(APPLE)
  add_subdirectory(lib)
  add_subdirectory(darwin)
  return()
endif()

include(requirements.cmake)

# Makes the C files of the current folder a static library, tally_NAME, that may use only the libraries listed.
function(tally_layer name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(tally_${name} STATIC ${sources})
  target_include_directories(tally_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tally_${name} PUBLIC ${ARGN})
endfunction()

# Each folder depends only on folders before it.
foreach(folder base lib heap engine profile symbols vm collect report suite valgrind cli)
  add_subdirectory(${folder})
endforeach()

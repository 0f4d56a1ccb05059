cmake_minimum_required(VERSION 3.20)
project(tally VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

option(TALLY_WERROR "Treat warnings in src/ as errors" OFF)

# Rows of tables leave out the fields that are zero.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat=2 -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE)

add_subdirectory(src)
if(APPLE)
  return()
endif()
add_subdirectory(packaging)

find_library(CMOCKA_LIBRARY cmocka)
if(CMOCKA_LIBRARY)
  enable_testing()
  add_subdirectory(tests)
endif()

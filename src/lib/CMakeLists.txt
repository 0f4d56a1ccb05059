string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
file(GLOB sources CONFIGURE_DEPENDS *.c ${system}/*.c)

add_library(tally_lib_objects OBJECT ${sources})
set_target_properties(tally_lib_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_compile_definitions(tally_lib_objects PRIVATE TALLY_VERSION="${PROJECT_VERSION}")
target_include_directories(tally_lib_objects PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)

# libtally.a, which is also the layer that the rest of tally links, and libtally.so.
add_library(tally_lib STATIC $<TARGET_OBJECTS:tally_lib_objects>)
add_library(tally_shared SHARED $<TARGET_OBJECTS:tally_lib_objects>)
set_target_properties(tally_lib tally_shared PROPERTIES OUTPUT_NAME tally ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_target_properties(tally_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
foreach(target tally_lib tally_shared)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PUBLIC -pthread)
endforeach()
target_include_directories(tally_lib INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)

if(NOT APPLE)
  # Never unloaded, because threads call into it as they end.
  target_link_options(tally_shared PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libtally.map LINKER:-z,nodelete LINKER:-z,now)
endif()

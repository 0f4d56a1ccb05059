# Linked with no libc, so that its imports have no versions and any glibc will do.
add_library(tally-heap MODULE heap.c)
set_target_properties(tally-heap PROPERTIES PREFIX "")
target_compile_options(tally-heap PRIVATE -O2 -fno-builtin -fno-stack-protector -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(tally-heap PRIVATE -nostdlib -fno-sanitize=all -Wl,-z,now -Wl,--build-id)
target_link_libraries(tally-heap PRIVATE gcc)

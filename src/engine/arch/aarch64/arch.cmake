# The program may change the keys of pointer authentication, and translated code has no landing pads.
set(arch_options -mbranch-protection=none -mno-outline-atomics)

# Translating is many small calls between files, and much of a short run. Clang would need a linker's plug-in.
string(COMPARE EQUAL ${CMAKE_C_COMPILER_ID} GNU arch_wants_lto)

# libc's archive has further names for its string functions, which bring them in. The engine's own come first, and stand.
add_link_options(LINKER:--allow-multiple-definition)

# The program may change the keys of pointer authentication, and translated code has no landing pads.
set(arch_options -mbranch-protection=none -mno-outline-atomics)

# Translating is many small calls between files, and much of a short run.
set(arch_wants_lto ON)

# libc's archive has further names for its string functions, which bring them in. The engine's own come first, and stand.
add_link_options(LINKER:--allow-multiple-definition)

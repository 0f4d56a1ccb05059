# The program may change the keys of pointer authentication, and translated code has no landing pads.
set(arch_options -mbranch-protection=none -mno-outline-atomics)

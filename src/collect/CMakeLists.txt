# Each collector has a header here, for src/cli, and a folder for the rest. The other files here are what they share.
tally_layer(collect tally_profile tally_lib tally_symbols Zydis tally_vm)
file(GLOB collectors CONFIGURE_DEPENDS exact/*.c opcodes/*.c script/*.c sample/*.c stat/*.c ir/*.c doctor/*.c)
target_sources(tally_collect PRIVATE ${collectors})
add_subdirectory(ir/runner)

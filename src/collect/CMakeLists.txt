tally_layer(collect tally_profile tally_lib tally_symbols Zydis tally_vm)
add_subdirectory(ir_runner)

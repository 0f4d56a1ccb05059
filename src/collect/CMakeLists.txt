tally_layer(collect tally_profile tally_lib tally_symbols tally_vm)
add_subdirectory(ir_runner)

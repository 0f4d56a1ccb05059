tally_layer(handlers tally_page tally_vm)

tally_layer(base)

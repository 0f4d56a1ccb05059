tally_layer(handlers tally_report tally_vm)

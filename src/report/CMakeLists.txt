tally_layer(report tally_profile tally_lib Zydis m)

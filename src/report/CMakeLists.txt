tally_layer(report tally_profile Zydis m)

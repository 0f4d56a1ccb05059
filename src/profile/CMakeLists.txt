tally_layer(profile tally_base sqlite3)

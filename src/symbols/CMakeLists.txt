tally_layer(symbols tally_base dw elf iberty z)

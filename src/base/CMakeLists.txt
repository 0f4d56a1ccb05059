find_library(MD_LIBRARY NAMES libmd.a md REQUIRED)

tally_layer(base ${MD_LIBRARY})

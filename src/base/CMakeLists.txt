find_library(MD_LIBRARY NAMES libmd.a md REQUIRED)
find_library(IBERTY_LIBRARY NAMES libiberty.a iberty REQUIRED)

tally_layer(base ${MD_LIBRARY} ${IBERTY_LIBRARY})

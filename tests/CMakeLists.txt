add_subdirectory(unit)
add_subdirectory(symbols)

# Most modes of tests/engine run this one.
add_custom_target(test-engine ALL DEPENDS checked-engine)

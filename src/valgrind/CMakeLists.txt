tally_layer(valgrind tally_collect)
target_compile_definitions(tally_valgrind PRIVATE TALLY_VERSION="${PROJECT_VERSION}")

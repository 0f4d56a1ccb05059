# A shared library would slow the start of every command, so the archive is linked where there is one.
find_library(YAML_LIBRARY NAMES libyaml.a yaml REQUIRED)
tally_layer(suite tally_collect tally_report ${YAML_LIBRARY})
file(GLOB harnesses CONFIGURE_DEPENDS harness/*.c)
target_sources(tally_suite PRIVATE ${harnesses})
target_compile_definitions(tally_suite PRIVATE TALLY_VERSION="${PROJECT_VERSION}")

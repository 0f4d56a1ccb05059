# A shared library would slow the start of every command, so the archive is linked where there is one.
find_library(YAML_LIBRARY NAMES libyaml.a yaml REQUIRED)
tally_layer(suite tally_collect tally_page ${YAML_LIBRARY})
file(GLOB parts CONFIGURE_DEPENDS harness/*.c history/*.c)
file(GLOB assets CONFIGURE_DEPENDS harness/*.py history/*.css)
embed_assets(suite_assets ${assets})
target_sources(tally_suite PRIVATE ${parts} ${suite_assets})
target_compile_definitions(tally_suite PRIVATE TALLY_VERSION="${PROJECT_VERSION}")

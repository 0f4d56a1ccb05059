include(embed.cmake)
tally_layer(page tally_report)
target_sources(tally_page PRIVATE ${page_assets})

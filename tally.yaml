# Guards what every use of tally pays for: its start, and its reports. `tally bench --against main` runs it.
build: make
limits: {instructions: 2%}
benchmarks:
  - name: start-up/version
    run: build/tally --version
  - name: start-up/count
    run: build/tally count -q -- true
    children: false # the engine cannot count itself
  - name: report/text
    run: build/tally report build/guard.tally --by line
    setup: &profile test -e build/guard.tally || build/tally count -q --repeatable --calls -o build/guard.tally -- gzip -c /bin/sh > /dev/null
  - name: report/json
    run: build/tally report build/guard.tally --format json
    setup: *profile
  - name: report/page
    run: build/tally report build/guard.tally -q --html -
    setup: *profile
  - name: diff
    run: build/tally diff build/guard.tally build/guard.tally --by line --fail-above 1%
    setup: *profile

# Guards tally's own start-up and reports with the suite in tally.yaml, through the action of this repository.
name: Benchmarks
on: pull_request

permissions:
  contents: read

jobs:
  bench:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: ./

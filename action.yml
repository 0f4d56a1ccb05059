name: tally
description: Count the instructions of each benchmark, and fail a pull request that makes one slower.
branding:
  icon: activity
  color: blue

inputs:
  command:
    description: The command that runs the benchmarks, such as `cargo bench`. Without one, the suite is tally.yaml.
  build:
    description: A line for a shell that builds the project in a fresh copy of it.
  fail-above:
    description: Limits for every benchmark, such as `1%` or `1% estimated_cycles=5%`. With a command, the default is 1%.
  against:
    description: The revision to compare with. For a pull request, the default is the branch that it would be merged into.
  history:
    description: A folder to add the results to, when there is nothing to compare with.
  options:
    description: Further options for `tally bench`, such as `--shard 1/4`.
  working-directory:
    description: The folder to run in.
    default: .

outputs:
  results:
    description: The path of the saved results, with each benchmark's profile.
    value: ${{ steps.bench.outputs.results }}
  json:
    description: The path of the report as JSON.
    value: ${{ steps.bench.outputs.json }}

runs:
  using: composite
  steps:
    - name: Install tally
      shell: bash
      env:
        TALLY_REPOSITORY: ${{ github.action_repository }}
        TALLY_REF: ${{ github.action_ref }}
      run: '"$GITHUB_ACTION_PATH/packaging/action/install"'
    - name: Run the benchmarks
      id: bench
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_FAIL_ABOVE: ${{ inputs.fail-above }}
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_HISTORY: ${{ inputs.history }}
        INPUT_OPTIONS: ${{ inputs.options }}
      run: '"$GITHUB_ACTION_PATH/packaging/action/bench"'

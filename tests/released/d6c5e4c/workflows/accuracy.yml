# Measures a pull request's head. It runs the pull request's code, so it can write nothing.
# "Accuracy report" finds this workflow by its name and its file name.
name: Accuracy

on:
  pull_request:

permissions: {}

concurrency:
  group: accuracy-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      plan: ${{ steps.plan.outputs.plan }}
      commit: ${{ steps.plan.outputs.commit }}
      shards: ${{ steps.plan.outputs.shards }}
    steps:
      - id: plan
        uses: acme/accuracy-bot@v1
        with:
          step: plan
          shards: 2

  measure:
    name: Measure ${{ matrix.shard }}
    needs: plan
    runs-on: [self-hosted, gpu]
    timeout-minutes: 360
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.plan.outputs.commit }}
          persist-credentials: false
      # The checked-out commit's own copy, so that a change can bring its build steps along.
      - uses: ./.github/actions/accuracy-setup # zizmor: ignore[self-repository]
      - uses: acme/accuracy-bot@v1
        with:
          step: measure
          plan: ${{ needs.plan.outputs.plan }}
          shard: ${{ matrix.shard }}

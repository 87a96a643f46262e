# Measures the default branch, and stores the results that pull requests are compared with.
name: Accuracy baseline

on:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions: {}

# While one run measures, only the latest push waits. Remove this to measure every push.
concurrency:
  group: accuracy-baseline-${{ github.ref }}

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

  record:
    name: Record
    needs: [plan, measure]
    if: always() && needs.plan.result == 'success'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read # this run's artifacts
      contents: write # the data branch
      issues: write # the tracking issue
      # pull-requests: write # for expected-csv
    concurrency:
      group: accuracy-record
      queue: max
    steps:
      - uses: acme/accuracy-bot@v1
        with:
          step: baseline
          # expected-csv: ci_expected_accuracy/inductor_timm_training.csv

# Measures the branches below, and stores the results that pull requests are compared with.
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
          shards: 1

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
      pull-requests: read # a commit's pull request. For expected-csv, make it `write`
    concurrency:
      group: accuracy-record
      queue: max
    outputs:
      plan: ${{ steps.record.outputs.plan }}
      shards: ${{ steps.record.outputs.shards }}
    steps:
      - id: record
        uses: acme/accuracy-bot@v1
        with:
          step: baseline
          branches: main # as in `on.push`, with spaces between
          budget: 10 # the most commits that a search builds
          # expected-csv: ci_expected_accuracy/inductor_timm_training.csv

  # If a case regressed across commits that were not measured, these two find the commit.
  probe:
    name: Probe ${{ matrix.turn }}
    needs: record
    if: ${{ !cancelled() && needs.record.outputs.plan != '' }}
    runs-on: [self-hosted, gpu]
    timeout-minutes: 360
    continue-on-error: true # another commit need not build
    permissions:
      actions: read # what the turns before this one found
      contents: read
    strategy:
      fail-fast: false
      max-parallel: 1
      matrix:
        turn: ${{ fromJSON(needs.record.outputs.shards || '["1/1"]') }}
    steps:
      - id: pick
        uses: acme/accuracy-bot@v1
        with:
          step: pick
          plan: ${{ needs.record.outputs.plan }}
      - if: steps.pick.outputs.plan != ''
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ steps.pick.outputs.commit }}
          persist-credentials: false
      - if: steps.pick.outputs.plan != ''
        uses: ./.github/actions/accuracy-setup # zizmor: ignore[self-repository]
      - if: steps.pick.outputs.plan != ''
        uses: acme/accuracy-bot@v1
        with:
          step: measure
          plan: ${{ steps.pick.outputs.plan }}

  conclude:
    name: Conclude
    needs: [record, probe]
    if: always() && needs.record.outputs.plan != ''
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read # this run's artifacts
      contents: write # the data branch
      issues: write # the tracking issue
      pull-requests: read # a commit's pull request
    concurrency:
      group: accuracy-record
      queue: max
    steps:
      - uses: acme/accuracy-bot@v1
        with:
          step: baseline
          plan: ${{ needs.record.outputs.plan }}

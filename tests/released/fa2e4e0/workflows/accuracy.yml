# Measures a pull request's head, or a merge queue's commit. It runs that code, so it can write
# nothing. Skip work with `when` in the config: after a `paths` filter here, no status would come.
# "Accuracy report" finds this workflow by its name and its file name.
name: Accuracy

on:
  pull_request:
    # `edited` is for a change of base, and the next two for `when`. `closed` stops the run.
    types: [opened, synchronize, reopened, edited, labeled, ready_for_review, closed]
  merge_group:

permissions: {}

# A new head stops the run in progress, and so does closing without a merge. A label does not.
concurrency:
  group: >-
    accuracy-${{
    contains(fromJSON('["opened", "synchronize", "reopened", "closed"]'), github.event.action)
    && !github.event.pull_request.merged && github.event.pull_request.number
    || format('run-{0}', github.run_id) }}
  cancel-in-progress: true

jobs:
  plan:
    name: Plan
    if: github.event.action != 'closed' && (github.event.action != 'edited' || github.event.changes.base)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      plan: ${{ steps.plan.outputs.plan }}
      commit: ${{ steps.plan.outputs.commit }}
      shards: ${{ steps.plan.outputs.shards }}
      skip: ${{ steps.plan.outputs.skip }}
    steps:
      - id: plan
        uses: acme/accuracy-bot@v1
        with:
          step: plan
          shards: 1

  measure:
    name: Measure ${{ matrix.shard }}
    needs: plan
    if: needs.plan.outputs.skip == ''
    runs-on: [self-hosted, gpu]
    timeout-minutes: 360
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards || '["1/1"]') }}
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

  # If a case fails and the merge base has no baseline for it, these two measure it there.
  trace:
    name: Trace
    needs: [plan, measure]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    continue-on-error: true
    permissions:
      actions: read # this run's artifacts
      contents: read
    outputs:
      plan: ${{ steps.trace.outputs.plan }}
      shards: ${{ steps.trace.outputs.shards }}
    steps:
      - id: trace
        uses: acme/accuracy-bot@v1
        with:
          step: trace
          plan: ${{ needs.plan.outputs.plan }}

  probe:
    name: Probe ${{ matrix.turn }}
    needs: trace
    if: needs.trace.outputs.plan != ''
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
        turn: ${{ fromJSON(needs.trace.outputs.shards || '["1/1"]') }}
    steps:
      - id: pick
        uses: acme/accuracy-bot@v1
        with:
          step: pick
          plan: ${{ needs.trace.outputs.plan }}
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

# Answers comments such as "@bot rerun accuracy resnet18". Only `measure` runs the pull request's
# code, and it can write nothing.
name: Accuracy command

on: # zizmor: ignore[dangerous-triggers] Only a writer's comment starts work, on a checked commit.
  issue_comment:
    types: [created]

permissions: {}

jobs:
  plan:
    name: Read the comment
    if: github.event.issue.pull_request && github.event.comment.user.type != 'Bot'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read # the runs and their artifacts
      contents: write # a tolerance bump
      pull-requests: write # the reaction and the reply
      statuses: write # the commit status
    outputs:
      plan: ${{ steps.plan.outputs.plan }}
      commit: ${{ steps.plan.outputs.commit }}
      shards: ${{ steps.plan.outputs.shards }}
      queue: ${{ steps.plan.outputs.queue }}
    steps:
      - id: plan
        uses: acme/accuracy-bot@v1
        with:
          step: command
          shards: 2

  measure:
    name: Measure ${{ matrix.shard }}
    needs: plan
    if: needs.plan.outputs.plan != ''
    runs-on: [self-hosted, gpu]
    timeout-minutes: 360
    permissions:
      contents: read
    # This event could otherwise write the default branch's Actions cache.
    cache-mode: none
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

  report:
    name: Report
    needs: [plan, measure]
    if: always() && needs.plan.outputs.plan != ''
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read # the runs and their artifacts
      contents: read
      pull-requests: write # the comment
      statuses: write # the commit status
    # One report at a time for each pull request, shared with "Accuracy report".
    concurrency:
      group: accuracy-report-${{ needs.plan.outputs.queue }}
      queue: max
    steps:
      - uses: acme/accuracy-bot@v1
        with:
          step: report
          plan: ${{ needs.plan.outputs.plan }}

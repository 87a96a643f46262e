# Posts the comment and the commit status. It can write, so it runs none of the pull request's code.
name: Accuracy report

on: # zizmor: ignore[dangerous-triggers] Nothing is checked out, and artifacts are read as data.
  workflow_run:
    workflows: [Accuracy]
    # A run that is started again is `in_progress` without being `requested`.
    types: [requested, in_progress, completed]

permissions: {}

jobs:
  report:
    name: Report
    if: >-
      contains(fromJSON('["pull_request", "merge_group"]'), github.event.workflow_run.event)
      && (github.event.action != 'in_progress' || github.event.workflow_run.run_attempt > 1)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: write # the runs and their artifacts, and stopping those that are outdated
      contents: read
      pull-requests: write # the comment
      statuses: write # the commit status
    # One report at a time for each pull request, shared with "Accuracy command".
    concurrency:
      group: accuracy-report-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}
      queue: max
    steps:
      - uses: acme/accuracy-bot@v1
        with:
          step: report

# Posts the comment and the commit status. It can write, so it runs none of the pull request's code.
name: Accuracy report

on: # zizmor: ignore[dangerous-triggers] Nothing is checked out, and artifacts are read as data.
  workflow_run:
    workflows: [Accuracy]
    types: [completed]

permissions: {}

jobs:
  report:
    name: Report
    if: github.event.workflow_run.event == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read # the runs and their artifacts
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

name: accuracy-bot
description: Guard the numerical accuracy of torch.compile on every pull request.
branding:
  icon: target
  color: orange

inputs:
  step:
    description: What to do. One of plan, measure, import, trace, pick, report, command and baseline.
    required: true
  github-token:
    description: The token for the API and the baseline store.
    default: ${{ github.token }}
  author:
    description: The login that the token posts as. Only its comments count as the bot's.
    default: github-actions[bot]
  workflow:
    description: The file name of the workflow that measures pull requests.
    default: accuracy.yml
  shards:
    description: For plan and command, how many jobs to spread a run over.
    default: "1"
  plan:
    description: The plan output of the step that planned this job's work.
  shard:
    description: For measure and import, this job's part of the run, such as 2/8.
    default: 1/1
  python:
    description: The Python whose torch is under test. The Action installs nothing into it.
    default: python3
  target:
    description: A label for the kind of runner. The default is the config's, or the device's name.
  arguments:
    description: For measure, further options of `accuracy-bot run`. For import, its files and options.
  keep-figures:
    description: For baseline, how many recent commits keep the figures of every tensor.
    default: "20"
  expected-csv:
    description: For baseline, expected CSVs to update in one pull request. One `PATH [PROFILE]` a line.
  branches:
    description: For baseline, names or patterns of the branches to record besides the default one.
  budget:
    description: For baseline and command, the most commits that a search may build. With 0, none is made.
    default: "0"

outputs:
  plan:
    description: What to measure. Empty if there is nothing.
    value: ${{ steps.run.outputs.plan }}
  commit:
    description: With a plan, the commit to check out.
    value: ${{ steps.run.outputs.commit }}
  shards:
    description: With a plan, a JSON list of jobs for the matrix.
    value: ${{ steps.run.outputs.shards }}
  skip:
    description: From plan, why nothing needs measuring. Otherwise empty.
    value: ${{ steps.run.outputs.skip }}
  queue:
    description: From command, the part of the concurrency group that names the pull request.
    value: ${{ steps.run.outputs.queue }}
  folder:
    description: From measure and import, the uploaded folder, with results.json and the logs.
    value: ${{ steps.run.outputs.folder }}
  verdict:
    description: From report and baseline, one of pass, fail and incomplete.
    value: ${{ steps.run.outputs.verdict }}

runs:
  using: composite
  steps:
    - name: Install accuracy-bot in an environment of its own
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      # Only locked wheels are installed. The bot runs from its source, since a build would fetch
      # tools that the lock does not cover.
      run: |
        unset PIP_USER PIP_TARGET PIP_PREFIX PIP_CONSTRAINT PYTHONPATH
        "$PYTHON" -I -m venv --clear "$RUNNER_TEMP/accuracy-bot"
        own="$RUNNER_TEMP/accuracy-bot/bin/python"
        "$own" -I -m pip install --quiet --no-compile --disable-pip-version-check \
          --require-hashes --only-binary :all: --requirement "$GITHUB_ACTION_PATH/action.lock"
        packages=$("$own" -I -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
        echo "$GITHUB_ACTION_PATH/bot" > "$packages/accuracy-bot.pth"

    - name: Run accuracy-bot
      id: run
      shell: bash
      env:
        ACCURACY_STEP: ${{ inputs.step }}
        ACCURACY_MATRIX_JOBS: ${{ strategy.job-total }}
        ACCURACY_INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        ACCURACY_INPUT_AUTHOR: ${{ inputs.author }}
        ACCURACY_INPUT_WORKFLOW: ${{ inputs.workflow }}
        ACCURACY_INPUT_SHARDS: ${{ inputs.shards }}
        ACCURACY_INPUT_PLAN: ${{ inputs.plan }}
        ACCURACY_INPUT_SHARD: ${{ inputs.shard }}
        ACCURACY_INPUT_PYTHON: ${{ inputs.python }}
        ACCURACY_INPUT_TARGET: ${{ inputs.target }}
        ACCURACY_INPUT_ARGUMENTS: ${{ inputs.arguments }}
        ACCURACY_INPUT_KEEP_FIGURES: ${{ inputs.keep-figures }}
        ACCURACY_INPUT_EXPECTED_CSV: ${{ inputs.expected-csv }}
        ACCURACY_INPUT_BRANCHES: ${{ inputs.branches }}
        ACCURACY_INPUT_BUDGET: ${{ inputs.budget }}
      # -I keeps a checkout's own packages, and PYTHONPATH, from standing in for ours.
      run: exec "$RUNNER_TEMP/accuracy-bot/bin/python" -I -m accuracy_bot github -- "$ACCURACY_STEP"

    - name: Upload the results
      if: always() && steps.run.outputs.artifact != ''
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.run.outputs.artifact }}
        path: ${{ steps.run.outputs.folder }}
        if-no-files-found: warn

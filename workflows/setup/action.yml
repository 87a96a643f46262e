name: Set up the code under test
description: Builds or installs what every accuracy job measures.

runs:
  using: composite
  steps:
    # Replace this step with your own build. Afterwards the `python3` on PATH must import the
    # torch under test, and timm if the suite has timm models.
    - name: Install torch and timm, unless the runner has them
      shell: bash
      run: | # zizmor: ignore[github-env] The path is the runner's own, with no outside text.
        found='from importlib.util import find_spec as f; exit(not (f("torch") and f("timm")))'
        if ! python3 -c "$found"; then
          python3 -m venv --system-site-packages "$RUNNER_TEMP/under-test"
          "$RUNNER_TEMP/under-test/bin/pip" install --quiet torch timm
          echo "$RUNNER_TEMP/under-test/bin" >> "$GITHUB_PATH"
        fi

name: checkout
description: Stands in for actions/checkout, which cannot be downloaded offline.
inputs:
  ref:
    description: The commit.
    required: true
  persist-credentials:
    description: Ignored, since this never keeps them.
runs:
  using: composite
  steps:
    - shell: bash
      env:
        REF: ${{ inputs.ref }}
        TOKEN: ${{ github.token }}
      run: |
        git init --quiet .
        header="Authorization: Basic $(printf 'x-access-token:%s' "$TOKEN" | base64)"
        git -c http.extraHeader="$header" fetch --quiet --depth=1 \
          "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git" "$REF"
        git checkout --quiet FETCH_HEAD

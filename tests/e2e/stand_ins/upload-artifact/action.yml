name: upload-artifact
description: Stands in for actions/upload-artifact, and uploads to the fake GitHub.
inputs:
  name:
    description: The artifact's name.
    required: true
  path:
    description: The folder whose content to upload.
    required: true
  if-no-files-found:
    description: Ignored.
runs:
  using: composite
  steps:
    - shell: python3 {0}
      env:
        NAME: ${{ inputs.name }}
        FOLDER: ${{ inputs.path }}
      run: |
        import os, pathlib, shutil, urllib.request
        archive = shutil.make_archive(os.environ["FOLDER"], "zip", os.environ["FOLDER"])
        url = "{GITHUB_SERVER_URL}/storage/{GITHUB_RUN_ID}/{NAME}".format(**os.environ)
        content = pathlib.Path(archive).read_bytes()
        urllib.request.urlopen(urllib.request.Request(url, content, method="PUT"))

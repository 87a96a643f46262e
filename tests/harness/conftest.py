import pytest

from accuracy_bot.harness.importing import Stated, import_files


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def imported(write):
    """Imports `{file name: content}`, or one log."""

    def imported(files, **stated):
        files = files if isinstance(files, dict) else {"job.log": files}
        return import_files([write(*file) for file in files.items()], Stated(**stated)).results

    return imported

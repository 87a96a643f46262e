import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in `tmp_path`. No input may ever end in a traceback."""

    def run(*arguments, **options):
        done = subprocess.run(
            [sys.executable, "-m", "bot", *map(str, arguments)],
            **{"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 900} | options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run

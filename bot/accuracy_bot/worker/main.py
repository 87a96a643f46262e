"""The script that the runner starts by its path: `main.py serve`, or `main.py work JOB EVENTS`."""

import importlib
import importlib.util
import sys
from pathlib import Path

PACKAGE = "accuracy_bot"


def main() -> None:
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location(PACKAGE, folder.parent / "__init__.py")
    assert spec and spec.loader
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[PACKAGE])
    server = importlib.import_module(f"{PACKAGE}.worker.server")
    if sys.argv[1] == "serve":
        server.serve()
    else:
        server.work(*sys.argv[2:])


if __name__ == "__main__":
    # Python keeps frames in blocks of 16 KiB, and maps a new one at each call that crosses a
    # block's end, which tracing does all the time. A frame this large gets a block twice its size,
    # and every later frame fits in the rest.
    main.__code__ = main.__code__.replace(co_stacksize=2**18)
    main()

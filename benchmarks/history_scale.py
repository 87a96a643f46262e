"""Time and peak memory of `history --html` on files of 1,300 invented cases.

python -m benchmarks.history_scale [FILES...]
"""

import sys
import tempfile
from hashlib import sha1
from pathlib import Path

from accuracy_bot.records.results_file import save_results
from benchmarks.scale import PROFILES, run, timed

CASES = 1300
TENSORS = 3


def main(counts: list[int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files: list[str] = []
        for count in sorted(counts):
            for number in range(len(files), count):
                commit = sha1(b"%d" % number).hexdigest()
                files.append(f"{folder}/{number}.json")
                save_results(run(commit, CASES // len(PROFILES), TENSORS, 100), Path(files[-1]))
            page = Path(folder, "history.html")
            timed(f"{count} files", ["history", *files, "--html", str(page)], {}, 0)
            sizes = [each.stat().st_size / 1e6 for each in (Path(files[0]), page)]
            print(f"  {sizes[0]:.1f} MB a file; the page is {sizes[1]:.1f} MB", flush=True)


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [50, 100, 200])

"""Times 1,000 steps of training with `watch` and without, from cold caches and then from warm."""

import shutil
import sys
from pathlib import Path

from benchmarks.harness import time_command

WORK = Path("build/watch").resolve()
SCRIPT = [sys.executable, str(Path(__file__).with_name("small_gpt.py")), *sys.argv[1:]]
SIDES = {"plain": SCRIPT, "watched": [sys.executable, "-m", "accuracy_bot", "watch", "--", *SCRIPT]}


def main() -> int:
    shutil.rmtree(WORK, ignore_errors=True)
    seconds, losses = {}, set()
    for side, command in SIDES.items():
        for caches in ("cold", "warm"):
            code, seconds[side, caches], mib = time_command(
                command, WORK / side, {}, f"{caches}.txt"
            )
            lines = (WORK / side / f"{caches}.txt").read_text().splitlines()
            losses |= {each for each in lines if each.startswith("Last loss")}
            more = seconds[side, caches] / seconds["plain", caches] - 1
            print(f"{side}, {caches}: {seconds[side, caches]:.1f} s ({more:+.0%}), {mib:,.0f} MiB")
            if code:
                sys.exit(f"It exited with {code}. See {WORK / side}.")
    return int(len(losses) != 1)


if __name__ == "__main__":
    sys.exit(main())

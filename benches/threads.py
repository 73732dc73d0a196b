"""Each stage of `segment` on one thread and on all, and the serial share that follows by Amdahl's law.

    pip install -r benches/requirements.txt
    cargo build --release
    python benches/threads.py TABLE [OPTION ...]

The options go to `segment`. A figure is the least of five runs, which take turns.
"""

import os
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from peers import subseg

RUNS = 5
MIB = 1 << 20


def stages(arguments: list[str], threads: int) -> dict[str, Counter[str]]:
    """Stages of one kind, such as the hash tables, are added up."""
    with tempfile.TemporaryDirectory() as folder:
        summary, seconds = subseg("segment", *arguments, "-o", Path(folder, "result"), "--threads", threads)
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for stage in summary["stages"]:
        name = stage.pop("name").rstrip(" 0123456789")
        totals[name].update(stage)
    totals["all"] = Counter({**sum(totals.values(), Counter[str]()), "seconds": seconds})
    return totals


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    if len(sys.argv) < 2 or cores < 2:
        sys.exit(__doc__)
    runs = [[stages(sys.argv[1:], threads) for threads in (1, cores)] for _ in range(RUNS)]
    print(f"| Stage | One thread | {cores} threads | Serial share | MiB read | MiB written |\n|" + "---|" * 6)
    for name, figures in runs[0][1].items():
        one, many = (min(pair[side][name]["seconds"] for pair in runs) for side in (0, 1))
        serial = min(max((cores * many / one - 1) / (cores - 1), 0), 1)
        moved = " | ".join(f"{figures[way] / MIB:.0f}" for way in ("bytes_read", "bytes_written"))
        print(f"| {name} | {one:.2f} | {many:.2f} | {serial:.0%} | {moved} |")


if __name__ == "__main__":
    main()

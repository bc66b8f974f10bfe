#!/usr/bin/env python3
"""Times each command that reads files on a small and a large input, and the others once.

Usage: benches/commands.py target/release/jetgov
All inputs are made up. Each figure is the least wall time of three runs.
"""

from __future__ import annotations

import argparse
import csv
import json
import math
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

from train import CLOCKS_MHZ, SHAPES, rows

REPOSITORY = Path(__file__).resolve().parents[1]
FIXTURES = REPOSITORY / "tests/fixtures"
# These are the numbers of curves, of readings and of runs.
SIZES = {"small": (10, 1_000, 10), "large": (2_000, 1_000_000, 100_000)}
ON_FILES = [
    "train curves.csv --out tree.json",
    "predict --model tree.json --params 135M",
    "compare curves.csv",
    "compare curves.csv --seeds 0 --html page.html --figures figures",
    "compare modes.csv --figures figures",
    "monitor trace.csv --html page.html",
    "history history.jsonl --html page.html",
]
ON_THE_BOARD = ["demo", "status", "doctor", "run -- true", "restore"]


def write_csv(path: Path, records: Iterable[dict[str, object]]) -> None:
    remaining = iter(records)
    first = next(remaining)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, first)
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(remaining)


def write_inputs(folder: Path, curves: int, readings: int, runs: int) -> None:
    draw = random.Random(1)
    write_csv(folder / "curves.csv", rows(curves, SHAPES[0]))
    modes = ({**row, "power_mode": mode} for mode in "AB" for row in rows(curves // 2, SHAPES[0]))
    write_csv(folder / "modes.csv", modes)
    trace: Iterable[dict[str, object]] = (
        {
            "time_s": index / 2,
            "power_w": round(20 + 5 * math.sin(index / 500) + draw.random(), 2),
            "gpu_mhz": draw.choice(CLOCKS_MHZ),
            "temp_c": round(50 + draw.random(), 1),
        }
        for index in range(readings)
    )
    write_csv(folder / "trace.csv", trace)
    record = json.loads((FIXTURES / "formats/history-v1.jsonl").read_text().splitlines()[0])
    with (folder / "history.jsonl").open("w") as file:
        for index in range(runs):
            started = datetime(2026, 1, 1) + timedelta(minutes=5 * index)
            print(json.dumps({**record, "started": f"{started.isoformat()}Z"}), file=file)


def seconds(binary: Path, folder: Path, line: str) -> float:
    def once() -> float:
        began_s = time.perf_counter()
        command = [str(binary), "--root", "board", *line.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - began_s

    return min(once() for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of jetgov")
    binary = parser.parse_args().binary.resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(FIXTURES / "boards/agx-orin-jp6", folder / "board")
        for size, counts in SIZES.items():
            write_inputs(folder, *counts)
            for line in ON_FILES + (ON_THE_BOARD if size == "small" else []):
                print(f"{size:6}{seconds(binary, folder, line):7.3f} s  {line}", flush=True)


if __name__ == "__main__":
    main()

"""Governs real fine-tuning in real time, and sets what `run` claims against the truth.

    python benches/real_time.py target/release/jetgov [--steps N] [-- FLAGS OF RUN]

examples/finetune.py trains on the CPU, unedited, with dynamic padding, batches grouped by length
and accumulation. This script plays a fixture board with a made-up curve: it stops the job for the
share of each moment that the pinned clock would cost, and feeds a lagging power sensor. The time
that the job was left to run gives what it would have taken under the stock governor.
"""

from __future__ import annotations

import argparse
import csv
import json
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
GPU = "sys/class/devfreq/17000000.gpu"
TOP_MHZ = 1300.5
# The fixture's other rails draw this, and its first has 20 V.
OTHER_RAILS_W = 6.0
SENSOR_LAG_S = 0.6
SENSOR_STEP_W = 0.2
PERIOD_S = 0.02
# A process is slower just after a stop, so it is stopped as often at the top clock too.
TOP_STRETCH = 1.15


def time_ratio(mhz: float) -> float:
    return 0.25 + 0.75 * TOP_MHZ / mhz


def power_w(mhz: float) -> float:
    return 19 + 24 * (mhz / TOP_MHZ) ** 5


def energy(mhz: float) -> float:
    return time_ratio(mhz) * power_w(mhz)


class Board:
    def __init__(self, root: Path) -> None:
        shutil.copytree(REPOSITORY / "tests/fixtures/boards/agx-orin-jp6", root)
        self.root = root
        table = (root / GPU / "available_frequencies").read_text().split()
        self.clocks_mhz = [int(clock) / 1e6 for clock in table]
        self.mhz = TOP_MHZ
        self.read_w = power_w(TOP_MHZ)
        self.time_s = self.running_s = self.energy_j = 0.0
        self.show()

    def follow_limits(self) -> None:
        """A busy GPU runs at its upper limit. A file is empty while it is being written."""
        text = (self.root / GPU / "max_freq").read_text()
        self.mhz = int(text) / 1e6 if text.strip() else self.mhz

    def pass_time(self, time_s: float, running_s: float) -> None:
        self.time_s += time_s
        self.running_s += running_s
        self.energy_j += power_w(self.mhz) * time_s
        self.read_w += (power_w(self.mhz) - self.read_w) * -math.expm1(-time_s / SENSOR_LAG_S)
        self.show()

    def show(self) -> None:
        counts = round((self.read_w - OTHER_RAILS_W) / SENSOR_STEP_W + random.gauss(0, 0.5))
        self.write("sys/class/hwmon/hwmon1/curr1_input", round(counts * SENSOR_STEP_W * 50))
        self.write(f"{GPU}/cur_freq", round(self.mhz * 1e6))

    def write(self, name: str, value: int) -> None:
        new = self.root / f"{name}.new"
        new.write_text(f"{value}\n")
        new.replace(self.root / name)


def write_texts(path: Path) -> None:
    words = (REPOSITORY / "examples/reviews.csv").read_text().replace(",", " ").split()
    words = [word for word in words if word.isalpha()]
    draw = random.Random(1)
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["text", "label"])
        for _ in range(20_000):
            length = max(3, round(draw.lognormvariate(math.log(50), 0.7)))
            rows.writerow([" ".join(draw.choices(words, k=length)), draw.randrange(2)])


def play(board: Board, run: subprocess.Popen[bytes], pid_file: Path) -> None:
    while not pid_file.exists() and run.poll() is None:
        time.sleep(0.001)
    job = int(pid_file.read_text())
    board.write(f"{GPU}/device/load", 990)
    owed_s, last_s = 0.0, time.perf_counter()
    while run.poll() is None:
        board.follow_limits()
        time.sleep(PERIOD_S)
        running_s = time.perf_counter() - last_s
        owed_s += running_s * (TOP_STRETCH * time_ratio(board.mhz) - 1)
        try:
            if owed_s > 0.001:
                os.kill(job, signal.SIGSTOP)
                time.sleep(owed_s)
            os.kill(job, signal.SIGCONT)
        except ProcessLookupError:
            return
        now_s = time.perf_counter()
        owed_s -= now_s - last_s - running_s
        board.pass_time(now_s - last_s, running_s)
        last_s = now_s


def report(board: Board, summary: dict[str, Any]) -> bool:
    best_mhz = min(board.clocks_mhz, key=energy)
    ended_mhz = (summary["gpu_hz"] or TOP_MHZ * 1e6) / 1e6
    regret_pct = 100 * (energy(ended_mhz) / energy(best_mhz) - 1)
    print(f"ended at {ended_mhz:g} MHz, {regret_pct:.2f}% above the best, {best_mhz:g} MHz")
    stock_s = TOP_STRETCH * board.running_s
    truths = {
        "saving": 100 * (1 - board.energy_j / (power_w(TOP_MHZ) * stock_s)),
        "slowdown": 100 * (board.time_s / stock_s - 1),
    }
    claim, is_true = summary["against_stock"], True
    if claim is None:
        sys.exit("it made no claim; give it more --steps")
    for name, truth in truths.items():
        said, margin = claim[f"{name}_pct"], claim[f"{name}_margin_pct"]
        print(f"{name}: claimed {said:.1f}% ± {margin:.1f}, truly {truth:.1f}%")
        is_true &= abs(said - truth) <= margin
    return is_true


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jetgov", type=Path)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("flags", nargs="*")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        board = Board(folder / "board")
        write_texts(folder / "texts.csv")
        command = [options.jetgov.resolve(), "--root", board.root, "--json", "run", *options.flags]
        command += ["--", "sh", "-c", 'echo $$ > pid.new; mv pid.new pid; exec "$@"', "sh"]
        command += [sys.executable, REPOSITORY / "examples/finetune.py", "--data", "texts.csv"]
        command += ["--model", "google/bert_uncased_L-2_H-128_A-2", "--max-length", "256"]
        command += ["--batch-size", "8", "--accumulation", "4", "--group-by-length"]
        command += ["--max-steps", str(options.steps)]
        variables = {**os.environ, "OMP_NUM_THREADS": "1", "TQDM_DISABLE": "1"}
        with subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE) as run:
            play(board, run, folder / "pid")
            summary = json.loads(run.communicate()[0])
    if not report(board, summary):
        sys.exit("the truth lies outside a margin, as it may in one run of twenty")


if __name__ == "__main__":
    main()

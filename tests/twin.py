"""Judges the real binary, in real time, on jobs that do more than one thing.

    python3 tests/twin.py target/debug/jetgov [CASE...]

It shares no code and no constant with jetgov or its simulator. Each job plays its own board: it
obeys the limits in a copy of a fixture's sysfs, and feeds the power sensor there. The job's twin
does the same work in virtual time with only a stock governor, which gives the true saving.
"""

from __future__ import annotations

import json
import math
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

FIXTURE = Path(__file__).resolve().parent / "fixtures/boards/agx-orin-jp6"
GPU = "sys/class/devfreq/17000000.gpu"
CLOCKS = sorted(map(int, (FIXTURE / GPU / "available_frequencies").read_text().split()))
# The fixture's other rails draw this much of the idle power, and its first has 20 V.
OTHER_RAILS_W = 6.0
IDLE_W = 8.5
SENSOR_LAG_S = 0.45
TICK_S = 0.01
# The stock governor moves by one clock this often: up under load, and down without.
RAMP_S = 0.012
# No margin excuses a claim that is further off than this.
WORST_ERROR_PCT = 9.0


@dataclass(frozen=True)
class Work:
    """The share of its time that follows the clock, and its power above idling."""

    follows: float
    steady_w: float
    switching_w: float

    def speed(self, clock: float) -> float:
        return 1 / (1 - self.follows + self.follows / clock)

    def power_w(self, clock: float) -> float:
        return IDLE_W + self.steady_w + self.switching_w * clock * (0.45 + 0.55 * clock) ** 2


MEMORY_BOUND = Work(0.3, 2, 30)
BALANCED = Work(0.6, 1, 33)
LIKES_THE_TOP = Work(1.0, 22, 6)


class Board:
    """The twin: a board in virtual time, whose limits nobody sets."""

    def __init__(self) -> None:
        self.now_s = self.energy_j = self.level = 0.0

    def limits(self) -> tuple[int, int]:
        return CLOCKS[0], CLOCKS[-1]

    def wait(self, time_s: float) -> float:
        return time_s

    def show(self, clock: int, power_w: float, time_s: float, is_busy: bool) -> None:
        pass

    def send(self, event: str, **fields: float) -> None:
        pass

    def clock(self) -> int:
        low, high = self.limits()
        self.level = min(max(self.level, CLOCKS.index(low)), CLOCKS.index(high))
        return CLOCKS[int(self.level)]

    def tick(self, clock: int, power_w: float, most_s: float, is_busy: bool) -> float:
        self.show(clock, power_w, 0, is_busy)
        time_s = self.wait(min(TICK_S, most_s))
        self.now_s += time_s
        self.energy_j += power_w * time_s
        self.level += (time_s if is_busy else -time_s) / RAMP_S
        self.show(clock, power_w, time_s, is_busy)
        return time_s

    def work(self, work: Work, top_s: float) -> None:
        while top_s > 1e-4:
            clock = self.clock()
            share = clock / CLOCKS[-1]
            speed = work.speed(share)
            top_s -= speed * self.tick(clock, work.power_w(share), top_s / speed, True)

    def idle(self, time_s: float) -> None:
        while time_s > 1e-4:
            clock = self.clock()
            time_s -= self.tick(clock, IDLE_W + 2 * clock / CLOCKS[-1], time_s, False)

    def train(self, work: Work, steps: int) -> None:
        for _ in range(steps):
            self.work(work, 0.2)
            self.send("step", tokens=1024)


class GovernedBoard(Board):
    def __init__(self, root: Path) -> None:
        super().__init__()
        self.root = root
        self.read_w = IDLE_W
        self.found = super().limits()
        self.shown: dict[str, int] = {}
        self.link = socket.socket(socket.AF_UNIX)
        self.link.connect(os.environ["JETGOV_SOCKET"])
        self.waited_until = time.monotonic()

    def limits(self) -> tuple[int, int]:
        low, high = ((self.root / GPU / f"{end}_freq").read_text() for end in ("min", "max"))
        # A file is empty while it is being written.
        if low.strip() and high.strip():
            self.found = int(low), int(high)
        return self.found

    def wait(self, time_s: float) -> float:
        """Gives the time that really passed, so a busy machine can't bend the figures."""
        since = self.waited_until
        time.sleep(max(0.0, since + time_s - time.monotonic()))
        self.waited_until = time.monotonic()
        return self.waited_until - since

    def show(self, clock: int, power_w: float, time_s: float, is_busy: bool) -> None:
        self.write(f"{GPU}/cur_freq", clock)
        self.write(f"{GPU}/device/load", 985 if is_busy else 0)
        if time_s:
            self.read_w -= (power_w - self.read_w) * math.expm1(-time_s / SENSOR_LAG_S)
            milliamps = (self.read_w - OTHER_RAILS_W + random.gauss(0, 0.15)) * 50
            self.write("sys/class/hwmon/hwmon1/curr1_input", 10 * round(milliamps / 10))

    def write(self, name: str, value: int) -> None:
        if self.shown.get(name) != value:
            self.shown[name] = value
            new = self.root / f"{name}.new"
            new.write_text(f"{value}\n")
            new.replace(self.root / name)

    def send(self, event: str, **fields: float) -> None:
        self.link.sendall(json.dumps({"event": event, **fields}).encode() + b"\n")


def checkpoints(board: Board) -> None:
    for _ in range(4):
        board.train(BALANCED, 75)
        board.send("pause")
        board.idle(8)


def an_evaluation_that_likes_the_top_clock(board: Board) -> None:
    for _ in range(3):
        board.train(MEMORY_BOUND, 75)
        board.work(LIKES_THE_TOP, 14)


def a_curve_that_changes(board: Board) -> None:
    board.train(MEMORY_BOUND, 200)
    board.train(LIKES_THE_TOP, 200)


def training_and_then_serving(board: Board) -> None:
    board.train(BALANCED, 200)
    for _ in range(150):
        began_s = board.now_s
        board.work(LIKES_THE_TOP, 0.15)
        board.send("request", latency_s=board.now_s - began_s)
        board.idle(0.15)


def a_camera(board: Board) -> None:
    began_s = board.now_s
    for frame in range(1, 700):
        board.work(MEMORY_BOUND, 0.05)
        board.send("frame")
        board.idle(began_s + frame / 10 - board.now_s)


@dataclass(frozen=True)
class Case:
    job: Callable[[Board], None]
    least_saving_pct: float
    flags: tuple[str, ...] = ()


CASES = {
    case.job.__name__: case
    for case in [
        Case(checkpoints, 10),
        Case(an_evaluation_that_likes_the_top_clock, 12),
        Case(a_curve_that_changes, 8),
        Case(training_and_then_serving, 4, ("--latency-target", "400ms")),
        Case(a_camera, 15),
    ]
}


def play(name: str, root: Path) -> None:
    board = GovernedBoard(root)
    board.send("start")
    CASES[name].job(board)
    (root / "energy_j").write_text(str(board.energy_j))


def judge(jetgov: str, name: str) -> bool:
    case, twin = CASES[name], Board()
    case.job(twin)
    with tempfile.TemporaryDirectory() as folder:
        root = shutil.copytree(FIXTURE, f"{folder}/board")
        command = [jetgov, "--root", root, "--json", "run", *case.flags]
        command += ["--", sys.executable, __file__, "--play", name, root]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        if run.returncode:
            sys.exit(f"{name}: {run.stderr}")
        true_pct = 100 * (1 - float(Path(root, "energy_j").read_text()) / twin.energy_j)
    claim = json.loads(run.stdout)["against_stock"] or {}
    said_pct, margin = (claim.get(key, math.nan) for key in ("saving_pct", "saving_margin_pct"))
    # One claim in twenty may miss its margin, which a check must not stumble over.
    is_true = abs(said_pct - true_pct) <= min(2 * margin, WORST_ERROR_PCT)
    holds = true_pct >= case.least_saving_pct and is_true
    verdict = "holds" if holds else f"FAILS\n{run.stderr}"
    print(f"{name}: saved {true_pct:.1f}%, claimed {said_pct:.1f}% ± {margin:.1f}; {verdict}")
    return holds


def main() -> None:
    jetgov, *names = sys.argv[1:]
    if jetgov == "--play":
        return play(names[0], Path(names[1]))
    with ThreadPoolExecutor(len(CASES)) as pool:
        verdicts = list(pool.map(lambda name: judge(jetgov, name), names or CASES))
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()

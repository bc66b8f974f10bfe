#!/usr/bin/env python3
"""Kills the real processes at random moments, and counts the boards that are left stuck.

Usage: benches/soak.py target/release/jetgov [--kills 1000] [--seed 0]
The board is a fixture of plain files. The seed fixes each kill's target, signal and moment, which
the scheduler then blurs. Exits 1 if a board is stuck, a finished row is lost, or a job dies of a
SIGKILL that was not meant for it. Times are reported against the target of 1 s, and fail nothing.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGKILL, SIGTERM, Signals, default_int_handler
from signal import signal as set_handler
from typing import Callable, NamedTuple

FIXTURE = Path(__file__).resolve().parents[1] / "tests/fixtures/boards/agx-orin-jp6"
GPU = "sys/class/devfreq/17000000.gpu"
# Neither end of the table, so that a reset to the full range does not pass for a restore.
FOUND = ("408000000", "1224000000")
PATIENCE_S = 10
TARGETS = ["run", "collect", "service", "job", "everything"]
# Windows this short make the clock switch so often that kills land between two writes.
SWEEP = "collect --out mine.csv --repeats 100 --warm-up 0s --settle 0s --window 1ms"
JOB = """
import os, socket, time
with open("job.new", "w") as file: file.write(str(os.getpid()))
os.rename("job.new", "job")
try:
    governor = socket.socket(socket.AF_UNIX)
    governor.connect(os.environ["JETGOV_SOCKET"])
    while True:
        governor.sendall(b'{"event":"step","tokens":1}\\n')
        time.sleep(0.001)
except (KeyError, OSError):
    time.sleep(60)
"""


class Result(NamedTuple):
    was_pinned: bool
    back_after_s: float
    fault: str | None


def eventually(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


def stat(pid: int) -> list[str]:
    """A process's state, its parent and so on; nothing if it is dead."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        if fields and fields[0] != "Z":
            return fields
    return []


class Board:
    def __init__(self, binary: Path, root: Path) -> None:
        self.binary, self.root = binary, root
        self.started: list[subprocess.Popen[bytes]] = []
        shutil.copytree(FIXTURE, root, dirs_exist_ok=True)
        for bound, clock in zip(("min", "max"), FOUND):
            (root / GPU / f"{bound}_freq").write_text(clock)

    def read(self, file: str) -> str:
        with contextlib.suppress(FileNotFoundError):
            return (self.root / file).read_text()
        return ""

    def limits(self) -> tuple[str, str]:
        return self.read(f"{GPU}/min_freq").strip(), self.read(f"{GPU}/max_freq").strip()

    def start(self, line: str, *job: str, program: Path | None = None) -> subprocess.Popen[bytes]:
        command = [str(program or self.binary), "--root", str(self.root), *line.split(), *job]
        with (self.root / "log").open("a") as log:
            process = subprocess.Popen(
                command,
                cwd=self.root,
                env={"TMPDIR": str(self.root)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.started.append(process)
        return process

    def processes(self) -> list[int]:
        """All that descend from those started here, guardians included: they share a session."""
        sessions = {str(process.pid) for process in self.started}
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [pid for pid in pids if sessions.intersection(stat(pid)[3:4])]

    def kill_everything(self) -> None:
        # Newest first, so that a guardian dies before it can learn of its owner's death.
        while pids := self.processes():
            for pid in sorted(pids, reverse=True):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, SIGKILL)
        for process in self.started:
            process.wait()


def kill_once(board: Board, target: str, rng: random.Random) -> Result:
    signal: Signals = rng.choice([SIGINT, SIGTERM, SIGHUP, SIGKILL, SIGKILL, SIGKILL])
    if target == "everything":
        signal = SIGKILL
    kind = target if target in ("run", "collect") else rng.choice(["run", "collect"])
    with_service = target == "service" or rng.random() < 0.3
    is_early, delay_s = rng.random() < 0.2, rng.uniform(0, 0.03)
    if with_service:
        service = board.start("", program=board.binary.with_name("jetgovd"))
        eventually(lambda: "listening" in board.read("log"))
    line = SWEEP if kind == "collect" else f"run --fixed {rng.choice([306, 612, 1224])}MHz"
    command = board.start(line, "--", sys.executable, "-I", "-S", "-c", JOB)
    # An early kill lands in jetgov's own start, but a service's must find it in use.
    if not is_early or target in ("job", "service"):
        if not eventually(lambda: board.read("job") and board.limits() != FOUND):
            return Result(False, 0, "the clock was never set")
    time.sleep(delay_s)

    job, rows = int(board.read("job") or 0), board.read("mine.csv")
    was_pinned, killed_at = board.limits() != FOUND, time.monotonic()
    if target == "everything":
        board.kill_everything()
        killed_at = time.monotonic()
        board.start("restore").wait()
    elif target == "service":
        # SIGHUP only reloads it.
        service.send_signal(SIGKILL if signal == SIGHUP else signal)
        service.wait()
    else:
        os.kill(job if target == "job" else command.pid, signal)
        try:
            command.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            return Result(was_pinned, PATIENCE_S, f"{kind} outlived {signal.name}")
    journal = board.root / "run/jetgov/journal.json"
    is_back = eventually(lambda: not journal.exists() and board.limits() == FOUND)
    back_after_s = time.monotonic() - killed_at

    fault = None
    must_live = target == "service" or (target in ("run", "collect") and signal == SIGKILL)
    if not is_back:
        fault = f"stuck at {board.limits()}"
    elif not board.read("mine.csv").startswith(rows):
        fault = "a row was lost"
    elif job and must_live and not stat(job):
        fault = "the job died"
    return Result(was_pinned, back_after_s, fault and f"{fault} after {signal.name}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a build of jetgov, with its jetgovd beside it")
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument(
        "--seed", type=int, default=0, help="of the first kill; the next has one more"
    )
    args = parser.parse_args()

    # Under `&` or nohup these are ignored, which the children would inherit.
    for ignored in (SIGINT, SIGHUP):
        set_handler(ignored, default_int_handler)

    results = defaultdict(list)
    for seed in range(args.seed, args.seed + args.kills):
        target = TARGETS[seed % len(TARGETS)]
        # In memory, as /sys and /run are.
        with tempfile.TemporaryDirectory(dir="/dev/shm") as root:
            board = Board(args.binary.resolve(), Path(root))
            try:
                result = kill_once(board, target, random.Random(seed))
            finally:
                board.kill_everything()
            if result.fault:
                print(f"seed {seed}, {target}: {result.fault}\n{board.read('log')[-500:]}")
        results[target].append(result)
        results["all"].append(result)

    print(f"{'killed':<12}{'kills':>6}{'pinned':>8}{'stuck':>7}{'faults':>8}", end="")
    print(f"{'median ms':>11}{'worst ms':>10}{'over 1 s':>10}")
    for target in filter(results.get, [*TARGETS, "all"]):
        faults = [result.fault for result in results[target] if result.fault]
        stuck = sum(fault.startswith("stuck") for fault in faults)
        ms = [result.back_after_s * 1e3 for result in results[target] if result.was_pinned]
        print(
            f"{target:<12}{len(results[target]):6}{len(ms):8}{stuck:7}{len(faults) - stuck:8}"
            f"{statistics.median(ms or [0]):11.1f}{max(ms, default=0):10.1f}"
            f"{sum(each > 1000 for each in ms):10}"
        )
    return int(any(result.fault for result in results["all"]))


if __name__ == "__main__":
    sys.exit(main())

"""A made-up Jetson in a folder, and jobs that pretend to run on it. It is for trying jetgov.

    export JETGOV_ROOT=$PWD/board
    python3 virtual.py board
    jetgov run -- python3 virtual.py train --model small-decoder
    jetgov run -- python3 virtual.py camera

The folder has the files that jetgov uses on a real board. A job obeys the limits that it finds
there, and writes what the power sensor would read. It only sleeps, so one job runs at a time.
Every figure here is invented, and says nothing of what a real board saves.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import random
import signal
import socket
import sys
import time
from pathlib import Path
from typing import NamedTuple

GPU = "sys/class/devfreq/17000000.gpu"
SENSOR = "sys/class/hwmon/hwmon0"
HEAT = "sys/class/thermal/thermal_zone0"
CLOCKS_HZ = [mhz * 1_000_000 for mhz in (306, 408, 510, 612, 714, 816, 918, 1020)]
SUPPLY_V = 5.0
IDLE_W = 4.0
SENSOR_LAG_S = 0.4
TICK_S = 0.01


class Mode(NamedTuple):
    """A power mode caps the clock. A low one also switches cores off, which slows all work."""

    top_hz: int
    slowness: float
    spared_w: float


MODES = {"MAXN": Mode(CLOCKS_HZ[-1], 1.0, 0.0), "15W": Mode(CLOCKS_HZ[4], 1.15, 1.2)}


class Work(NamedTuple):
    """Its time at the top clock, the share of that which follows the clock, and its power."""

    top_s: float
    follows: float
    steady_w: float
    switching_w: float


# The decoders wait for memory, so a low clock hardly slows them. The encoders keep the GPU busy.
MODELS = {
    "small-encoder": ("encoder", 30_000_000, Work(0.06, 0.85, 4.0, 10.0)),
    "medium-encoder": ("encoder", 110_000_000, Work(0.08, 0.90, 4.5, 12.0)),
    "large-encoder": ("encoder", 340_000_000, Work(0.10, 0.95, 5.0, 14.0)),
    "huge-encoder": ("encoder", 700_000_000, Work(0.11, 0.95, 5.0, 15.0)),
    "small-decoder": ("decoder", 70_000_000, Work(0.06, 0.30, 1.0, 13.0)),
    "medium-decoder": ("decoder", 135_000_000, Work(0.08, 0.33, 1.0, 14.0)),
    "large-decoder": ("decoder", 360_000_000, Work(0.10, 0.35, 1.5, 16.0)),
    "huge-decoder": ("decoder", 600_000_000, Work(0.11, 0.38, 1.5, 17.0)),
    "new-decoder": ("decoder", 200_000_000, Work(0.09, 0.34, 1.2, 15.0)),
}
DETECTOR = Work(0.025, 0.8, 1.5, 14.0)


def write(path: Path, text: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def update(path: Path, number: int) -> None:
    """One write of a fixed width is quick, and jetgov never reads half of it."""
    file = os.open(path, os.O_WRONLY)
    os.write(file, f"{number:<12}\n".encode())
    os.close(file)


def make_board(root: Path, mode: str) -> None:
    modes = (
        f"< POWER_MODEL ID={index} NAME={name} >\nGPU MIN_FREQ 0\nGPU MAX_FREQ {it.top_hz}"
        for index, (name, it) in enumerate(MODES.items())
    )
    files = {
        "proc/device-tree/compatible": "jetgov,virtual",
        "etc/nvpmodel.conf": "\n".join(modes),
        "var/lib/nvpmodel/status": f"pmode:{list(MODES).index(mode):04}",
        f"{GPU}/available_frequencies": " ".join(map(str, CLOCKS_HZ)),
        f"{GPU}/governor": "nvhost_podgov",
        f"{GPU}/min_freq": CLOCKS_HZ[0],
        f"{GPU}/max_freq": MODES[mode].top_hz,
        f"{SENSOR}/name": "ina3221",
        f"{SENSOR}/in1_label": "VDD_IN",
        f"{SENSOR}/in1_input": round(1000 * SUPPLY_V),
        f"{HEAT}/type": "gpu-thermal",
        **dict.fromkeys((f"{SENSOR}/curr1_input", f"{HEAT}/temp"), 0),
        **dict.fromkeys((f"{GPU}/cur_freq", f"{GPU}/device/load"), 0),
    }
    for name, text in files.items():
        write(root / name, text)
    Board(root).rest()
    print(f"A virtual board in the power mode {mode} is in {root}")


class Board:
    def __init__(self, root: Path) -> None:
        self.root = root
        mode_id = int((root / "var/lib/nvpmodel/status").read_text().split(":")[1])
        self.mode = list(MODES.values())[mode_id]
        self.idle_w = self.read_w = IDLE_W - self.mode.spared_w
        self.limits = [CLOCKS_HZ[0], self.mode.top_hz]
        # The stock governor's own wish, as a place in the table. It climbs fast and falls slowly.
        self.level = 0.0
        self.now_s = time.monotonic()

    def clock_hz(self) -> int:
        for end, name in enumerate(("min_freq", "max_freq")):
            # A file is empty while it is being written.
            self.limits[end] = int((self.root / GPU / name).read_text() or self.limits[end])
        low, high = (CLOCKS_HZ.index(limit) for limit in self.limits)
        self.level = min(max(self.level, low), high + 0.99)
        return CLOCKS_HZ[int(self.level)]

    def show(self, clock_hz: int, is_busy: bool) -> None:
        read_ma = 1000 * random.gauss(self.read_w, 0.03) / SUPPLY_V
        update(self.root / SENSOR / "curr1_input", round(read_ma))
        update(self.root / HEAT / "temp", round(1000 * (42 + 0.3 * self.read_w)))
        update(self.root / GPU / "cur_freq", clock_hz)
        update(self.root / GPU / "device/load", 950 if is_busy else 0)

    def spend(self, time_s: float, clock_hz: int, power_w: float, is_busy: bool) -> None:
        self.read_w += (power_w - self.read_w) * -math.expm1(-time_s / SENSOR_LAG_S)
        self.level += time_s * (60 if is_busy else -10)
        self.show(clock_hz, is_busy)
        self.now_s += time_s
        time.sleep(max(0.0, self.now_s - time.monotonic()))

    def do(self, work: Work) -> None:
        left_s = work.top_s * self.mode.slowness * random.gauss(1, 0.01)
        while left_s > 1e-5:
            clock_hz = self.clock_hz()
            share = clock_hz / CLOCKS_HZ[-1]
            stretch = 1 - work.follows + work.follows / share
            # The voltage rises with the clock, and the power with the voltage's square.
            switching_w = work.switching_w * share * (0.4 + 0.6 * share) ** 2
            time_s = min(TICK_S, left_s * stretch)
            self.spend(time_s, clock_hz, self.idle_w + work.steady_w + switching_w, True)
            left_s -= time_s / stretch

    def idle_until(self, end_s: float) -> None:
        while self.now_s < end_s:
            clock_hz = self.clock_hz()
            power_w = self.idle_w + clock_hz / CLOCKS_HZ[-1]
            self.spend(min(TICK_S, end_s - self.now_s + 1e-6), clock_hz, power_w, False)

    def rest(self) -> None:
        self.read_w = self.idle_w
        self.show(self.clock_hz(), False)


class Link:
    """Reports to jetgov, as its hook does for a real PyTorch job."""

    def __init__(self, root: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError):
            self.socket.connect(os.environ.get("JETGOV_SOCKET", f"{root}/run/jetgov/jetgov.sock"))

    def send(self, event: str, **fields: object) -> None:
        with contextlib.suppress(OSError):
            self.socket.sendall(json.dumps({"event": event, **fields}).encode() + b"\n")


def train(board: Board, link: Link, model: str, steps: int) -> None:
    architecture, params, work = MODELS[model]
    workload = {"model": model, "architecture": architecture, "params": params}
    link.send("start", workload=workload, total_steps=steps)
    for _ in range(steps):
        board.do(work)
        link.send("step", tokens=1024)


def camera(board: Board, link: Link, fps: float, seconds: float) -> None:
    began_s = board.now_s
    while board.now_s < began_s + seconds:
        board.idle_until(began_s + (math.floor((board.now_s - began_s) * fps) + 1) / fps)
        board.do(DETECTOR)
        link.send("frame")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    making = commands.add_parser("board", help="make the board, or switch its power mode")
    making.add_argument("--mode", choices=MODES, default="MAXN")
    training = commands.add_parser("train", help="pretend to fine-tune a model")
    training.add_argument("--model", choices=MODELS, default="new-decoder")
    training.add_argument("--steps", type=int, default=400)
    detecting = commands.add_parser("camera", help="pretend to run a detector on a camera")
    detecting.add_argument("--fps", type=float, default=15)
    detecting.add_argument("--seconds", type=float, default=60)
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    root = Path(os.environ.get("JETGOV_ROOT") or "/").resolve()
    name = root / "proc/device-tree/compatible"
    is_virtual = name.is_file() and b"virtual" in name.read_bytes()
    # It must never write over a real board's files.
    if not is_virtual and (options.command != "board" or any(root.glob("*"))):
        sys.exit("set JETGOV_ROOT to a new folder, and run `python3 virtual.py board` first")
    if options.command == "board":
        make_board(root, options.mode)
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    board, link = Board(root), Link(root)
    with contextlib.suppress(KeyboardInterrupt):
        if options.command == "train":
            train(board, link, options.model, options.steps)
        else:
            camera(board, link, options.fps, options.seconds)
    board.rest()


if __name__ == "__main__":
    main()

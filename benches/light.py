#!/usr/bin/env python3
"""Measures what the service costs, on a fixture AGX Orin, and prints it as a table.

Usage: benches/light.py target/release/jetgovd [--zeus PYTHON] [--flags='--fixed 612MHz']
It stands in for systemd, with the unit's watchdog. Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import re
import select
import shlex
import shutil
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]
GPU = "sys/class/devfreq/17000000.gpu"
WORKLOAD = {"architecture": "decoder", "params": 134516160, "batch_size": 32, "seq_len": 128}
START = json.dumps({"event": "start", "workload": WORKLOAD}).encode() + b"\n"
# Too vague to be remembered, so that each start sets a clock.
VAGUE_START = b'{"event":"start","workload":{"architecture":"decoder"}}\n'
STEP = b'{"event":"pass","rows":32,"tokens":4096}\n{"event":"step","tokens":4096}\n'
STEP_S = 0.1
STARTS = 500
MOST_DATA_MB = 1.5
MOST_CORE_PCT = 0.3
MOST_RECORDING_PCT = 0.1
MOST_MB = 8
# A search is over by then. On a fixture every clock costs the same, which makes it longest.
SEARCH_S = 120
# What a read of a real INA3221's file costs the CPU. A fixture's file is nearly free.
SENSOR_READ_CPU_S = 55e-6
IN_CLOSE_WRITE, IN_CLOSE_NOWRITE, IN_OPEN = 0x08, 0x10, 0x20


class Row(NamedTuple):
    what: str
    measured: str
    target: str = ""
    is_met: bool = True


class Watch:
    """Counts the times that files in some folders are closed in one way, through inotify."""

    def __init__(self, folders: list[Path], closing: int) -> None:
        libc = ctypes.CDLL(None)
        self.fd, self.closing = libc.inotify_init(), closing
        for folder in folders:
            # The kernel merges equal neighbours, so the opens are there to keep closes apart.
            mask = closing | (IN_OPEN if closing == IN_CLOSE_NOWRITE else 0)
            if libc.inotify_add_watch(self.fd, bytes(folder), mask) < 0:
                sys.exit(f"cannot watch {folder}; raise the fs.inotify limits")

    def count(self, timeout_s: float = 0) -> int:
        """Since the last call."""
        count = 0
        while select.select([self.fd], [], [], 0 if count else timeout_s)[0]:
            events, at = os.read(self.fd, 1 << 16), 0
            while at < len(events):
                _, mask, _, name_bytes = struct.unpack_from("iIII", events, at)
                count += bool(mask & self.closing)
                at += 16 + name_bytes
        return count


class Service:
    def __init__(self, root: Path, pid: int, systemd: socket.socket) -> None:
        self.root, self.proc, self.systemd = root, Path(f"/proc/{pid}"), systemd
        self.clock_writes = Watch([root / GPU], IN_CLOSE_WRITE)

    def memory_mb(self, key: str) -> float:
        return field(self.proc / "status", key) * 1024 / 1e6

    def wake_ups(self) -> int:
        return sum(field(task, "voluntary_ctxt_switches") for task in self.tasks("status"))

    def cpu_s(self) -> float:
        return sum(int(task.read_text().split()[0]) for task in self.tasks("schedstat")) / 1e9

    def tasks(self, file: str) -> Iterator[Path]:
        return self.proc.glob(f"task/*/{file}")

    def watchdog_notices(self) -> int:
        count = 0
        while select.select([self.systemd], [], [], 0)[0]:
            count += b"WATCHDOG=1" in self.systemd.recv(4096)
        return count

    def start_job(self, start: bytes = START) -> socket.socket:
        job = socket.socket(socket.AF_UNIX)
        job.connect(str(self.root / "run/jetgov/jetgov.sock"))
        job.sendall(start)
        return job

    def await_clock(self, pinned: bool) -> None:
        while self.clock_writes.count(timeout_s=10):
            low, high = ((self.root / GPU / f"{end}_freq").read_text() for end in ("min", "max"))
            if low and high and (low == high) == pinned:
                return
        sys.exit(f"the clock was not {'pinned' if pinned else 'put back'} within 10 s")


def field(status: Path, key: str) -> int:
    return int(status.read_text().partition(f"\n{key}:")[2].split()[0])


@contextmanager
def serve(binary: Path, flags: list[str]) -> Iterator[Service]:
    unit = (REPOSITORY / "deploy/jetgov.service").read_text()
    (watchdog_s,) = re.findall(r"^WatchdogSec=(\d+)$", unit, re.MULTILINE)
    # In memory, as /sys and /run are.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        root = Path(folder) / "board"
        shutil.copytree(REPOSITORY / "tests/fixtures/boards/agx-orin-jp6", root)
        (root / "etc/group").write_text(f"jetgov:x:{os.getgid()}:\n")
        systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        systemd.bind(f"{folder}/notify")
        systemd.settimeout(10)
        env = {"NOTIFY_SOCKET": f"{folder}/notify", "WATCHDOG_USEC": f"{watchdog_s}000000"}
        command = [str(binary.resolve()), "--root", str(root), *flags]
        with open(f"{folder}/log", "wb") as log:
            shell = ["/bin/sh", "-c", 'WATCHDOG_PID=$$ exec "$@"', "sh"]
            process = subprocess.Popen([*shell, *command], env=env, stderr=log)
        try:
            systemd.recv(4096)
            yield Service(root, process.pid, systemd)
        except OSError:
            sys.exit(f"the service does not answer; its log:\n{Path(folder, 'log').read_text()}")
        finally:
            process.terminate()
            process.wait()


def idle(service: Service, window_s: float) -> Iterator[Row]:
    time.sleep(1)
    service.watchdog_notices()
    before = service.wake_ups()
    time.sleep(window_s)
    wake_ups, notices = service.wake_ups() - before, service.watchdog_notices()
    memory_mb, data_mb = service.memory_mb("VmRSS"), service.memory_mb("RssAnon")
    memory = f"{memory_mb:.2f} MB, of which {data_mb:.2f} MB is data"
    yield Row("Resident memory, no job", memory, f"{MOST_DATA_MB} MB data", data_mb <= MOST_DATA_MB)
    yield Row(
        f"Wake-ups in {window_s:g} s, no job",
        f"{wake_ups}, of which {notices} for the watchdog",
        "the watchdog's only",
        wake_ups <= notices,
    )


def step(service: Service, job: socket.socket) -> None:
    time.sleep(STEP_S)
    service.watchdog_notices()
    job.sendall(STEP)


def share_of_core(
    service: Service, what: str, window_s: float, pause: Callable[[], None], most_pct: float
) -> Row:
    names = (service.root / "sys/class/hwmon").glob("*/name")
    chips = [name.parent for name in names if name.read_text().strip() == "ina3221"]
    sensors, reads = Watch(chips, IN_CLOSE_NOWRITE), 0
    started, cpu_before_s = time.monotonic(), service.cpu_s()
    while (elapsed_s := time.monotonic() - started) < window_s:
        pause()
        reads += sensors.count()
    own_pct = 100 * (service.cpu_s() - cpu_before_s) / elapsed_s
    sensor_pct = 100 * reads * SENSOR_READ_CPU_S / elapsed_s
    return Row(
        f"Share of a core {what}",
        f"{own_pct + sensor_pct:.2f}%: {own_pct:.2f}% measured, and {sensor_pct:.2f}% charged "
        f"for {reads / elapsed_s:.0f} sensor reads a second",
        f"{most_pct}%",
        own_pct + sensor_pct <= most_pct,
    )


def settled(service: Service, window_s: float) -> Iterator[Row]:
    with service.start_job() as job:
        service.await_clock(pinned=True)
        started = time.monotonic()
        while time.monotonic() - started < SEARCH_S:
            step(service, job)
        what = "once settled, checks included"
        share = share_of_core(service, what, window_s, lambda: step(service, job), MOST_CORE_PCT)
        data_mb, peak_mb = service.memory_mb("RssAnon"), service.memory_mb("VmHWM")
    time.sleep(1)
    service.clock_writes.count()
    memories = [("Data, one job", data_mb, MOST_DATA_MB), ("Peak, with code", peak_mb, MOST_MB)]
    for what, used_mb, most_mb in memories:
        yield Row(what, f"{used_mb:.2f} MB", f"{most_mb} MB", used_mb <= most_mb)
    yield share


def standing(binary: Path, flags: str, window_s: float, most_pct: float) -> Row:
    with serve(binary, flags.split()) as service:
        time.sleep(5)
        what = f"on an idle board, for {flags}"
        return share_of_core(service, what, window_s, lambda: time.sleep(1), most_pct)


def starts(service: Service) -> Iterator[Row]:
    times_ms = []
    for _ in range(STARTS):
        time.sleep(0.02)
        started = time.perf_counter()
        with service.start_job(VAGUE_START):
            service.await_clock(pinned=True)
            times_ms.append(1e3 * (time.perf_counter() - started))
        service.await_clock(pinned=False)
    tail_ms = statistics.quantiles(times_ms, n=100)[-1]
    yield Row(
        f"Start event to clock write, {STARTS} jobs",
        f"median {statistics.median(times_ms):.2f} ms, 99th percentile {tail_ms:.2f} ms, "
        f"worst {max(times_ms):.2f} ms",
        "5 ms",
        tail_ms <= 5,
    )


def zeus(python: Path) -> Iterator[Row]:
    """The quickest of three imports, without the interpreter's own start."""
    script = (
        "import time; started = time.perf_counter(); from zeus.monitor import ZeusMonitor;"
        "time_s = time.perf_counter() - started; import resource, importlib.metadata as packages;"
        "print(time_s, resource.getrusage(0).ru_maxrss, packages.version('zeus'))"
    )
    command = [str(python), "-c", script]
    runs = [subprocess.check_output(command, text=True).split()[-3:] for _ in range(3)]
    time_s, memory_kib, version = min(runs, key=lambda run: float(run[0]))
    measured = f"{int(memory_kib) * 1024 / 1e6:.0f} MB and {float(time_s):.1f} s"
    yield Row(f"For scale: importing Zeus {version}'s monitor", measured)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of jetgovd")
    parser.add_argument("--zeus", type=Path, metavar="PYTHON", help="one that has Zeus installed")
    parser.add_argument("--flags", default="", help="for jetgovd")
    parser.add_argument("--window", type=float, default=60, metavar="SECONDS")
    args = parser.parse_args()

    with serve(args.binary, shlex.split(args.flags)) as service:
        rows = [*idle(service, args.window), *settled(service, 3 * args.window), *starts(service)]
    for flags in "--power-budget 25W --power-budget-always", "--max-temp 70C":
        rows.append(standing(args.binary, flags, args.window / 2, MOST_CORE_PCT))
    rows.append(standing(args.binary, "--record-board", args.window, MOST_RECORDING_PCT))
    if args.zeus:
        rows += zeus(args.zeus)
    print("| | measured | target |\n|---|---|---|")
    for row in rows:
        print(f"| {row.what} | {row.measured} | {row.target}{'' if row.is_met else ', missed'} |")
    print(f"load average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores", file=sys.stderr)
    return 0 if all(row.is_met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())

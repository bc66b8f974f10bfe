"""A fixture board in a temporary folder, and real jetgov processes on it."""

import contextlib
import csv
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BERT = "google/bert_uncased_L-2_H-128_A-2"
PYTHIA = "EleutherAI/pythia-14m"
EXAMPLES = REPOSITORY / "examples"
FINETUNE = (EXAMPLES / "finetune.py", "--data", EXAMPLES / "reviews.csv")

# The board is an AGX Orin in its 50 W mode. Its clocks are in MHz.
CLOCKS = [306, 408, 510, 612, 714, 816]
FREE = (306, 816)
GROUP_ID = 61002
QUICK = ("--repeats", 1, "--warm-up", "0s", "--settle", "0s", "--window", "100ms")
PATIENCE_S = 300

# Other users can't reach a Python under root's home. This job needs only the system's.
LIGHT_JOB = (
    "/usr/bin/python3",
    "-c",
    """
import sys, time
from jetgov._link import Link
link = Link()
link.start({"architecture": "decoder"})
for _ in range(int(sys.argv[1])):
    time.sleep(0.01)
    link.step(100)
""",
)


def _can_unshare():
    probe = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "setpriv", "--version"]
    has_tools = all(map(shutil.which, ("unshare", "setpriv", LIGHT_JOB[0])))
    return (
        has_tools
        and os.geteuid() == 0
        and subprocess.run(probe, capture_output=True).returncode == 0
    )


needs_root = pytest.mark.skipif(
    not _can_unshare(), reason="needs root, namespaces, util-linux and /usr/bin/python3"
)


def eventually(probe):
    deadline_s = time.monotonic() + PATIENCE_S
    while not probe():
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.005)


class Board:
    def __init__(self, root, binary):
        self.root = root
        shutil.copytree(REPOSITORY / "tests/fixtures/boards/agx-orin-jp7", root)
        (root / "etc/group").write_text(f"jetgov:x:{GROUP_ID}:\n")
        self.gpu = root / "sys/class/devfreq/17000000.gpu"
        self.work = root / "work"
        self.work.mkdir()
        # A copy, which every user can reach.
        self.binary = shutil.copy(binary, root)
        self._processes = []

    def start(self, *arguments, under=()):
        """jetgov, by way of the command `under`."""
        return self.spawn(*under, self.binary, "--root", self.root, *arguments)

    def spawn(self, *words):
        process = Process(words, self.work, self.root / f"log{len(self._processes)}")
        self._processes.append(process)
        return process

    def json(self, *arguments, under=(), status=0):
        process = self.start("--json", *arguments, under=under)
        assert process.wait() == status, process.log
        return json.loads(process.stdout)

    def service(self):
        service = self.start("govern")
        service.until(lambda: "listening on" in service.log)
        return service

    @property
    def limits(self):
        """A limit is 0 while it is being written."""
        texts = [(self.gpu / name).read_text() for name in ("min_freq", "max_freq")]
        return tuple(int(text or 0) / 1e6 for text in texts)

    def rows(self):
        with (self.work / "mine.csv").open() as file:
            return list(csv.DictReader(file))

    def close(self):
        for process in self._processes:
            process.kill()


class Process:
    def __init__(self, words, folder, log):
        self._stdout, self._stderr = log.with_suffix(".out"), log.with_suffix(".err")
        unset = ("SUDO_UID", "NOTIFY_SOCKET", "JETGOV_SOCKET", "PYTHONPATH")
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            self.child = subprocess.Popen(
                list(map(str, words)),
                env={name: value for name, value in os.environ.items() if name not in unset},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    @property
    def stdout(self):
        return self._stdout.read_text()

    @property
    def log(self):
        return self._stderr.read_text(errors="replace")

    def wait(self):
        return self.child.wait(PATIENCE_S)

    def until(self, probe):
        """Fails at once if the process ends first."""
        eventually(lambda: probe() or self.child.poll() is not None)
        assert self.child.poll() is None or probe(), self.log

    def kill(self):
        if self.child.poll() is None:
            self.child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.child.wait(10)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()

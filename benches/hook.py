"""What the Python hook adds to a pass that is a whole training step, and to Python's start.

    python benches/hook.py

The model does no arithmetic, so that microseconds show, but calls as many submodules as BERT-base
does. Another process reads the socket. Rounds with and without the hook alternate.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable, Iterator

import torch
from transformers import TrainerControl
from transformers.trainer_callback import CallbackHandler, DefaultFlowCallback

SOURCE = Path(__file__).resolve().parents[1] / "python"
sys.path.insert(0, str(SOURCE))

import jetgov  # noqa: E402

TARGET_US = 100
SUBMODULES = 220
ROUNDS = 41
STEPS = 200

READER = """
import socket, sys
listener = socket.socket(fileno=int(sys.argv[1]))
while True:
    with listener.accept()[0].makefile("rb") as lines:
        print(sum(b'"pass"' in line for line in lines), flush=True)
"""


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.layers = torch.nn.ModuleList(torch.nn.Identity() for _ in range(SUBMODULES))

    def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            layer(input_ids)
        return self.weight.sum()


Step = Callable[[], None]


@contextlib.contextmanager
def plain_loop(hooked: bool) -> Iterator[Step]:
    model, ids = Model(), torch.ones(16, 128, dtype=torch.long)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def step() -> None:
        model(input_ids=ids).backward()
        optimizer.step()

    with jetgov.training() if hooked else contextlib.nullcontext():
        yield step


@contextlib.contextmanager
def trainer(hooked: bool) -> Iterator[Step]:
    """The Trainer's own dispatch of a step's events, with the global hooks on as under `run`."""
    model, ids = Model(), torch.ones(16, 128, dtype=torch.long)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    handler = CallbackHandler([DefaultFlowCallback], model, None, optimizer, None)
    handler.callbacks = [jetgov.JetgovCallback()] if hooked else []
    context = SimpleNamespace(bf16=False, fp16=False), None, TrainerControl()
    events = [
        each for each in ("on_pre_optimizer_step", "on_optimizer_step") if each in dir(handler)
    ]

    def step() -> None:
        handler.on_step_begin(*context)
        model(input_ids=ids).backward()
        optimizer.step()
        for event in events:
            getattr(handler, event)(*context)
        handler.on_step_end(*context)

    with jetgov.training() if hooked else contextlib.nullcontext():
        handler.on_train_begin(*context)
        yield step
        handler.on_train_end(*context)


def median_us(action: Callable[[], object], repeats: int) -> float:
    times_us = []
    for _ in range(repeats):
        began_ns = time.perf_counter_ns()
        action()
        times_us.append((time.perf_counter_ns() - began_ns) / 1000)
    return statistics.median(times_us)


def step_cost_us(kind: Callable[[bool], Any], reader: Any) -> list[float]:
    costs_us = []
    for _ in range(ROUNDS):
        with kind(False) as step:
            without_us = median_us(step, STEPS)
        with kind(True) as step:
            costs_us.append(median_us(step, STEPS) - without_us)
        delivered = int(reader.stdout.readline())
        if delivered != STEPS:
            sys.exit(f"{delivered} of {STEPS} passes arrived; run again on a quieter machine")
    return costs_us


def start_cost_us(folder: Path) -> list[float]:
    """Without cached bytecode, as from a read-only folder."""
    hook = folder / "hook"
    shutil.copytree(SOURCE / "jetgov", hook / "jetgov", ignore=shutil.ignore_patterns("__py*"))
    shutil.copy(SOURCE / "boot" / "sitecustomize.py", hook)

    def start_us(path: str) -> float:
        variables = {**os.environ, "PYTHONPATH": path}
        command = [sys.executable, "-B", "-c", ""]
        return median_us(lambda: subprocess.run(command, env=variables, check=True), 3)

    return [start_us(str(hook)) - start_us("") for _ in range(ROUNDS)]


def audit_cost_us() -> float:
    """The save guard's, for each audited call. It can't be undone, so this comes last."""
    from jetgov import _keep

    def call_us() -> float:
        return min(timeit.repeat("id(0)", number=100_000, repeat=ROUNDS)) * 10

    without_us = call_us()
    _keep.guard_python()
    return call_us() - without_us


def show(name: str, costs_us: list[float]) -> float:
    low, median, high = statistics.quantiles(costs_us, n=4)
    print(f"{name:<18}{median:6.0f} µs   (quartiles {low:.0f} to {high:.0f})")
    return median


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        os.environ["JETGOV_SOCKET"] = path = os.path.join(folder, "jetgov.sock")
        listener.bind(path)
        listener.listen()
        command = [sys.executable, "-c", READER, str(listener.fileno())]
        with subprocess.Popen(
            command, pass_fds=[listener.fileno()], stdout=subprocess.PIPE
        ) as reader:
            try:
                worst_us = max(
                    show("Trainer step", step_cost_us(trainer, reader)),
                    show("plain loop step", step_cost_us(plain_loop, reader)),
                )
            finally:
                reader.kill()
        show("Python's start", start_cost_us(Path(folder)))
    print(f"{'an audited call':<18}{audit_cost_us():6.2f} µs   (only under collect --end-job)")
    if worst_us >= TARGET_US:
        sys.exit(f"a step costs {worst_us:.0f} µs, and the target is under {TARGET_US}")


if __name__ == "__main__":
    main()

"""Reports each forward and backward pass with its shape and its time, as the GPU finishes it."""

from __future__ import annotations

from functools import partial
from typing import Any, Mapping

import torch

from . import _relay
from ._link import Link
from ._tap import Tap

# A model seldom moves to another device.
STEPS_A_LOOK = 16


class PassLink(Link):
    """Everything else waits its turn behind the passes, so that it all arrives in order."""

    def __init__(self) -> None:
        super().__init__()
        self._relay = _relay.Relay()
        self._taps: list[Tap] = []
        # Of the forward passes since the last backward one; None if there were none.
        self._shape: tuple[int, int] | None = None
        self._backward_depth = 0
        self._passes = self._passes_last_step = self._steps = 0
        # The likely last pass of a step shares the step's write, which is most of the cost.
        self._held = b""

    def forward(self, model: torch.nn.Module | None, rows: int, tokens: int) -> None:
        if self._steps % STEPS_A_LOOK == 0 or not self._taps:
            self._relay.gpu = None if model is None else _relay.gpu_of(model)
        if not self._taps:
            self._listen()
        if self._shape is not None:
            rows, tokens = rows + self._shape[0], tokens + self._shape[1]
        self._shape = rows, tokens

    def begin(self, phase: str) -> None:
        """For a link that marks phases."""

    def start(self, workload: Mapping[str, object]) -> None:
        self._relay.in_turn(partial(super().start, workload))

    def step(self, tokens: int | None) -> None:
        # Gradients can be made without `backward`, or by compiled code.
        self._end_pass()
        self._send_step(partial(super().step, tokens))
        self._passes, self._passes_last_step = 0, self._passes
        self._steps += 1

    def send_work(self, line: bytes) -> None:
        held, self._held = self._held, b""
        super().send_work(held + line)

    def pause(self) -> None:
        self._relay.in_turn(self._send_pause)

    def _send_pause(self) -> None:
        if self._held:
            self.send_work(b"")
        super().pause()

    def close(self) -> None:
        while self._taps:
            self._taps.pop().remove()
        self._relay.gpu = None
        try:
            self._relay.drain()
        finally:
            super().close()

    def _send_step(self, send: partial[None]) -> None:
        if self._passes:
            self._relay.in_turn(send)
        else:
            self._relay.after_gpu(send)

    def _listen(self) -> None:
        self._taps.append(Tap(torch.autograd, "backward", self._backward, self._after_backward))
        # Waiting for an event in any thread aborts the capture of a CUDA graph.
        graph = torch.cuda.CUDAGraph
        self._taps.append(Tap(graph, "capture_begin", lambda *_: self._relay.drain()))

    def _backward(self, *_: Any) -> None:
        # Checkpointing calls it again from within.
        self._backward_depth += 1
        self.begin("backward")

    def _after_backward(self, *_: Any) -> None:
        self._backward_depth -= 1
        if self._backward_depth == 0:
            self._end_pass()

    def _end_pass(self) -> None:
        shape, self._shape = self._shape, None
        if shape is not None:
            self._passes += 1
            is_last = self._passes == self._passes_last_step
            self._relay.lap(partial(self._send_pass, *shape, is_last))

    def _send_pass(self, rows: int, tokens: int, is_last: bool, time_s: float | None) -> None:
        line = b'{"event":"pass"'
        if rows:
            line += b',"rows":%d' % rows
        if tokens:
            line += b',"tokens":%d' % tokens
        if time_s is not None:
            line += b',"time_s":%.6f' % time_s
        if is_last:
            self._held += line + b"}\n"
        else:
            self.send_work(line + b"}\n")

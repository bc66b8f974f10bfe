"""Reports each forward and backward pass with its shape and its time, as the GPU finishes it."""

from __future__ import annotations

from functools import partial
from typing import Any, Mapping

import torch

from . import _relay
from ._link import Link
from ._tap import Tap


class PassLink(Link):
    """Everything else waits its turn behind the passes, so that it all arrives in order."""

    def __init__(self) -> None:
        super().__init__()
        self._relay = _relay.Relay()
        self._taps: list[Tap] = []
        # Of the forward passes since the last backward one; None if there were none.
        self._shape: tuple[int, int] | None = None
        self._step_has_pass = False
        self._backward_depth = 0

    def forward(self, model: torch.nn.Module | None, rows: int, tokens: int) -> None:
        if not self._taps:
            self._listen()
        if not self._step_has_pass:
            self._relay.gpu = None if model is None else _relay.gpu_of(model)
        earlier_rows, earlier_tokens = self._shape or (0, 0)
        self._shape = earlier_rows + rows, earlier_tokens + tokens

    def begin(self, phase: str) -> None:
        """For a link that marks phases."""

    def start(self, workload: Mapping[str, object]) -> None:
        self._relay.in_turn(partial(super().start, workload))

    def step(self, tokens: int | None) -> None:
        # Gradients can be made without `backward`, or by compiled code.
        self._end_pass()
        self._send_step(partial(super().step, tokens))
        self._step_has_pass = False

    def pause(self) -> None:
        self._relay.in_turn(super().pause)

    def close(self) -> None:
        while self._taps:
            self._taps.pop().remove()
        self._relay.gpu = None
        try:
            self._relay.drain()
        finally:
            super().close()

    def _send_step(self, send: partial[None]) -> None:
        if self._step_has_pass:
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
            self._step_has_pass = True
            self._relay.lap(partial(self._send_pass, *shape))

    def _send_pass(self, rows: int, tokens: int, time_s: float | None) -> None:
        line = b'{"event":"pass"'
        if rows:
            line += b',"rows":%d' % rows
        if tokens:
            line += b',"tokens":%d' % tokens
        if time_s is not None:
            line += b',"time_s":%.6f' % time_s
        self.send_work(line + b"}\n")

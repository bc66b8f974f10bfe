"""Holds each report back until the GPU has done the work that was queued before it.

The training only records an event in its stream. A thread waits for the events, in order.
"""

from __future__ import annotations

import queue
import threading
import time
from functools import partial
from typing import Any, Callable, NamedTuple

import torch

from ._guard import harmless

# The longest wait for a GPU that has hung.
PATIENCE_S = 10.0

# Events are reused and never freed: a forked data loader that freed one would be calling CUDA.
_every_event: list[Any] = []
_spare_events: dict[torch.device, list[Any]] = {}


def gpu_of(model: torch.nn.Module) -> torch.device | None:
    """A GPU that holds weights has a context already, so using it creates none."""
    weights = next(model.parameters(), None)
    return weights.device if weights is not None and weights.is_cuda else None


def _free(gpu: torch.device | None, event: Any) -> None:
    if gpu is not None and event is not None:
        _spare_events[gpu].append(event)


class _Lap(NamedTuple):
    gpu: torch.device | None
    event: Any
    queued_at_s: float


class Relay:
    def __init__(self) -> None:
        self.gpu: torch.device | None = None
        # Unlike Queue it is reentrant, and a finalizer may end the job at any point.
        self._waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._thread_gpu: torch.device | None = None
        self._last_lap: _Lap | None = None

    def after_gpu(self, report: Callable[[], None]) -> None:
        event = self._record()
        self.in_turn(report, event)
        if event is not None:
            self.in_turn(partial(_free, self.gpu, event))

    def lap(self, report: Callable[[float | None], None]) -> None:
        """As `after_gpu`, with the seconds since the last lap on the GPU's own clock."""
        lap = _Lap(self.gpu, self._record(), time.perf_counter())
        self.in_turn(partial(self._end_lap, report, lap), lap.event)

    def _end_lap(self, report: Callable[[float | None], None], lap: _Lap) -> None:
        last, self._last_lap = self._last_lap, lap
        if last is None:
            return report(None)
        time_s = None
        try:
            if last.event is None and lap.event is None:
                time_s = lap.queued_at_s - last.queued_at_s
            elif last.event is not None and lap.event is not None and last.gpu == lap.gpu:
                time_s = last.event.elapsed_time(lap.event) / 1000
        finally:
            _free(last.gpu, last.event)
            report(time_s)

    def in_turn(self, report: Callable[[], None], event: Any = None) -> None:
        if self._thread is None:
            if event is None:
                return report()
            thread = threading.Thread(target=self._serve, name="jetgov", daemon=True)
            thread.start()
            self._thread = thread
        self._waiting.put((self.gpu, event, report))

    def drain(self) -> None:
        """Returns when nothing is held back and the thread has ended. A later report starts one."""
        thread = self._thread
        if thread is not None:
            self._waiting.put(None)
            if thread is not threading.current_thread():
                thread.join(PATIENCE_S)
            self._thread = self._thread_gpu = None

    def _record(self) -> Any:
        # An event recorded into a CUDA graph can't be waited for.
        if self.gpu is None or torch.cuda.is_current_stream_capturing():
            return None
        spare = _spare_events.setdefault(self.gpu, [])
        if spare:
            event = spare.pop()
        else:
            # Without `blocking`, a wait spins on a CPU core.
            event = torch.cuda.Event(blocking=True, enable_timing=True)
            _every_event.append(event)
        event.record(torch.cuda.current_stream(self.gpu))
        return event

    def _serve(self) -> None:
        for gpu, event, report in iter(self._waiting.get, None):
            if event is not None:
                self._wait(gpu, event)
            harmless(report)()

    @harmless
    def _wait(self, gpu: torch.device, event: Any) -> None:
        if gpu != self._thread_gpu:
            # A new thread is on the first GPU, and would make a context there.
            torch.cuda.set_device(gpu)
            self._thread_gpu = gpu
        event.synchronize()

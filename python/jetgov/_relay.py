"""Holds each report back until the GPU has done the work that was queued before it.

The job only records an event in its stream. A thread waits for the events, in order.
"""

from __future__ import annotations

import queue
import threading
import time
from functools import partial
from typing import TYPE_CHECKING, Any, Callable

from ._guard import harmless

# Only a report that waits for a GPU needs PyTorch.
if TYPE_CHECKING:
    import torch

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


class Relay:
    def __init__(self) -> None:
        self.gpu: torch.device | None = None
        # Unlike Queue it is reentrant, and a finalizer may end the job at any point.
        self._waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._thread_gpu: torch.device | None = None
        self._last_event: tuple[torch.device | None, Any] = None, None
        self._last_lap_s: float | None = None

    def after_gpu(self, report: Callable[[], None]) -> None:
        event = self._record()
        self.in_turn(report, event)
        if event is not None:
            self.in_turn(partial(_free, self.gpu, event))

    def lap(self, report: Callable[[float | None], None]) -> None:
        """As `after_gpu`, with the seconds since the last lap on the GPU's own clock."""
        event = self._record()
        last_s, now_s = self._last_lap_s, time.perf_counter()
        self._last_lap_s = now_s if event is None else None
        if self._thread is None and event is None:
            report(None if last_s is None else now_s - last_s)
        else:
            self.in_turn(partial(self._end_lap, report, self.gpu, event), event)

    def _end_lap(
        self, report: Callable[[float | None], None], gpu: torch.device | None, event: Any
    ) -> None:
        (last_gpu, last), self._last_event = self._last_event, (gpu, event)
        time_s = None
        try:
            if last is not None and event is not None and last_gpu == gpu:
                time_s = last.elapsed_time(event) / 1000
        finally:
            _free(last_gpu, last)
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
        if self.gpu is None:
            return None
        import torch

        # An event recorded into a CUDA graph can't be waited for.
        if torch.cuda.is_current_stream_capturing():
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
            import torch

            # A new thread is on the first GPU, and would make a context there.
            torch.cuda.set_device(gpu)
            self._thread_gpu = gpu
        event.synchronize()

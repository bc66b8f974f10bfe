"""Counts the frames of an inference loop, whichever library runs its model. It needs no PyTorch.

Libraries nest, so only a thread's outermost call counts. A frame may pass several models, so only
the calls of one count: the first that was called, for as long as it goes on being called.
"""

from __future__ import annotations

import atexit
import collections
import math
import os
import threading
import time
from functools import partial
from typing import Any, Callable, Sequence

from ._guard import attempt, harmless
from ._link import Link, is_first_rank
from ._relay import Relay
from ._tap import Tap

# A faster loop sends several frames at once, since a write is most of the cost.
REPORT_EVERY_S = 0.025
# A script that calls its model once or twice is no loop, and opens no lease.
LEAST_CALLS = 3
# A model has stopped once it has not been called for this long, and for so many of its own gaps.
SILENCE_S = 2.0
SILENT_GAPS = 3
_MOST_MODELS = 64

# How each adapter is taken off again. Ultralytics' stays, as it wraps the other libraries.
removers: list[Callable[[], None]] = []
is_following = os.environ.get("JETGOV_FRAMES") != "0" and is_first_rank()
# While the process trains or serves, its inference is a part of that.
is_suspended = not is_following


class _Calls(threading.local):
    depth = 0


calls = _Calls()


class Model:
    def __init__(self, now_s: float) -> None:
        self.called_s, self.gap_s = now_s, 0.0

    def is_silent(self, now_s: float) -> bool:
        return now_s - self.called_s > max(SILENCE_S, SILENT_GAPS * self.gap_s)


class Counter:
    def __init__(self) -> None:
        self.link = Link()
        self.relay = Relay()
        # The first is the one that counts.
        self._models: collections.OrderedDict[int, Model] = collections.OrderedDict()
        self._calls = self._unsent = 0
        self._sent_s = -math.inf
        self._lock = threading.Lock()
        fps = attempt(float, os.environ.get("JETGOV_FPS") or "nan") or math.nan
        self._fps = b',"fps":%r' % fps if math.isfinite(fps) else b""

    def is_silent(self) -> bool:
        now_s = time.perf_counter()
        return all(model.is_silent(now_s) for model in list(self._models.values()))

    def add(self, key: int, count: int, gpu: Any = None) -> None:
        """The model `key` has been given `count` frames. On a `gpu` its work may only be queued."""
        now_s = time.perf_counter()
        if is_suspended or not self._leads(key, now_s):
            return
        self._calls += 1
        self._unsent += count
        if now_s - self._sent_s >= REPORT_EVERY_S and self._calls >= LEAST_CALLS:
            self._sent_s, self.relay.gpu = now_s, gpu
            self._report()

    def _leads(self, key: int, now_s: float) -> bool:
        model = self._models.get(key)
        if model is None:
            if len(self._models) >= _MOST_MODELS:
                self._models.popitem()
            model = self._models[key] = Model(now_s)
        model.called_s, model.gap_s = now_s, now_s - model.called_s
        first = next(iter(self._models))
        while first != key and self._models[first].is_silent(now_s):
            self._models.move_to_end(first)
            first = next(iter(self._models))
        return first == key

    def _report(self) -> None:
        # A thread that finds another one sending leaves its frames for the next report.
        if self._lock.acquire(blocking=False):
            try:
                count, self._unsent = self._unsent, 0
                self.relay.lap(partial(self._send, count))
            finally:
                self._lock.release()

    def _send(self, count: int, time_s: float | None) -> None:
        timing = b"" if time_s is None else b',"time_s":%.6f' % time_s
        self.link.send_work(b'{"event":"frame","count":%d%s%s}\n' % (count, timing, self._fps))

    def end(self) -> None:
        self.relay.gpu = None
        if self._unsent and self._calls >= LEAST_CALLS:
            # The loop has ended a while ago, so these have no time.
            self.relay.in_turn(partial(self.link.send_work, b'{"event":"pause"}\n'))
            self._report()
        self.relay.drain()
        self.link.close()


counter = Counter()


def images_in(shape: Sequence[int]) -> int:
    """A batch of images is so many frames, and any other input is one."""
    return max(1, int(shape[0])) if len(shape) == 4 else 1


def follow(owner: type, method: str, finished: Callable[[tuple[Any, ...], Any], None]) -> None:
    """Calls `finished(args, kwargs)` after each outermost call of the method."""

    def entered(_args: tuple[Any, ...], _kwargs: Any) -> None:
        calls.depth += 1

    def left(args: tuple[Any, ...], kwargs: Any) -> None:
        calls.depth -= 1
        if not calls.depth:
            finished(args, kwargs)

    if is_following and hasattr(owner, method):
        removers.append(Tap(owner, method, entered, left).remove)


def stop_following() -> None:
    """Takes the adapters off for good, and costs the job nothing more."""
    global is_following
    is_following = False
    while removers:
        removers.pop()()


@harmless
def suspend() -> None:
    """The process trains or serves."""
    global counter, is_suspended
    if not is_suspended:
        is_suspended = True
        stop_following()
        ended, counter = counter, Counter()
        ended.end()


def resume() -> None:
    global is_suspended
    is_suspended = os.environ.get("JETGOV_FRAMES") == "0" or not is_first_rank()


@harmless
def _after_fork() -> None:
    # The parent's socket would mix two processes' lines.
    global counter
    inherited, counter = counter, Counter()
    inherited.link.close()


atexit.register(harmless(lambda: counter.end()))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

"""Counts the frames of an inference loop, whichever library runs its model. It needs no PyTorch.

Libraries nest, so only a thread's outermost call counts. A frame may pass several models, so in
each thread only the calls of one count. That is the first to be called, unless it falls silent or
another is far steadier, as a detector is beside a classifier of its crops. Threads are added up.
"""

from __future__ import annotations

import atexit
import logging
import math
import os
import threading
import time
from functools import lru_cache, partial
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
# A model is unsteady if its gaps differ from their mean by this share of it. The means span about
# so many calls.
UNSTEADY_SHARE = 0.4
REMEMBERED_CALLS = 20
_MOST_MODELS = 64

# How each adapter is taken off again. Ultralytics' stays, as it wraps the other libraries.
removers: list[Callable[[], None]] = []
is_following = os.environ.get("JETGOV_FRAMES") != "0" and is_first_rank()
# While the process trains or serves, its inference is a part of that.
is_suspended = not is_following


class Model:
    def __init__(self, now_s: float) -> None:
        self.called_s, self.calls = now_s, 0
        self.silence_s = SILENCE_S
        # The mean time for each image, and the mean distance from that.
        self.gap_s = self.scatter_s = 0.0

    def hear(self, now_s: float, count: int) -> None:
        self.silence_s = max(SILENCE_S, SILENT_GAPS * (now_s - self.called_s))
        gap_s, self.called_s = (now_s - self.called_s) / max(count, 1), now_s
        weight = 1 / min(self.calls or 1, REMEMBERED_CALLS)
        self.gap_s += weight * (gap_s - self.gap_s)
        self.scatter_s += weight * (abs(gap_s - self.gap_s) - self.scatter_s)
        self.calls += 1

    def is_silent(self, now_s: float) -> bool:
        return now_s - self.called_s > self.silence_s

    def is_steadier(self, other: Model) -> bool:
        return (
            self.calls >= REMEMBERED_CALLS
            and other.scatter_s > UNSTEADY_SHARE * other.gap_s
            and self.scatter_s < UNSTEADY_SHARE / 2 * self.gap_s
        )


class _Calls(threading.local):
    """What one thread has called."""

    def __init__(self) -> None:
        self.depth = 0
        self._models: dict[int, Model] = {}
        self._leader: Model | None = None

    def counts(self, key: int, count: int, now_s: float) -> bool:
        model = self._models.get(key)
        if model is None:
            if len(self._models) >= _MOST_MODELS:
                self._models.popitem()
            model = self._models[key] = Model(now_s)
        model.hear(now_s, count)
        leader = self._leader
        if leader is not model and (
            leader is None or leader.is_silent(now_s) or model.is_steadier(leader)
        ):
            self._leader = model
        return self._leader is model


calls = _Calls()


@lru_cache(maxsize=None)
def _stated_rate() -> bytes:
    text = os.environ.get("JETGOV_FPS", "").lower().replace("fps", "").strip()
    fps = attempt(float, text) if text else None
    if text and not (fps and 0 < fps < math.inf):
        logging.getLogger("jetgov").warning("JETGOV_FPS is ignored; write it as in JETGOV_FPS=30")
        return b""
    return b',"fps":%r' % fps if fps else b""


class Counter:
    def __init__(self) -> None:
        self.link = Link()
        self.relay = Relay()
        self._calls = self._unsent = 0
        self._sent_s = -math.inf
        self._lock = threading.Lock()

    def add(self, key: int, count: int, gpu: Any = None) -> None:
        """The model `key` has been given `count` frames. On a `gpu` its work may only be queued."""
        now_s = time.perf_counter()
        if is_suspended or not calls.counts(key, count, now_s):
            return
        self._calls += 1
        self._unsent += count
        if now_s - self._sent_s >= REPORT_EVERY_S and self._calls >= LEAST_CALLS:
            self._sent_s, self.relay.gpu = now_s, gpu
            self._report()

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
        rate = _stated_rate()
        self.link.send_work(b'{"event":"frame","count":%d%s%s}\n' % (count, timing, rate))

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

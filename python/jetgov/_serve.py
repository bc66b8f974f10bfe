"""Reports a server's requests, for `--latency-target`. It needs no PyTorch."""

from __future__ import annotations

import functools
import inspect
import os
import threading
import time
from typing import Any, Callable, TypeVar, cast, overload

from ._guard import harmless
from ._link import Link

_Handler = TypeVar("_Handler", bound=Callable[..., Any])

_ARRIVAL = b'{"event":"arrival"}\n'
_REQUEST = b'{"event":"request","latency_s":%.6f}\n'


class _Reporter:
    """One connection for all of a process's threads."""

    def __init__(self) -> None:
        self.link = Link()
        # Held only for a send that never waits. Re-entrant, as a signal handler may serve too.
        self.lock = threading.RLock()

    def send(self, line: bytes) -> None:
        with self.lock:
            self.link.send(line)


_reporter = _Reporter()


@harmless
def _after_fork() -> None:
    # The parent's socket would mix two processes' lines, and its lock may never be released here.
    global _reporter
    inherited, _reporter = _reporter, _Reporter()
    inherited.link.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Request:
    """One request, from its arrival to its answer. One that raises still counts."""

    def __init__(self, waited_s: float) -> None:
        self._waited_s = waited_s

    @harmless
    def __enter__(self) -> None:
        self._started_s = time.perf_counter()
        _reporter.send(_ARRIVAL)

    @harmless
    def __exit__(self, *error: object) -> None:
        latency_s = time.perf_counter() - self._started_s
        _reporter.send(_REQUEST % (latency_s + max(0.0, self._waited_s)))

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *error: object) -> None:
        self.__exit__()

    def __call__(self, handler: _Handler) -> _Handler:
        """Makes each call a request. That of a generator lasts until its last item."""
        waited_s = self._waited_s

        def function(*args: Any, **kwargs: Any) -> Any:
            with Request(waited_s):
                return handler(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with Request(waited_s):
                return (yield from handler(*args, **kwargs))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with Request(waited_s):
                return await handler(*args, **kwargs)

        async def stream(*args: Any, **kwargs: Any) -> Any:
            with Request(waited_s):
                items = handler(*args, **kwargs)
                try:
                    async for item in items:
                        yield item
                finally:
                    await items.aclose()

        # Web frameworks look at a handler's kind to decide how to call it.
        kinds: list[tuple[Callable[[object], bool], Callable[..., Any]]] = [
            (inspect.iscoroutinefunction, coroutine),
            (inspect.isasyncgenfunction, stream),
            (inspect.isgeneratorfunction, generator),
        ]
        wrapper = next((wrapper for is_kind, wrapper in kinds if is_kind(handler)), function)
        return cast(_Handler, functools.wraps(handler)(wrapper))


@overload
def request(handler: _Handler, /) -> _Handler: ...
@overload
def request(*, waited_s: float = 0.0) -> Request: ...
def request(handler: _Handler | None = None, /, *, waited_s: float = 0.0) -> _Handler | Request:
    """Reports a request: `with jetgov.request():`, or `@jetgov.request` on a handler.

    Put it around the wait for the model too. `waited_s` is any time already spent in a queue.
    """
    return Request(waited_s) if handler is None else Request(waited_s)(handler)

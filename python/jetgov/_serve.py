"""`jetgov.request`, with which a server reports its requests. It needs no PyTorch."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any, Callable, TypeVar, cast, overload

from . import _frames, _reporter
from ._guard import harmless
from ._reply import Reply
from ._results import awaited, follow
from ._streams import Pending, async_relay_of, relay

_Handler = TypeVar("_Handler", bound=Callable[..., Any])


def _block() -> int:
    """Names the frame that runs the `with`, which stays the same across threads and awaits."""
    try:
        return id(sys._getframe(2))
    except ValueError:
        return 0


class Request:
    """Makes a request of each block that it opens, and of each call of a handler that it wraps."""

    def __init__(self, waited_s: float, fps: float | None = None) -> None:
        self._begin = functools.partial(Reply, waited_s, fps)
        # One object may be in use by several threads, tasks and nested blocks at once.
        self._open: list[tuple[int, Reply]] = []
        _frames.suspend()
        _reporter.current().announce()

    def __enter__(self) -> Reply:
        return self._enter(_block())

    def __exit__(self, kind: object = None, error: Any = None, trace: object = None) -> None:
        self._exit(_block(), error)

    async def __aenter__(self) -> Reply:
        return self._enter(_block())

    async def __aexit__(self, kind: object = None, error: Any = None, trace: object = None) -> None:
        self._exit(_block(), error)

    def _enter(self, block: int) -> Reply:
        reply = self._begin()
        self._open.append((block, reply))
        return reply

    @harmless
    def _exit(self, block: int, error: BaseException | None) -> None:
        entries = self._open.copy()
        # An ExitStack leaves in another frame than it entered.
        entry = next((entry for entry in reversed(entries) if entry[0] == block), entries[-1])
        self._open.remove(entry)
        entry[1].end_after(error)

    def __call__(self, handler: _Handler) -> _Handler:
        """Makes each call a request. It lasts until the end of a stream that the call gives."""

        def call(args: Any, kwargs: Any) -> tuple[Any, Reply]:
            reply = self._begin()
            try:
                return handler(*args, **kwargs), reply
            except BaseException as error:
                reply.end_after(error)
                raise

        def function(*args: Any, **kwargs: Any) -> Any:
            return follow(*call(args, kwargs))

        def generator(*args: Any, **kwargs: Any) -> Any:
            return (yield from relay(*call(args, kwargs)))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await awaited(*call(args, kwargs))

        stream = async_relay_of(lambda *args, **kwargs: Pending(*call(args, kwargs)))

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
def request(*, waited_s: float = 0.0, fps: float | None = None) -> Request: ...
def request(
    handler: _Handler | None = None, /, *, waited_s: float = 0.0, fps: float | None = None
) -> _Handler | Request:
    """Reports a request: `with jetgov.request() as reply:`, or `@jetgov.request` on a handler.

    Put it around the wait for the model too. `waited_s` is any time already spent in a queue.
    With `fps`, each request is a frame of a source that makes so many a second.
    """
    each = Request(waited_s, fps)
    return each if handler is None else each(handler)

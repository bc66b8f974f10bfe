"""`jetgov.training()`, for a job that marks its own loop."""

from __future__ import annotations

import contextlib
import sys
from typing import Iterator

from . import _keras, _loop


@contextlib.contextmanager
def training() -> Iterator[None]:
    """Reports the PyTorch loop inside the block, and gives up the clock on leaving it."""
    lent = [] if _loop.hooks else [_loop.hooks, _keras.taps]
    _loop.attach()
    if "keras" in sys.modules:
        _keras.attach()
    if _loop.hooks:
        _loop.expect_training()
    try:
        yield
    finally:
        _loop.end_loop()
        for hooks in lent:
            while hooks:
                hooks.pop().remove()

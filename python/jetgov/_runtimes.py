"""Follows the frames of ONNX Runtime and of TensorRT's Python API."""

from __future__ import annotations

import sys
from typing import Any

from . import _frames

_SESSION_METHODS = ("run", "run_async", "run_with_iobinding", "run_with_ort_values")
# TensorRT 8.5 has them all, and 10 only the last two.
_CONTEXT_METHODS = (
    "execute",
    "execute_async",
    "execute_async_v2",
    "execute_v2",
    "execute_async_v3",
)


def attach_onnxruntime() -> None:
    def finished(args: tuple[Any, ...], kwargs: Any) -> None:
        feed = args[2] if len(args) > 2 else kwargs.get("input_feed")
        first = next(iter(feed.values()), None) if isinstance(feed, dict) else None
        shape = getattr(first, "shape", ())
        _frames.counter.add(id(args[0]), _frames.images_in(shape() if callable(shape) else shape))

    for method in _SESSION_METHODS:
        _frames.follow(sys.modules["onnxruntime"].InferenceSession, method, finished)


def attach_tensorrt() -> None:
    def finished(args: tuple[Any, ...], _kwargs: Any) -> None:
        _frames.counter.add(id(args[0]), 1)

    for method in _CONTEXT_METHODS:
        _frames.follow(sys.modules["tensorrt"].IExecutionContext, method, finished)

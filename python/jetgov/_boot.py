"""Attaches to PyTorch and the libraries around it when, and only if, the job imports them."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# A module of the job's, and the functions of ours that are called once it has loaded.
_REPORTERS = [
    ("torch", "_loop.attach"),
    ("torch", "_inference.attach"),
    ("keras", "_keras.attach"),
    ("transformers.trainer", "_trainer.attach"),
    ("onnxruntime", "_runtimes.attach_onnxruntime"),
    ("tensorrt", "_runtimes.attach_tensorrt"),
    ("ultralytics.engine.predictor", "_ultralytics.attach_predictor"),
    ("ultralytics.engine.trainer", "_ultralytics.attach_trainer"),
]
_SAVE_GUARDS = [
    ("torch", "_keep.guard_torch"),
    ("keras", "_keep.guard_python"),
    ("safetensors", "_keep.guard_safetensors"),
    ("h5py", "_keep.guard_h5py"),
]

_awaited: dict[str, list[str]] = {}


def install() -> None:
    guard_saves()
    _await(_REPORTERS)


def guard_saves() -> None:
    if os.environ.get("JETGOV_KEEP_BEFORE"):
        _await(_SAVE_GUARDS)


def _await(adapters: list[tuple[str, str]]) -> None:
    if not any(isinstance(finder, _ImportWatcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, _ImportWatcher())
    for name, adapter in adapters:
        if adapter not in _awaited.setdefault(name, []):
            _awaited[name].append(adapter)
            if sys.modules.get(name):
                _attach(adapter)


class _ImportWatcher:
    """Lets the other finders find a module, and follows its loading."""

    def __init__(self) -> None:
        # Other tools' finders delegate as this one does, and would come back here.
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _awaited or name in self._finding:
            return None
        self._finding.add(name)
        try:
            for finder in sys.meta_path:
                spec = (
                    finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                )
                if spec is not None:
                    _follow(spec.loader, name)
                    return spec
            return None
        finally:
            self._finding.discard(name)


def _follow(loader: Any, name: str) -> None:
    def exec_module(module: ModuleType) -> None:
        load(module)
        if module.__name__ == name:
            for adapter in _awaited[name]:
                _attach(adapter)

    try:
        load = loader.exec_module
        loader.exec_module = exec_module
    except (AttributeError, TypeError):
        pass


def _attach(adapter: str) -> None:
    module, function = adapter.split(".")
    try:
        getattr(__import__(f"jetgov.{module}", fromlist=[function]), function)()
    except Exception:
        # The hook's folder may be gone by now, so nothing more of ours can be relied on.
        import logging

        logging.getLogger("jetgov").debug("%s failed", adapter, exc_info=True)

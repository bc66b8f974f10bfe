"""Attaches to PyTorch and the Trainer when, and only if, the job imports them."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# A module of the job's, and ours whose `attach` is called once it has loaded.
_ADAPTERS = {"torch": "jetgov._loop", "transformers.trainer": "jetgov._trainer"}


def install() -> None:
    if any(isinstance(finder, _ImportWatcher) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _ImportWatcher())
    for name in _ADAPTERS:
        if name in sys.modules:
            _attach(name)


class _ImportWatcher:
    """Lets the other finders find a module, and follows its loading."""

    def __init__(self) -> None:
        # Other tools' finders delegate as this one does, and would come back here.
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _ADAPTERS or name in self._finding:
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
            _attach(name)

    try:
        load = loader.exec_module
        loader.exec_module = exec_module
    except (AttributeError, TypeError):
        pass


def _attach(name: str) -> None:
    try:
        __import__(_ADAPTERS[name], fromlist=["attach"]).attach()
    except Exception:
        # The hook's folder may be gone by now, so nothing more of ours can be relied on.
        import logging

        logging.getLogger("jetgov").debug("not attached to %s", name, exc_info=True)

"""Listens to the calls of a function or method, in a way that can be undone."""

from __future__ import annotations

import functools
import sys
from types import ModuleType
from typing import Any, Callable, Dict, List, Tuple

from ._guard import harmless

Listener = Callable[[Tuple[Any, ...], Dict[str, Any]], None]


def compiling_check() -> Callable[[], bool]:
    """Gives PyTorch's `is_compiling`, if the job has PyTorch.

    torch.compile folds it to True as it traces. So a hook that asks first adds nothing to a graph,
    and neither breaks it nor makes it recompile.
    """
    torch = sys.modules.get("torch")
    older = getattr(getattr(torch, "_utils", None), "is_compiling", bool)
    return getattr(getattr(torch, "compiler", None), "is_compiling", older)


class _Listeners(List[Listener]):
    def __reduce__(self) -> tuple[Any, ...]:
        # cloudpickle saves a script's classes whole, with a tapped method and its closure.
        return list, ()


class Tap:
    """Calls `listener(args, kwargs)` before each call of `owner.name`, and `after` behind it."""

    def __init__(
        self, owner: type | ModuleType, name: str, listener: Listener, after: Listener | None = None
    ) -> None:
        original, is_compiling = getattr(owner, name), compiling_check()
        listeners = _Listeners(harmless(each) for each in (listener, after) if each)

        @functools.wraps(original)
        def tapped(*args: Any, **kwargs: Any) -> Any:
            if is_compiling() or not listeners:
                return original(*args, **kwargs)
            listeners[0](args, kwargs)
            try:
                return original(*args, **kwargs)
            finally:
                for listen in listeners[1:]:
                    listen(args, kwargs)

        if isinstance(owner, ModuleType):
            # Where pickle will look for it.
            tapped.__module__ = owner.__name__
        self._owner, self._name, self._tapped, self._listeners = owner, name, tapped, listeners
        self._replaced = vars(owner).get(name)
        setattr(owner, name, tapped)

    def remove(self) -> None:
        self._listeners.clear()
        if vars(self._owner).get(self._name) is not self._tapped:
            # Something has wrapped it since; silenced, it can stay.
            return
        if self._replaced is None:
            delattr(self._owner, self._name)
        else:
            setattr(self._owner, self._name, self._replaced)

"""Works out which model a module's call belongs to, and where the batch enters that model.

Module hooks fire only for `module(...)`. So in `model.forward(x)` the first module to be seen is
some layer, whose input need not be the batch, and the model is found on the call stack.
"""

from __future__ import annotations

import sys
import warnings
import weakref
from types import FrameType
from typing import Any, Callable, Iterable, Literal, NamedTuple

import torch

from ._tap import compiling_check
from ._weights import count, is_most, parameters_of

# By custom these take one batch. What another method takes could be the whole data set.
_STEP_METHODS = ("training_step", "train_step")
# The warning is about our search, which ends before the compiled code runs.
_GLOBAL_HOOK_WARNING = r"Using `torch\.compile\(module\)` when there are global hooks"

is_compiling = compiling_check()


class Entry(NamedTuple):
    """A pass calls `inner`, perhaps inside `outer.method`. `batch_at` says which gets the batch."""

    model: torch.nn.Module
    inner: torch.nn.Module
    batch_at: Literal["inner", "outer"] | None
    outer: torch.nn.Module | None = None
    method: str = ""


class FrozenCalls:
    """The modules that ran without being trained, before the first one that is."""

    def __init__(self) -> None:
        # Each has its last call's first input, if that was a tensor. Neither is kept alive.
        self._inputs: dict[int, weakref.ref[torch.Tensor] | None] = {}
        self._modules: weakref.WeakValueDictionary[int, torch.nn.Module] = (
            weakref.WeakValueDictionary()
        )

    def add(self, module: torch.nn.Module, args: tuple[Any, ...]) -> None:
        has_tensor = args and isinstance(args[0], torch.Tensor)
        self._inputs[id(module)] = weakref.ref(args[0]) if has_tensor else None
        self._modules[id(module)] = module

    def has_backbone(self, trained: Iterable[torch.Tensor], args: tuple[Any, ...]) -> bool:
        """Whether one outweighs all that is trained. A teacher would have had the same `args`."""
        own = {id(each): each for each in trained}
        sizes = {
            key: count(each for each in parameters_of(module) if id(each) not in own)
            for key, module in self._modules.items()
        }
        largest = max(sizes, key=sizes.__getitem__, default=0)
        if not args or sizes.get(largest, 0) <= count(own.values()):
            return False
        its_input = self._inputs[largest]
        return its_input is None or its_input() is not args[0]


def search_hook(consider: Callable[[torch.nn.Module, tuple[Any, ...]], None]) -> Any:
    """Shows `consider` the call of every module, until the handle that this gives is removed."""
    warnings.filterwarnings("ignore", _GLOBAL_HOOK_WARNING)

    def hook(module: torch.nn.Module, args: tuple[Any, ...]) -> None:
        if not is_compiling():
            consider(module, args)

    return torch.nn.modules.module.register_module_forward_pre_hook(hook)


def find_entry(module: torch.nn.Module) -> Entry:
    """To be called as `module`'s own call begins."""
    wrapped = module._modules.get("model")
    if wrapped is not None and _is_loss(module):
        return Entry(wrapped, wrapped, "inner", module, "__call__")
    callers = _callers(module)
    if not callers:
        return Entry(module, module, "inner")
    model = callers[0][0]
    whole = count(parameters_of(model))
    for owner, method in callers:
        if method == "forward" and _can_tap(owner, method, whole):
            return Entry(model, module, "outer", owner, method)
    if is_most(module, whole):
        return Entry(model, module, "inner")
    for owner, method in callers:
        if method in _STEP_METHODS and _can_tap(owner, method, whole):
            return Entry(model, module, "outer", owner, method)
    return Entry(model, module, None)


def spread(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """For a method that takes its inputs and targets, or several inputs, as one argument."""
    if args and isinstance(args[0], (tuple, list)):
        # No deeper: a list in there may be of single images, which begin with their channels.
        return tuple(args[0][:1])
    return args


def _can_tap(owner: torch.nn.Module, method: str, whole: int) -> bool:
    # The name is the function's, which need not be the attribute's.
    return hasattr(type(owner), method) and is_most(owner, whole)


def _is_loss(module: torch.nn.Module) -> bool:
    """As in sentence-transformers, where the loss takes all columns and runs the model on each."""
    return any(kind.__name__.endswith("Loss") for kind in type(module).__mro__)


def _callers(module: torch.nn.Module) -> list[tuple[torch.nn.Module, str]]:
    """The running methods of the modules that hold `module`, outermost first."""
    weights = set(map(id, parameters_of(module)))
    callers = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        code = frame.f_code
        if code.co_argcount and code.co_varnames[0] == "self":
            owner = frame.f_locals.get("self")
            if (
                isinstance(owner, torch.nn.Module)
                and owner is not module
                and weights <= set(map(id, parameters_of(owner)))
            ):
                callers.append((owner, code.co_name))
        frame = frame.f_back
    return callers[::-1]

"""Finds the model that is being trained, and follows its forward passes and checkpoints.

A global module hook slows every submodule, so it stays only until the first training pass. A hook
on the model would be pickled with it and refused by torch.jit.script, so its class is tapped.
"""

from __future__ import annotations

import warnings
import weakref
from typing import Any, Protocol

import torch

from ._guard import harmless
from ._tap import Tap, is_compiling

# A script may make an optimizer and then only infer.
SEARCH_CALLS = 100_000

# The warning is about our search, which ends before the compiled code runs.
_GLOBAL_HOOK_WARNING = r"Using `torch\.compile\(module\)` when there are global hooks"


class Observer(Protocol):
    def model_found(self, model: torch.nn.Module) -> None: ...
    def training_pass(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None: ...
    def other_pass(self) -> None: ...
    def pause(self) -> None: ...


class ModelWatcher:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._model: weakref.ref[torch.nn.Module] | None = None
        self._trains_in_eval_mode = False
        self._hooks: list[Any] = []
        self._search_calls_left = 0
        self._saw_pass = False
        self._may_search_again = True

    @property
    def model(self) -> torch.nn.Module | None:
        return self._model() if self._model else None

    def search(self) -> None:
        """Takes the next module that is called with gradients to be the model."""
        self.stop()
        self._search_calls_left = SEARCH_CALLS
        warnings.filterwarnings("ignore", _GLOBAL_HOOK_WARNING)

        def hook(module: torch.nn.Module, _args: Any) -> None:
            if not is_compiling():
                self._consider(module)

        self._hooks.append(torch.nn.modules.module.register_module_forward_pre_hook(hook))

    def end_step(self) -> None:
        """A step without a pass means that the model was replaced, or is out of sight."""
        if not self._saw_pass:
            if self._search_calls_left:
                self.stop()
            elif self._may_search_again:
                self.search()
        self._may_search_again, self._saw_pass = self._saw_pass, False

    def stop(self) -> None:
        self._search_calls_left = 0
        while self._hooks:
            self._hooks.pop().remove()

    @harmless
    def _consider(self, module: torch.nn.Module) -> None:
        self._search_calls_left -= 1
        if torch.is_grad_enabled() and any(map(_is_trained, module.parameters())):
            self.stop()
            self._follow(module)
        elif self._search_calls_left <= 0:
            self.stop()

    def _follow(self, model: torch.nn.Module) -> None:
        self._model = weakref.ref(model)
        # `from_pretrained` returns a model in eval mode, and many loops leave it so.
        self._trains_in_eval_mode = not model.training
        self._hooks.append(Tap(type(model), "__call__", self._called))
        self._hooks.append(Tap(torch, "save", self._saving))
        for kind in map(type, model.modules()):
            if hasattr(kind, "save_pretrained"):
                self._hooks.append(Tap(kind, "save_pretrained", self._saving))
                break

        # The pass under way began before the tap, and a global hook is not shown its keywords.
        @harmless
        def first_pass(_model: Any, args: tuple[Any, ...], kwargs: Any, _output: Any) -> None:
            handle.remove()
            self._called((model, *args), kwargs)

        self._observer.model_found(model)
        handle = model.register_forward_hook(first_pass, with_kwargs=True)
        self._hooks.append(handle)

    def _called(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        model = self.model
        if model is None or args[0] is not model or torch.jit.is_tracing():
            return
        if torch.is_grad_enabled() and (model.training or self._trains_in_eval_mode):
            self._saw_pass = True
            self._observer.training_pass(args[1:], kwargs)
        else:
            self._observer.other_pass()

    def _saving(self, _args: tuple[Any, ...], _kwargs: dict[str, Any]) -> None:
        self._observer.pause()


def _is_trained(parameter: torch.Tensor) -> bool:
    # In older PyTorch, torch.compile calls fake copies of submodules, and their hooks, for real.
    return bool(parameter.requires_grad) and type(parameter).__name__ != "FakeTensor"

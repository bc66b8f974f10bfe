"""Finds the model that is being trained, and follows its forward passes and checkpoints.

A global module hook slows every submodule, so it stays only until the first training pass. A hook
on the model would be pickled with it and refused by torch.jit.script, so its class is tapped.
"""

from __future__ import annotations

import weakref
from itertools import chain
from typing import Any, Literal, Protocol

import torch

from ._batch import Batch, Layout, layout_of, read_batch
from ._entry import Entry, FrozenCalls, find_entry, search_hook, spread
from ._guard import attempt, harmless
from ._tap import Tap
from ._weights import beside, count, is_keras, is_most, parameters_of

# A script may make an optimizer and then only infer.
SEARCH_CALLS = 100_000


class Observer(Protocol):
    def trained_together(self) -> list[list[torch.Tensor]]: ...
    def model_found(self, model: torch.nn.Module) -> None: ...
    def training_pass(self, batch: Batch) -> None: ...
    def other_pass(self) -> None: ...
    def pause(self) -> None: ...


class ModelWatcher:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._model: weakref.ref[torch.nn.Module] | None = None
        # The module whose calls are followed, and the one that has a method around them, if any.
        self._inner: weakref.ref[torch.nn.Module] | None = None
        self._outer: weakref.ref[torch.nn.Module] | None = None
        self._outer_depth = 0
        self._batch_at: Literal["inner", "outer"] | None = None
        self._spreads_batch = False
        self._layout = Layout()
        self._frozen = FrozenCalls()
        # The model is fed by a larger one that is not trained, and so is a small part of the work.
        self.is_head = False
        self._trains_in_eval_mode = False
        self._hooks: list[Any] = []
        self._search_calls_left = 0
        self._saw_pass = False
        self._may_search_again = True

    @property
    def model(self) -> torch.nn.Module | None:
        return self._model() if self._model else None

    def search(self) -> None:
        """Looks for the model at the next module that is called with gradients."""
        self.stop()
        self._search_calls_left = SEARCH_CALLS
        self._frozen = FrozenCalls()
        self._hooks.append(search_hook(self._consider))

    def end_step(self) -> None:
        """A step without a pass means that the model was replaced, or is out of sight."""
        if not self._saw_pass:
            if self._search_calls_left:
                self.stop()
            elif self._may_search_again:
                self.search()
        self._may_search_again, self._saw_pass = self._saw_pass, False

    def doubt_batch(self) -> bool:
        """Stops reading the batch, and says so, if it is read at what proves to be only a part."""
        holder = self._outer if self._batch_at == "outer" else self._inner
        module = holder() if holder and self._batch_at else None
        if module is None:
            return False
        others = beside(module, self._observer.trained_together())
        if is_most(module, count((*parameters_of(module), *others))):
            return False
        self._batch_at = None
        return True

    def stop(self) -> None:
        self._search_calls_left = 0
        while self._hooks:
            self._hooks.pop().remove()

    @harmless
    def _consider(self, module: torch.nn.Module, args: tuple[Any, ...]) -> None:
        self._search_calls_left -= 1
        may_train = torch.is_grad_enabled() and not torch.jit.is_tracing()
        if may_train and any(map(_is_trained, module.parameters())):
            self.stop()
            entry = find_entry(module)
            trained = chain(parameters_of(entry.model), *self._observer.trained_together())
            self.is_head = bool(attempt(self._frozen.has_backbone, trained, args))
            self._follow(entry._replace(batch_at=None) if self.is_head else entry, module)
        elif self._search_calls_left <= 0:
            self.stop()
        else:
            self._frozen.add(module, args)

    def _follow(self, entry: Entry, under_way: torch.nn.Module) -> None:
        model, inner, outer = entry.model, entry.inner, entry.outer
        self._model, self._inner = weakref.ref(model), weakref.ref(inner)
        self._outer, self._outer_depth = None if outer is None else weakref.ref(outer), 0
        self._batch_at = entry.batch_at
        self._layout = attempt(layout_of, model) or Layout(may_be_time_first=True)
        self._spreads_batch = is_keras(model) or (
            entry.batch_at == "outer" and entry.method != "forward"
        )
        self.doubt_batch()
        # `from_pretrained` returns a model in eval mode, and many loops leave it so.
        self._trains_in_eval_mode = not inner.training
        self._hooks.append(Tap(type(inner), "__call__", self._called))
        if outer is not None:
            # TorchScript would look a tapped `forward`'s names up among our globals.
            scripting = torch.jit._recursive, "create_script_module"
            self._hooks.append(Tap(*scripting, lambda *_: self.search()))
            self._hooks.append(Tap(type(outer), entry.method, self._entered, self._left))
        self._hooks.append(Tap(torch, "save", self._saving))
        for kind in map(type, model.modules()):
            if hasattr(kind, "save_pretrained"):
                self._hooks.append(Tap(kind, "save_pretrained", self._saving))
                break
        self._observer.model_found(model)
        if under_way is inner:
            self._catch_first_pass(inner)
        else:
            self._catch_first_exit(under_way)

    def _catch_first_pass(self, inner: torch.nn.Module) -> None:
        # The pass under way began before the tap, and a global hook is not shown its keywords.
        @harmless
        def first_pass(_inner: Any, args: tuple[Any, ...], kwargs: Any, _output: Any) -> None:
            handle.remove()
            self._called((inner, *args), kwargs)

        handle = inner.register_forward_hook(first_pass, with_kwargs=True)
        self._hooks.append(handle)

    def _catch_first_exit(self, outer: torch.nn.Module) -> None:
        # Its call began before the tap too, so the tap will not count it out.
        def first_exit(*_: Any) -> None:
            handle.remove()
            self._outer_depth = 0

        self._outer_depth = 1
        handle = outer.register_forward_hook(first_exit)
        self._hooks.append(handle)

    def _called(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self._inner is None or args[0] is not self._inner() or torch.jit.is_tracing():
            return
        if self._outer_depth and self._batch_at != "inner":
            return
        if self._is_training(args[0], kwargs):
            self._pass(args[1:], kwargs, self._batch_at == "inner")
        elif not self._outer_depth:
            self._observer.other_pass()

    def _entered(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self._outer is None or args[0] is not self._outer() or torch.jit.is_tracing():
            return
        self._outer_depth += 1
        if self._outer_depth > 1:
            return
        if not self._is_training(args[0], kwargs):
            self._observer.other_pass()
        elif self._batch_at != "inner":
            self._pass(args[1:], kwargs, self._batch_at == "outer")

    def _left(self, args: tuple[Any, ...], _kwargs: dict[str, Any]) -> None:
        if self._outer_depth and self._outer is not None and args[0] is self._outer():
            self._outer_depth -= 1

    def _is_training(self, module: torch.nn.Module, kwargs: dict[str, Any]) -> bool:
        # Keras says it with a keyword.
        mode = kwargs.get("training", module.training or self._trains_in_eval_mode)
        return bool(torch.is_grad_enabled()) and mode is not False

    def _pass(self, args: tuple[Any, ...], kwargs: dict[str, Any], is_batch: bool) -> None:
        self._saw_pass = True
        args = spread(args) if self._spreads_batch else args
        self._observer.training_pass(
            read_batch(args, kwargs, self._layout) if is_batch else Batch()
        )

    def _saving(self, _args: tuple[Any, ...], _kwargs: dict[str, Any]) -> None:
        self._observer.pause()


def _is_trained(parameter: torch.Tensor) -> bool:
    # In older PyTorch, torch.compile calls fake copies of submodules, and their hooks, for real.
    return bool(parameter.requires_grad) and type(parameter).__name__ != "FakeTensor"

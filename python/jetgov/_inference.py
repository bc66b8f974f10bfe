"""Follows the frames of a plain PyTorch loop.

A global module hook slows every submodule, so it stays only until a model is found. It comes back
when every known model has fallen silent, as one that only prepared the loop does.
"""

from __future__ import annotations

import threading
import time
import weakref
from typing import Any

import torch

from . import _frames, _relay
from ._entry import find_entry, search_hook
from ._guard import harmless
from ._tap import Tap

# Each one's class is tapped, which costs a little in every call of that class.
_MOST_MODELS = 4
# A script that only calls modules with gradients may never make an optimizer.
_SEARCH_CALLS = 100_000


class Search:
    def __init__(self) -> None:
        self._models: weakref.WeakValueDictionary[int, torch.nn.Module] = (
            weakref.WeakValueDictionary()
        )
        self._taps: dict[tuple[type, str], Tap] = {}
        self._hook: Any = None
        self._calls_left = _SEARCH_CALLS

    def begin(self) -> None:
        if _frames.is_following and self._hook is None and len(self._models) < _MOST_MODELS:
            self._hook = search_hook(self._consider)

    def end(self) -> None:
        hook, self._hook = self._hook, None
        if hook is not None:
            hook.remove()

    def forget(self) -> None:
        self._models.clear()
        while self._taps:
            self._taps.popitem()[1].remove()

    @harmless
    def _consider(self, module: torch.nn.Module, _args: tuple[Any, ...]) -> None:
        self._calls_left -= 1
        # Many scripts forget to turn the gradients off, and some forget `eval`.
        infers = not (torch.is_grad_enabled() and module.training) and not torch.jit.is_tracing()
        # An image's transforms are modules too.
        is_model = (
            module._parameters or module._modules or isinstance(module, torch.jit.ScriptModule)
        )
        if self._calls_left <= 0 or not _frames.is_following:
            self.end()
        elif infers and is_model:
            self.end()
            if not _frames.calls.depth:
                self._follow(module)
            threading.Thread(target=self._await_silence, name="jetgov", daemon=True).start()

    def _follow(self, module: torch.nn.Module) -> None:
        entry = find_entry(module)
        model, method = (module, "__call__") if entry.outer is None else (entry.outer, entry.method)
        self._models[id(model)] = model
        if (type(model), method) not in self._taps:
            self._taps[type(model), method] = Tap(type(model), method, self._entered, self._left)

    def _await_silence(self) -> None:
        time.sleep(_frames.SILENCE_S)
        while _frames.is_following and not _frames.counter.is_silent():
            time.sleep(_frames.SILENCE_S)
        self.begin()

    def _entered(self, args: tuple[Any, ...], _kwargs: Any) -> None:
        if id(args[0]) in self._models:
            _frames.calls.depth += 1

    def _left(self, args: tuple[Any, ...], _kwargs: Any) -> None:
        if id(args[0]) in self._models and _frames.calls.depth:
            _frames.calls.depth -= 1
            if not _frames.calls.depth and not torch.jit.is_tracing():
                first = args[1] if len(args) > 1 else None
                if isinstance(first, torch.Tensor):
                    gpu = first.device if first.is_cuda else None
                    _frames.counter.add(id(args[0]), _frames.images_in(first.shape), gpu)
                else:
                    _frames.counter.add(id(args[0]), 1, _relay.gpu_of(args[0]))


def _replayed(args: tuple[Any, ...], _kwargs: Any) -> None:
    _frames.counter.add(id(args[0]), 1, torch.device("cuda", torch.cuda.current_device()))


def attach() -> None:
    if not _frames.is_following:
        return
    search = Search()
    search.begin()

    def scripting(*_: Any) -> None:
        search.forget()
        search.begin()

    graph = torch.cuda.CUDAGraph
    _frames.follow(graph, "replay", _replayed)
    taps = [
        # Waiting for an event in any thread aborts the capture of a CUDA graph.
        Tap(graph, "capture_begin", lambda *_: _frames.counter.relay.drain()),
        # TorchScript would look a tapped `forward`'s names up among our globals.
        Tap(torch.jit._recursive, "create_script_module", scripting),
    ]
    _frames.removers.extend([search.end, search.forget, *(tap.remove for tap in taps)])

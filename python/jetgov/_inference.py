"""Follows the frames of a plain PyTorch loop.

A global module hook slows every submodule, so it stays only until the first model is found. After
that it comes back for a few calls, ever more rarely, to find any other models.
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
# A later search lasts for so many calls of known models. Where another thread may have a model of
# its own, it also lasts for this long.
_LATER_CALLS = 10
_LATER_S = 1.0
# The wait between two searches doubles from the first of these to the second.
_FIRST_WAIT_S = 0.25
_LONGEST_WAIT_S = 64.0


class Search:
    def __init__(self) -> None:
        self._models: weakref.WeakValueDictionary[int, torch.nn.Module] = (
            weakref.WeakValueDictionary()
        )
        self._taps: dict[tuple[type, str], Tap] = {}
        self._hook: Any = None
        self._calls_left = _SEARCH_CALLS
        self._known_calls_left = 0
        self._until_s = 0.0
        self._timer: threading.Thread | None = None

    def begin(self) -> None:
        if _frames.is_following and self._hook is None and len(self._models) < _MOST_MODELS:
            has_threads = sum(thread.name != "jetgov" for thread in threading.enumerate()) > 1
            self._known_calls_left = _LATER_CALLS
            self._until_s = time.monotonic() + (_LATER_S if has_threads else 0)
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
        if _frames.calls.depth:
            return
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
            self._follow(module)
            if self._timer is None or not self._timer.is_alive():
                self._timer = threading.Thread(target=self._repeat, name="jetgov", daemon=True)
                self._timer.start()

    def _repeat(self) -> None:
        wait_s = _FIRST_WAIT_S
        while _frames.is_following:
            time.sleep(wait_s)
            self.begin()
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S)

    def _follow(self, module: torch.nn.Module) -> None:
        entry = None if isinstance(module, torch.jit.ScriptModule) else find_entry(module)
        model, method = (module, "__call__")
        if entry is not None and entry.outer is not None:
            model, method = entry.outer, entry.method
        self._models[id(model)] = model
        if (type(model), method) not in self._taps:
            self._taps[type(model), method] = Tap(type(model), method, self._entered, self._left)

    def _entered(self, args: tuple[Any, ...], _kwargs: Any) -> None:
        if id(args[0]) in self._models:
            _frames.calls.depth += 1

    def _left(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if id(args[0]) not in self._models or not _frames.calls.depth:
            return
        _frames.calls.depth -= 1
        if _frames.calls.depth or torch.jit.is_tracing():
            return
        if self._hook is not None:
            self._known_calls_left -= 1
            if self._known_calls_left <= 0 and time.monotonic() >= self._until_s:
                self.end()
        batch = args[1] if len(args) > 1 else next(iter(kwargs.values()), None)
        if isinstance(batch, torch.Tensor):
            gpu = batch.device if batch.is_cuda else None
            _frames.counter.add(id(args[0]), _frames.images_in(batch.shape), gpu)
        else:
            # torchvision's detectors take a list of images.
            items = batch if isinstance(batch, list) else []
            images = sum(getattr(item, "ndim", 0) == 3 for item in items)
            _frames.counter.add(id(args[0]), images or 1, _relay.gpu_of(args[0]))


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

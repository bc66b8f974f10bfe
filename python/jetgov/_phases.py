"""Marks where each phase of a step begins, as the GPU gets there. Loaded only when asked for."""

from __future__ import annotations

import importlib
import threading
from functools import partial
from typing import Any, ClassVar

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from ._entry import is_compiling
from ._guard import harmless
from ._passes import PassLink
from ._tap import Tap


class PhasedLink(PassLink):
    current: ClassVar[PhasedLink | None] = None
    _hears_optimizers: ClassVar[bool] = False

    def __init__(self) -> None:
        super().__init__()
        self._phase: str | None = None
        self._training_thread: int | None = None

    def forward(self, model: torch.nn.Module | None, rows: int, tokens: int) -> None:
        super().forward(model, rows, tokens)
        self._training_thread = threading.get_ident()
        self.begin("forward")

    def begin(self, phase: str) -> None:
        # Without a forward pass in sight, the other marks would split a step wrongly.
        if self._taps and phase != self._phase:
            self._phase = phase
            self._relay.after_gpu(partial(self._mark, phase))

    def close(self) -> None:
        if PhasedLink.current is self:
            PhasedLink.current = None
        super().close()

    def _send_step(self, send: partial[None]) -> None:
        # The optimizer's phase ends only when the GPU has done it.
        self._relay.after_gpu(send)
        self.begin("data")

    def _mark(self, phase: str) -> None:
        if not self.send(b'{"event":"phase","name":"%b"}\n' % phase.encode()):
            # A window with a mark missing must not be measured.
            self._owes_pause = True

    def _listen(self) -> None:
        PhasedLink.current = self
        super()._listen()
        self._taps.append(Tap(_BaseDataLoaderIter, "__next__", self._loading))

        # This one stays, because a job can end while PyTorch is iterating over these hooks.
        optimizers = importlib.import_module("torch.optim.optimizer")
        register = getattr(optimizers, "register_optimizer_step_pre_hook", None)
        if register is not None and not PhasedLink._hears_optimizers:
            PhasedLink._hears_optimizers = True
            register(_before_optimizer)

    def _loading(self, *_: Any) -> None:
        # An evaluation's batches are part of it, and a prefetching thread holds nothing up.
        if self._phase != "evaluation" and threading.get_ident() == self._training_thread:
            self.begin("data")


def _before_optimizer(*_: Any) -> None:
    if not is_compiling():
        _begin_optimizer()


@harmless
def _begin_optimizer() -> None:
    if PhasedLink.current is not None:
        PhasedLink.current.begin("optimizer")

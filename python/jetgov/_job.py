"""One training, from its first pass to its end. A process reports at most one at a time."""

from __future__ import annotations

import atexit
import os
from typing import ClassVar

import torch

from . import _frames
from ._batch import Batch
from ._boot import guard_saves
from ._guard import harmless
from ._link import is_first_rank
from ._passes import PassLink
from ._shape import TypicalShape
from ._watcher import ModelWatcher


class Job:
    """Making one ends the one before, so no step is reported twice."""

    current: ClassVar[Job | None] = None
    _in_forked_worker: ClassVar[bool] = False

    def __init__(self) -> None:
        end_current()
        _frames.suspend()
        Job.current = self
        self.watcher = ModelWatcher(self)
        self.link = _new_link()
        self._description: dict[str, object] | None = None
        self._shape = TypicalShape()
        self._tokens = 0

    @staticmethod
    def allowed() -> bool:
        """One process speaks for a training: neither its data loaders nor its other ranks do."""
        return not Job._in_forked_worker and is_first_rank()

    def describe(self, description: dict[str, object]) -> None:
        self._description = description
        self._announce()

    def trained_together(self) -> list[list[torch.Tensor]]:
        """Sets of weights, each known to belong to one model."""
        return []

    def model_found(self, model: torch.nn.Module) -> None:
        """For a job that does not know its model in advance."""

    def training_pass(self, batch: Batch) -> None:
        rows, length, tokens = batch
        self._tokens += tokens
        if rows and self._shape.add_pass(rows, length):
            self._announce()
        self.link.forward(self.watcher.model, rows, tokens)

    def other_pass(self) -> None:
        self.pause()
        self.link.begin("evaluation")

    def step(self) -> None:
        if self._description is None:
            self.describe({})
        self.link.step(self._tokens)
        self._tokens = 0
        if self._shape.end_step():
            self._announce()
        self.watcher.end_step()

    def pause(self) -> None:
        self.link.pause()

    def end(self) -> None:
        if Job.current is self:
            Job.current = None
            _frames.resume()
        self.link.close()
        self.watcher.stop()

    def _announce(self) -> None:
        self.link.start({**(self._description or {}), **self._shape.features})


def _new_link() -> PassLink:
    if os.environ.get("JETGOV_PHASES") != "1":
        return PassLink()
    from ._phases import PhasedLink

    return PhasedLink()


@harmless
def end_current() -> None:
    if Job.current is not None:
        Job.current.end()


def _after_fork() -> None:
    # A worker's copy of the socket would hold the lease after the training has gone.
    # A process forked when nothing trains may go on to train, and to report that.
    if Job.current is not None:
        Job._in_forked_worker = True
        end_current()


# For a job that imports this package itself, with no sitecustomize of ours.
guard_saves()
atexit.register(end_current)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

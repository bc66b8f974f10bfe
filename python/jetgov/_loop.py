"""Follows a plain PyTorch loop, through the global optimizer hooks."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, Iterator

import torch
from torch.optim import Optimizer

from ._features import autocast_precision, describe
from ._guard import harmless
from ._job import Job, end_current
from ._shape import TypicalShape
from ._tap import Tap, is_compiling

_hooks: list[Any] = []


class LoopJob(Job):
    """Of several optimizers, the first to step marks the steps for as long as it keeps stepping."""

    def __init__(self) -> None:
        super().__init__()
        self._optimizers: weakref.WeakValueDictionary[int, Optimizer] = (
            weakref.WeakValueDictionary()
        )
        self._leader: int | None = None
        self._stepped_since_leader: set[int] = set()
        self._mixed_precision: str | None = None
        self._found: weakref.ref[torch.nn.Module] | None = None
        self._stepping = False

    def expect_training(self) -> None:
        """A new optimizer may bring a new model, or unfreeze more of the old one."""
        self.pause()
        self._leader = None
        self.watcher.search()

    def model_found(self, model: torch.nn.Module) -> None:
        if self._found is None or self._found() is not model:
            self._found = weakref.ref(model)
            self._shape = TypicalShape()
            self._optimizers.clear()
        self._mixed_precision = autocast_precision(model)
        self._describe_model()

    def before_step(self) -> None:
        self._stepping = True

    def after_step(self, optimizer: Optimizer) -> None:
        # An optimizer that calls its parent's `step`, or another's, fires the hooks twice.
        if not self._stepping:
            return
        self._stepping = False
        key = id(optimizer)
        if key not in self._optimizers:
            self._optimizers[key] = optimizer
            weakref.finalize(optimizer, self._optimizer_freed, key)
            self._describe_model()
        if self._leader in (None, key) or key in self._stepped_since_leader:
            self._leader = key
            self._stepped_since_leader.clear()
            self.step()
        else:
            self._stepped_since_leader.add(key)

    @harmless
    def _optimizer_freed(self, key: int) -> None:
        # The only sign that a loop is over, in a process that lives on.
        if key == self._leader:
            self.end()

    @harmless
    def _describe_model(self) -> None:
        model = self.watcher.model
        if model is not None:
            groups = [group for each in self._optimizers.values() for group in each.param_groups]
            optimized = [parameter for group in groups for parameter in group["params"]]
            self.describe(describe(model, self._mixed_precision, optimized=optimized))


def _loop_job() -> LoopJob | None:
    """None while a Trainer reports for itself."""
    job = Job.current
    if job is None and Job.allowed():
        return LoopJob()
    return job if isinstance(job, LoopJob) else None


@harmless
def _expect_training(*_: Any) -> None:
    job = _loop_job()
    if job is not None:
        job.expect_training()


@harmless
def _before_step(_optimizer: Optimizer) -> None:
    job = _loop_job()
    if job is not None:
        job.before_step()


@harmless
def _after_step(optimizer: Optimizer) -> None:
    if isinstance(Job.current, LoopJob):
        Job.current.after_step(optimizer)


@harmless
def attach() -> None:
    """Reports every plain loop from now on."""
    if _hooks:
        return
    # Absent before PyTorch 2.0.
    from torch.optim.optimizer import (
        register_optimizer_step_post_hook,
        register_optimizer_step_pre_hook,
    )

    def before(optimizer: Optimizer, _args: Any, _kwargs: Any) -> None:
        if not is_compiling():
            _before_step(optimizer)

    def after(optimizer: Optimizer, _args: Any, _kwargs: Any) -> None:
        if not is_compiling():
            _after_step(optimizer)

    _hooks.append(register_optimizer_step_pre_hook(before))
    _hooks.append(register_optimizer_step_post_hook(after))
    _hooks.append(Tap(Optimizer, "__init__", _expect_training))


@contextlib.contextmanager
def training() -> Iterator[None]:
    """Reports the PyTorch loop inside the block, and gives up the clock on leaving it."""
    was_attached = bool(_hooks)
    attach()
    if _hooks:
        _expect_training()
    try:
        yield
    finally:
        if isinstance(Job.current, LoopJob):
            end_current()
        while _hooks and not was_attached:
            _hooks.pop().remove()

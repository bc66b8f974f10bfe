"""Follows a plain PyTorch loop, through the global optimizer hooks."""

from __future__ import annotations

import weakref
from itertools import chain
from typing import Any

import torch
from torch.optim import Optimizer

from ._entry import is_compiling
from ._features import autocast_precision, describe
from ._guard import attempt, harmless
from ._job import Job, end_current
from ._shape import TypicalShape
from ._tap import Tap
from ._weights import beside, optimized_by

hooks: list[Any] = []

# A step may infer this many times as often as the last one, before that counts as an evaluation.
_INFERENCE_GROWTH = 4


class LoopJob(Job):
    """Of several optimizers, the first to step marks the steps for as long as it keeps stepping."""

    def __init__(self) -> None:
        super().__init__()
        self._optimizers: weakref.WeakValueDictionary[int, Optimizer] = (
            weakref.WeakValueDictionary()
        )
        # Those that have not stepped yet too, to tell a model from its part at the first pass.
        self._made: weakref.WeakValueDictionary[int, Optimizer] = weakref.WeakValueDictionary()
        self._leader: int | None = None
        self._stepped_since_leader: set[int] = set()
        self._mixed_precision: str | None = None
        self._found: weakref.ref[torch.nn.Module] | None = None
        self._stepping = False
        # The passes without gradients in this step, and in the last one.
        self._inferences = self._last_inferences = 0
        # A library tells of each batch, and those are the steps.
        self.counts_batches = False

    def other_pass(self) -> None:
        # A loop that infers in every step, as for pseudo-labels or actions, is still training.
        self._inferences += 1
        if self._inferences > _INFERENCE_GROWTH * self._last_inferences:
            super().other_pass()

    def step(self) -> None:
        self._inferences, self._last_inferences = 0, self._inferences
        super().step()

    def expect_training(self, optimizer: Optimizer | None) -> None:
        """A new optimizer may bring a new model, or unfreeze more of the old one."""
        if optimizer is not None:
            self._made[id(optimizer)] = optimizer
        self.pause()
        self._leader = None
        self.watcher.search()

    def trained_together(self) -> list[list[torch.Tensor]]:
        return [optimized_by(each) for each in self._made.values()]

    def model_found(self, model: torch.nn.Module) -> None:
        if self._found is None or self._found() is not model:
            self._found = weakref.ref(model)
            self._shape = TypicalShape()
            self._optimizers.clear()
        self._mixed_precision = attempt(autocast_precision, model)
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
            self._optimizers[key] = self._made[key] = optimizer
            weakref.finalize(optimizer, self._optimizer_freed, key)
            if self.watcher.doubt_batch():
                self._shape = TypicalShape()
                self._tokens = 0
            self._describe_model()
        if self.counts_batches:
            return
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
            # An optimizer is known to be of this model once it holds its weights, or has stepped.
            held = [optimized_by(each) for each in self._optimizers.values()]
            optimized = [*chain(*held), *beside(model, self.trained_together())]
            features = describe(model, self._mixed_precision, optimized=optimized)
            if self.watcher.is_head:
                # The head is all that is trained, but its other features are not the work's.
                features = {key: features[key] for key in features if key == "trainable_params"}
            self.describe(features)


def current() -> LoopJob | None:
    return Job.current if isinstance(Job.current, LoopJob) else None


def _loop_job() -> LoopJob | None:
    """None while a Trainer reports for itself."""
    return LoopJob() if Job.current is None and Job.allowed() else current()


@harmless
def expect_training(optimizer: Optimizer | None = None) -> None:
    job = _loop_job()
    if job is not None:
        job.expect_training(optimizer)


@harmless
def before_step() -> None:
    job = _loop_job()
    if job is not None:
        job.before_step()


@harmless
def after_step(optimizer: Optimizer) -> None:
    if isinstance(Job.current, LoopJob):
        Job.current.after_step(optimizer)


def end_loop() -> None:
    if isinstance(Job.current, LoopJob):
        end_current()


@harmless
def attach() -> None:
    """Reports every plain loop from now on."""
    if hooks:
        return
    # Absent before PyTorch 2.0.
    from torch.optim.optimizer import (
        register_optimizer_step_post_hook,
        register_optimizer_step_pre_hook,
    )

    def before(_optimizer: Optimizer, _args: Any, _kwargs: Any) -> None:
        if not is_compiling():
            before_step()

    def after(optimizer: Optimizer, _args: Any, _kwargs: Any) -> None:
        if not is_compiling():
            after_step(optimizer)

    hooks.append(register_optimizer_step_pre_hook(before))
    hooks.append(register_optimizer_step_post_hook(after))
    hooks.append(Tap(Optimizer, "__init__", lambda args, _: expect_training(args[0])))

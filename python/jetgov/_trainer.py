"""Follows the Hugging Face Trainer."""

from __future__ import annotations

import functools
import math
import time
from typing import Any

from transformers.trainer import Trainer
from transformers.trainer_callback import TrainerCallback

from . import _frames
from ._batch import Batch
from ._features import describe
from ._guard import attempt, harmless
from ._job import Job
from ._tap import Tap
from ._weights import parameters_of

_READ_EVERY_S = 1.0
_STALE_AFTER_S = 5.0
# The governor's key, the logs' name, and the logs' unit.
_LOGGED = (
    ("energy_j", "energy_wh", 3600.0),
    ("power_w", "power_w", 1.0),
    ("gpu_hz", "gpu_clock_mhz", 1e6),
)
# A row's evaluation takes at most this share of its training.
_EVALUATION_SHARE = 0.5

_follows_every_trainer = False
_train_is_wrapped = False


class TrainerJob(Job):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.in_step = False
        self._model = model
        self._gauges: dict[str, Any] = {}
        self._read_at_s = self._heard_at_s = -math.inf

    def trained_together(self) -> list[list[Any]]:
        return [parameters_of(self._model)]

    def training_pass(self, batch: Batch) -> None:
        super().training_pass(batch)
        # Left unread until the next log, the socket would fill with old ones.
        if self.link.subscribes and time.monotonic() >= self._read_at_s + _READ_EVERY_S:
            self._read()

    def _read(self) -> None:
        self._read_at_s = now_s = time.monotonic()
        gauges = self.link.receive()
        if gauges is not None:
            self._gauges, self._heard_at_s = gauges, now_s

    def gauges(self) -> dict[str, float]:
        """What the governor last said, under the names for the logs."""
        self._read()
        if not self._gauges or self._read_at_s > self._heard_at_s + _STALE_AFTER_S:
            return {}
        known = (each for each in _LOGGED if self._gauges.get(each[0]) is not None)
        return {name: round(self._gauges[key] / unit, 6) for key, name, unit in known}

    def other_pass(self) -> None:
        # Inside a step it is part of the work, as a reference model's pass is in DPO.
        if not self.in_step:
            super().other_pass()


class JetgovCallback(TrainerCallback):
    """Reports a Trainer's work to jetgov: `Trainer(..., callbacks=[JetgovCallback()])`.

    The training's logs gain `energy_wh`, `power_w` and `gpu_clock_mhz`.
    """

    def __init__(self) -> None:
        self._job: TrainerJob | None = None
        # One that the hook has lent leaves the logs as they are.
        self._logs = True
        self._evaluated_rows = 0
        _wrap_train()

    @harmless
    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not Job.allowed():
            return
        self._job = TrainerJob(kwargs["model"])
        self._job.watcher.search()
        self._job.link.subscribes = self._logs
        self._job.link.course = attempt(_course, args, state, self._evaluated_rows) or {}
        mixed_precision = "bf16" if args.bf16 else "fp16" if args.fp16 else None
        task = _dataset_name(kwargs.get("train_dataloader"))
        self._job.describe(describe(kwargs["model"], mixed_precision, task))

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._job is not None:
            self._job.in_step = True

    @harmless
    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        job = self._job
        if job is not None and job is Job.current:
            job.in_step = False
            job.step()
            self._pause_if_due(control)

    @harmless
    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._pause_if_due(control)

    @harmless
    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # A later callback may have asked for it, after `on_step_end` here had looked.
        if self._job is not None:
            self._job.pause()

    on_save = on_evaluate

    @harmless
    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        logs = kwargs["logs"]
        # An evaluation's logs are the very metrics that it returns, and stay its own.
        if self._job is not None and self._logs and ("loss" in logs or "train_loss" in logs):
            gauges = self._job.gauges()
            logs.update(gauges)
            state.log_history[-1].update(gauges)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._end()

    def _pause_if_due(self, control: Any) -> None:
        if self._job is not None and (control.should_evaluate or control.should_save):
            self._job.pause()

    @harmless
    def _end(self) -> None:
        job, self._job = self._job, None
        if job is not None:
            job.end()


def attach() -> None:
    """Reports every Trainer from now on."""
    global _follows_every_trainer
    _follows_every_trainer = True
    # A Trainer may evaluate before it trains, and that is no inference loop.
    Tap(Trainer, "__init__", lambda *_: _frames.suspend())
    _wrap_train()


@harmless
def _wrap_train() -> None:
    """No callback hears that training raised, so `train` itself has to end the lease."""
    global _train_is_wrapped
    if _train_is_wrapped:
        return
    _train_is_wrapped = True
    original = Trainer.train

    @functools.wraps(original)
    def train(self: Trainer, *args: Any, **kwargs: Any) -> Any:
        lent = JetgovCallback()
        _before_train(self, lent)
        try:
            return original(self, *args, **kwargs)
        finally:
            _after_train(self, lent)

    Trainer.train = train


@harmless
def _before_train(trainer: Trainer, lent: JetgovCallback) -> None:
    if _follows_every_trainer and not _our_callbacks(trainer):
        lent._logs = False
        trainer.add_callback(lent)
    callbacks = trainer.callback_handler.callbacks
    for ours in _our_callbacks(trainer):
        ours._evaluated_rows = attempt(_rows, trainer.eval_dataset) or 0
        if ours._logs:
            # The callbacks that write logs must come later, and the one that sets the flow earlier.
            callbacks.remove(ours)
            callbacks.insert(1, ours)


@harmless
def _after_train(trainer: Trainer, lent: JetgovCallback) -> None:
    for callback in (lent, *_our_callbacks(trainer)):
        callback._end()
    if lent in _our_callbacks(trainer):
        trainer.remove_callback(lent)


def _our_callbacks(trainer: Trainer) -> list[JetgovCallback]:
    return [each for each in trainer.callback_handler.callbacks if isinstance(each, JetgovCallback)]


def _rows(data: Any) -> int:
    if data is None:
        return 0
    return sum(map(len, data.values())) if isinstance(data, dict) else len(data)


def _course(args: Any, state: Any, evaluated_rows: int) -> dict[str, int]:
    """An evaluation often follows the last step, and may be the job's only one."""
    rows_a_step = args.train_batch_size * args.gradient_accumulation_steps
    closing_steps = math.ceil(_EVALUATION_SHARE * evaluated_rows / rows_a_step)
    course = {"total_steps": state.max_steps, "steps_done": state.global_step}
    return {**course, "closing_steps": closing_steps} if closing_steps else course


def _dataset_name(loader: Any) -> str | None:
    """Such as sst2, for a set that the `datasets` library loaded."""
    name = getattr(getattr(loader, "dataset", None), "config_name", None)
    return name if name != "default" else None

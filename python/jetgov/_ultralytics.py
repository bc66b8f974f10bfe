"""Follows Ultralytics by its callbacks, which are the same for .pt, .onnx and .engine models."""

from __future__ import annotations

import sys
from typing import Any

from . import _frames, _loop
from ._tap import Tap


def _event(args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    return args[1] if len(args) > 1 else kwargs.get("event")


def attach_predictor() -> None:
    def heard(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        # It follows a wait for the GPU, and never comes for a warm-up.
        if _event(args, kwargs) == "on_predict_batch_end":
            _frames.counter.add(id(args[0]), len(args[0].batch[1]))

    predictor = sys.modules["ultralytics.engine.predictor"].BasePredictor
    # The libraries beneath it would count its warm-up, and miss the CUDA graphs that it replays.
    Tap(predictor, "__init__", lambda *_: _frames.stop_following())
    Tap(predictor, "run_callbacks", heard)


def attach_trainer() -> None:
    """Each batch is a step here, since the batches that make an optimizer's step grow in number."""

    def heard(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        trainer, event, job = args[0], _event(args, kwargs), _loop.current()
        if job is None:
            return
        if event == "on_train_start":
            batches = len(trainer.train_loader)
            job.counts_batches = True
            job.link.course = {
                "total_steps": trainer.epochs * batches,
                "steps_done": trainer.start_epoch * batches,
            }
        elif event == "on_train_batch_end":
            job.step()
        elif event == "on_train_epoch_end":
            job.pause()
        elif event == "on_train_end":
            job.end()

    trainer_class = sys.modules["ultralytics.engine.trainer"].BaseTrainer
    Tap(trainer_class, "__init__", lambda *_: _frames.suspend())
    Tap(trainer_class, "run_callbacks", heard)

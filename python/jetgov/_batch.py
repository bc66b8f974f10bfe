"""Reads a batch's shape off a model's inputs, without waiting for the GPU, or gives none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

_TOKEN_DTYPES = (torch.int64, torch.int32)


class Batch(NamedTuple):
    """Each is 0 if it is unknown. Only text has a padded length, and tokens."""

    rows: int = 0
    length: int = 0
    tokens: int = 0


class Layout(NamedTuple):
    """What a model's layers tell about its inputs."""

    # Such a model may take either layout, as it is free to transpose what it is given.
    may_be_time_first: bool = False
    # Those of its first 2D convolution, if it has one.
    channels: int = 0


def layout_of(model: torch.nn.Module) -> Layout:
    layers = list(model.modules())
    has_time_first = any(
        isinstance(each, torch.nn.RNNCellBase) or not getattr(each, "batch_first", True)
        for each in layers
    )
    # The models of transformers take their rows first, whatever they hold.
    is_transformers = any(hasattr(vars(each).get("config"), "model_type") for each in layers)
    channels = (each.in_channels for each in layers if isinstance(each, torch.nn.Conv2d))
    return Layout(has_time_first and not is_transformers, next(channels, 0))


def read_batch(args: tuple[Any, ...], kwargs: Mapping[str, Any], layout: Layout) -> Batch:
    if args and isinstance(args[0], Mapping):
        return read_batch((), args[0], layout)
    ids = kwargs.get("input_ids")
    if isinstance(ids, torch.Tensor) and len(shape := ids.shape) >= 2:
        # A question of multiple choice has a line of tokens for each answer.
        return _sequences(Batch(shape[0], shape[-1], ids.numel()), layout)
    embeds = kwargs.get("inputs_embeds")
    if isinstance(embeds, torch.Tensor) and len(shape := embeds.shape) >= 2:
        return _sequences(Batch(shape[0], shape[1], shape[0] * shape[1]), layout)
    tensors = []
    for value in (*args, *kwargs.values()):
        if isinstance(value, torch.Tensor):
            if value.dim() >= 2:
                tensors.append(value)
        elif isinstance(value, (list, tuple)) and value and _is_image(value[0], layout):
            # A detector's images differ in size, so they come as a list.
            return Batch(len(value))
    return _unnamed(tensors[0], tensors[1:], layout) if tensors else Batch()


def _unnamed(first: torch.Tensor, others: list[torch.Tensor], layout: Layout) -> Batch:
    rows, width = first.shape[:2]
    is_text = first.dim() == 2 and first.dtype in _TOKEN_DTYPES
    others = [each for each in others if not _spans(each, width, is_text)]
    images = [each for each in (first, *others) if each.dim() >= 4]
    if images:
        # Boxes, labels and masks may come before the images, with a row for each object.
        fitting = [each for each in images if each.shape[-3] == layout.channels]
        if any(each.shape[0] != fitting[0].shape[0] for each in fitting):
            return Batch()
        largest = max(fitting or images, key=torch.numel)
        batch = Batch(largest.shape[0])
        return batch if largest.dim() == 4 and layout.channels else _sequences(batch, layout)
    # An RNN's state has its layers first. A graph's nodes and edges have no rows in common.
    agree = all(rows in each.shape[: 2 if is_text and each.dim() == 3 else 1] for each in others)
    if not (agree or layout.may_be_time_first) or (rows > 1 and _is_image(first, layout)):
        return Batch()
    return _sequences(Batch(rows, width, rows * width) if is_text else Batch(rows), layout)


def _spans(tensor: torch.Tensor, length: int, is_text: bool) -> bool:
    """Whether it is a sequence's mask or positions, which need not have a row for each."""
    shape = tensor.shape
    return bool(shape[-1] == length and (is_text or shape[-2] == length))


def _is_image(value: object, layout: Layout) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.dim() == 3
        and value.shape[0] == layout.channels > 0
    )


def _sequences(batch: Batch, layout: Layout) -> Batch:
    """The tokens are the same in either layout."""
    return Batch(tokens=batch.tokens) if layout.may_be_time_first else batch

"""Reads a workload's features off a model."""

from __future__ import annotations

import os
import sys
from collections import Counter
from typing import Any, Callable, Iterable

import torch

from ._guard import attempt
from ._weights import count, is_keras, is_most, parameters_of

# Two of these keep a line under 4 KiB, though JSON can take 12 bytes for a character.
LABEL_CHARS = 120

_PRECISIONS = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}
_TEXT_CONFIGS = ("text_config", "llm_config", "language_config")
_GENERATORS = ("ForCausalLM", "ForConditionalGeneration")
# With at most this share in cuDNN, as in a ViT's patch embedding, matrix products do the work.
_LITTLE_CUDNN = 0.2


def describe(
    model: torch.nn.Module,
    mixed_precision: str | None = None,
    task: str | None = None,
    optimized: Iterable[torch.Tensor] = (),
) -> dict[str, object]:
    """What is known before any batch. `optimized` may add parameters from outside the model."""
    parameters = list({id(each): each for each in (*parameters_of(model), *optimized)}.values())
    core = attempt(_core, model, parameters)
    config = getattr(core, "__dict__", {}).get("config")
    readers: dict[str, Callable[[], object]] = {
        "architecture": lambda: _architecture(core, config),
        "params": lambda: count(parameters),
        "trainable_params": lambda: count(each for each in parameters if each.requires_grad),
        "layers": lambda: _size(_sized_config(core, config), "num_hidden_layers", "n_layer"),
        "hidden_size": lambda: _size(_sized_config(core, config), "hidden_size", "n_embd"),
        "precision": lambda: (
            _quantization(core) or mixed_precision or _own_precision(model, parameters)
        ),
        "model": lambda: _label(_model_name(core, config)),
        "task": lambda: _label(getattr(config, "finetuning_task", None) or task),
    }
    features = {name: attempt(read) for name, read in readers.items()}
    return {name: value for name, value in features.items() if value}


def autocast_precision(model: torch.nn.Module) -> str | None:
    """The mixed precision of the forward pass that is under way, if any."""
    if hasattr(model, "_original_forward") and "accelerate.state" in sys.modules:
        # Accelerate enters autocast only inside `forward`.
        state = sys.modules["accelerate.state"].AcceleratorState._shared_state
        if state.get("_mixed_precision") in _PRECISIONS.values():
            return str(state["_mixed_precision"])
    if hasattr(torch, "get_autocast_dtype"):
        active = [device for device in ("cuda", "cpu") if torch.is_autocast_enabled(device)]
        return _PRECISIONS.get(torch.get_autocast_dtype(active[0])) if active else None
    if torch.is_autocast_enabled():
        return _PRECISIONS.get(torch.get_autocast_gpu_dtype())
    if torch.is_autocast_cpu_enabled():
        return _PRECISIONS.get(torch.get_autocast_cpu_dtype())
    return None


def _core(model: torch.nn.Module, parameters: list[torch.Tensor]) -> torch.nn.Module | None:
    """The module whose config and name stand for the whole. One tower of two does not."""
    # Compilation, LoRA and users' own heads all wrap the module that has the config.
    configured = [each for each in model.modules() if "config" in vars(each)]
    # A wrapper's own `config` may be just the script's settings.
    configured.sort(key=lambda each: not hasattr(each.config, "model_type"))
    whole = count(parameters)
    return next((each for each in (*configured, model) if is_most(each, whole)), None)


def _sized_config(core: torch.nn.Module | None, config: Any) -> Any:
    """Of a multimodal model, its language model's. Twin towers, as in CLIP, have no one size."""
    nested = (getattr(config, name, None) for name in _TEXT_CONFIGS)
    text = next((each for each in nested if hasattr(each, "model_type")), None)
    if text is None:
        return config
    return text if _generates(core, config) or _generates(core, text) else None


def _generates(core: torch.nn.Module | None, config: Any) -> bool:
    return (
        type(core).__name__.endswith(_GENERATORS)
        or _is_family(config, "IMAGE_TEXT_TO_TEXT")
        or (_is_family(config, "CAUSAL_LM") and not _is_family(config, "MASKED_LM"))
    )


def _is_family(config: Any, task: str) -> bool:
    if "transformers" not in sys.modules:
        return False
    from transformers.models.auto import modeling_auto

    families = getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES", ())
    return getattr(config, "model_type", None) in families


def _size(config: Any, *names: str) -> int | None:
    sizes = (getattr(config, name, None) for name in names)
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)


def _architecture(core: torch.nn.Module | None, config: Any) -> str | None:
    sized = _sized_config(core, config)
    if "transformers" not in sys.modules or not hasattr(sized, "model_type"):
        return None
    if any(getattr(each, "is_encoder_decoder", False) for each in (config, sized)):
        return "encoder-decoder"
    # A classification head hides the kind, so `_generates` asks what the family is pretrained for.
    if sized is not config or getattr(config, "is_decoder", False) or _generates(core, config):
        return "decoder"
    is_encoder = _is_family(config, "MASKED_LM") or _size(config, "num_hidden_layers")
    return "encoder" if is_encoder else None


def _quantization(core: torch.nn.Module | None) -> str | None:
    if getattr(core, "is_loaded_in_4bit", False):
        return "int4"
    return "int8" if getattr(core, "is_loaded_in_8bit", False) else None


def _own_precision(model: torch.nn.Module, parameters: list[torch.Tensor]) -> str | None:
    """That in which most weights compute, outside autocast."""
    weights: Counter[torch.dtype] = Counter()
    if is_keras(model):
        _count_keras_dtypes(model, weights)
    else:
        for parameter in parameters:
            weights[parameter.dtype] += parameter.numel()
    precision = _PRECISIONS.get(max(weights, key=weights.__getitem__, default=None))
    on_gpu = next((each for each in parameters if each.is_cuda), None)
    if precision == "fp32" and on_gpu is not None and _has_tf32(on_gpu.device):
        return _float_precision(model)
    return precision


def _count_keras_dtypes(layer: Any, weights: Counter[torch.dtype]) -> None:
    # Under a mixed policy, a layer computes in another dtype than it stores.
    inner = getattr(layer, "layers", None)
    if inner:
        for each in inner:
            _count_keras_dtypes(each, weights)
    elif layer.weights:
        weights[getattr(torch, layer.compute_dtype)] += count(parameters_of(layer))


def _has_tf32(device: torch.device) -> bool:
    """GPUs before Ampere, such as Xavier's, ignore PyTorch's switches."""
    return not torch.cuda.is_available() or torch.cuda.get_device_capability(device) >= (8, 0)


def _float_precision(model: torch.nn.Module) -> str | None:
    """By default cuDNN's convolutions and RNNs use TF32, and matrix products do not."""
    cudnn = torch.backends.cudnn
    precisions = {
        "conv": _switch(getattr(cudnn, "conv", cudnn)),
        "rnn": _switch(getattr(cudnn, "rnn", cudnn)),
        "matmul": _switch(torch.backends.cuda.matmul),
    }
    layers = [(each, kind) for each in model.modules() if (kind := _arithmetic(each))]
    others = [each for each, kind in layers if precisions[kind] != precisions["matmul"]]
    if not others:
        return precisions["matmul"]
    # A convolution uses each weight at every pixel, so its weights alone understate its work.
    weights = count(weight for each, _ in layers for weight in parameters_of(each))
    other_weights = count(weight for each in others for weight in parameters_of(each))
    share = max(len(others) / len(layers), other_weights / max(weights, 1))
    if share >= 0.5:
        return "fp32" if precisions["matmul"] == "tf32" else "tf32"
    return precisions["matmul"] if share <= _LITTLE_CUDNN else None


def _arithmetic(layer: torch.nn.Module) -> str | None:
    """Keras's layers have these attributes too."""
    if hasattr(layer, "kernel_size") and hasattr(layer, "groups"):
        return "conv"
    if isinstance(layer, torch.nn.RNNBase):
        return "rnn"
    return "matmul" if hasattr(layer, "in_features") or hasattr(layer, "units") else None


def _switch(backend: Any) -> str:
    try:
        # Reading the old switch raises once a script has set the new one.
        is_on = backend.fp32_precision == "tf32"
    except (AttributeError, AssertionError):
        # PyTorch 2.1 raises the second for a name that it doesn't know.
        is_on = backend.allow_tf32
    return "tf32" if is_on else "fp32"


def _model_name(core: torch.nn.Module | None, config: Any) -> str | None:
    if core is None:
        return None
    name = str(getattr(config, "name_or_path", ""))
    if os.path.isdir(name):
        name = os.path.basename(os.path.abspath(name))
    return name or type(getattr(core, "_orig_mod", core)).__name__


def _label(text: object) -> str | None:
    if not isinstance(text, str):
        return None
    # An undecodable file name holds lone surrogates, which strict JSON readers refuse.
    return text[:LABEL_CHARS].encode(errors="replace").decode()

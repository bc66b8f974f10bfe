import json

import pytest
import torch
import transformers

import jetgov
from gpu import LaggingGpu, Loop
from jetgov import _features, _loop, _relay
from jetgov._features import describe

SMALL = {"vocab_size": 10, "num_hidden_layers": 2, "hidden_size": 8, "num_attention_heads": 2}


@pytest.mark.parametrize(
    ("family", "architecture"),
    [
        ("bert", "encoder"),
        ("distilbert", "encoder"),
        ("gpt2", "decoder"),
        ("llama", "decoder"),
        ("t5", "encoder-decoder"),
    ],
)
def test_families_under_a_classification_head(family, architecture):
    config = transformers.AutoConfig.for_model(family, **SMALL)
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    features = describe(torch.nn.Sequential(model.to(torch.bfloat16)))
    assert features["architecture"] == architecture
    assert (features["layers"], features["hidden_size"]) == (2, 8)
    assert (features["params"], features["precision"]) == (model.num_parameters(), "bf16")


VISION = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 28}


def sizes(model):
    features = describe(model)
    return [features.get(name) for name in ("architecture", "layers", "hidden_size")]


def test_a_multimodal_model_has_its_language_models_sizes():
    config = transformers.LlavaConfig(
        text_config={**SMALL, "model_type": "llama", "intermediate_size": 8},
        vision_config={**VISION, "model_type": "clip_vision_model", "intermediate_size": 8},
    )
    model = transformers.LlavaForConditionalGeneration(config)
    assert sizes(model) == ["decoder", 2, 8]
    assert describe(model)["params"] == model.num_parameters()


def test_one_tower_of_two_does_not_give_the_sizes():
    clip = transformers.CLIPModel(transformers.CLIPConfig(text_config=SMALL, vision_config=VISION))
    assert sizes(clip) == [None] * 3
    towers = [transformers.BertModel(transformers.BertConfig(**SMALL)) for _ in range(2)]
    assert sizes(torch.nn.ModuleList(towers)) == [None] * 3
    assert describe(torch.nn.ModuleList(towers))["model"] == "ModuleList"


def test_a_wrappers_own_settings_do_not_hide_the_config():
    model = torch.nn.Sequential(transformers.BertModel(transformers.BertConfig(**SMALL)))
    model.config = {"rate": 0.1}
    assert sizes(model) == ["encoder", 2, 8]


@pytest.mark.parametrize(
    ("switch", "precision"),
    [
        ("pass", "fp32"),
        ("torch.backends.cuda.matmul.allow_tf32 = True", "tf32"),
        ("torch.set_float32_matmul_precision('high')", "tf32"),
        pytest.param(
            "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
            "tf32",
            marks=pytest.mark.skipif(torch.__version__ < "2.9", reason="a newer switch"),
        ),
    ],
)
def test_an_fp32_model_on_cuda(python, switch, precision):
    # In a process of its own, as PyTorch remembers which kind of switch was used.
    script = f"""
import torch
{switch}
torch.nn.Parameter.is_cuda = True
from jetgov._features import describe
print(*describe(torch.nn.Linear(3, 1)).values())
"""
    assert python("-c", script).stdout.split() == ["4", "4", precision, "Linear"]


def test_cudnns_layers_are_tf32_unless_it_is_off_or_the_gpu_is_too_old(python):
    script = """
import torch
from torch import nn
torch.nn.Parameter.is_cuda = True
from jetgov._features import describe
def stack(convolutions, linears):
    layers = [nn.Conv2d(1, 1, 1) for _ in range(convolutions)]
    return nn.Sequential(*layers, *(nn.Linear(9, 9) for _ in range(linears)))
models = [stack(5, 3), nn.LSTM(4, 4), stack(1, 12), stack(2, 3)]
def show():
    print(*(describe(model).get("precision") for model in models))
show()
torch.backends.cuda.matmul.allow_tf32 = True
show()
torch.backends.cudnn.allow_tf32 = False
show()
torch.cuda.is_available = lambda: True
torch.cuda.get_device_capability = lambda device: (7, 2)
show()
"""
    assert python("-c", script).stdout.splitlines() == [
        "tf32 tf32 fp32 None",
        "tf32 tf32 tf32 tf32",
        "fp32 fp32 tf32 None",
        "fp32 fp32 fp32 fp32",
    ]


def test_a_loop_on_cuda_has_its_features_and_the_gpus_times(governor, monkeypatch):
    monkeypatch.setattr(torch.nn.Parameter, "is_cuda", True)
    gpu_of = _relay.gpu_of
    LaggingGpu(monkeypatch).run_freely()
    monkeypatch.setattr(_relay, "gpu_of", gpu_of)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: 1)
    with jetgov.training():
        loop = Loop()
        loop.optimizer.param_groups[0]["foreach"] = False
        loop.step()
        loop.step()
    expected = {"params": 4, "trainable_params": 4, "precision": "fp32", "model": "Linear"}
    assert governor.lease().workloads[-1] == {**expected, "batch_size": 2}
    assert [each.get("time_s") for each in governor.lease().passes] == [None, 0.001]


@pytest.mark.parametrize(
    ("dtype", "precision"), [(torch.float16, "fp16"), (torch.bfloat16, "bf16")]
)
def test_autocast_on_cuda(monkeypatch, dtype, precision):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda *_, **__: True)
    with torch.autocast("cuda", dtype):
        assert _features.autocast_precision(torch.nn.Identity()) == precision


@pytest.mark.parametrize(
    ("owner", "reader", "lost"),
    [
        (_features, "_architecture", {"architecture"}),
        (_features, "_own_precision", {"precision"}),
        (_features, "_model_name", {"model"}),
        (_features, "_core", {"architecture", "layers", "hidden_size", "model"}),
        (_loop, "autocast_precision", set()),
    ],
)
def test_a_feature_that_fails_is_lost_alone(governor, monkeypatch, caplog, owner, reader, lost):
    model = transformers.BertModel(transformers.BertConfig(**SMALL))
    whole = {*describe(model), "batch_size", "seq_len"}
    monkeypatch.setattr(owner, reader, lambda *_: 1 / 0)
    with jetgov.training():
        torch.optim.SGD(model.parameters(), lr=0.1)
        model(torch.ones(2, 3, dtype=torch.long))
    assert set(governor.lease().workloads[-1]) == whole - lost
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()


def test_packed_weights_count_twice():
    class Params4bit(torch.nn.Parameter):
        pass

    model = torch.nn.Linear(1, 3)
    model.weight = Params4bit(torch.zeros(50, 1, dtype=torch.uint8), requires_grad=False)
    model.is_loaded_in_4bit = True
    features = describe(model, "fp16")
    assert (features["params"], features["trainable_params"]) == (103, 3)
    assert features["precision"] == "int4"


def test_labels_are_short_and_valid_and_hold_no_path(tmp_path):
    model = torch.nn.Linear(1, 1)
    model.config = transformers.BertConfig(name_or_path=f"{tmp_path}/")
    assert describe(model)["model"] == tmp_path.name
    model.config.name_or_path = text = "\udcff" + "\U0001f600" * 200
    features = describe(model, task=text)
    assert features["model"] == features["task"] == "?" + "\U0001f600" * 119
    assert len(json.dumps(features)) < 3500

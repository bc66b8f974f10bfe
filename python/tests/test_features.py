import json

import pytest
import torch
import transformers

from jetgov._features import batch_shape, describe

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


def test_batch_shapes():
    ids, floats = torch.ones(2, 5, dtype=torch.long), torch.ones(2, 5, 8)
    assert batch_shape((), {"labels": ids[:, :3], "input_ids": ids}) == (2, 5)
    assert batch_shape((), {"input_ids": None, "inputs_embeds": floats}) == (2, 5)
    assert batch_shape((transformers.BatchEncoding({"input_ids": ids}),), {}) == (2, 5)
    assert batch_shape((floats,), {}) == (2, None)
    assert batch_shape((["some text"],), {}) == (0, None)

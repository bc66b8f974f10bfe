"""Models that are run by a method, in parts, or by their loss."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import jetgov

IDS = torch.ones(4, 16, dtype=torch.long)
WHOLE = {"params": 3712, "trainable_params": 3712, "precision": "fp32"}
BATCH = {"batch_size": 4, "seq_len": 16}


class Net(nn.Module):
    """The first layer that it calls has one row, whatever the batch."""

    def __init__(self):
        super().__init__()
        self.positions, self.words = nn.Embedding(16, 32), nn.Embedding(100, 32)

    def forward(self, ids):
        return functional.relu(
            self.positions(torch.arange(16).unsqueeze(0)) + self.words(ids)
        ).sum()

    def training_step(self, batch, index):
        return in_parts(self, batch[0])

    def by_forward(self, texts):
        return self.forward(IDS)

    def loss_at(self, data, start):
        return in_parts(self, data[start : start + 4])


def in_parts(model, ids):
    return (model.positions(torch.arange(16).unsqueeze(0)) + model.words(ids)).sum()


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.001)


def train(model, loss, evaluate=None):
    with jetgov.training():
        optimizer = sgd(model)
        for step in range(4):
            loss(model).backward()
            optimizer.step()
            if evaluate and step == 2:
                with torch.no_grad():
                    evaluate(model)


def batch_sizes(lease):
    return {each.get("batch_size") for each in lease.workloads} - {None}


@pytest.mark.parametrize(
    "loss",
    [
        lambda model: model.forward(IDS),
        lambda model: model.training_step((IDS, torch.ones(4)), 0),
        lambda model: model.by_forward(["text"]),
    ],
)
@pytest.mark.parametrize("evaluate", [lambda model: model(IDS), lambda model: in_parts(model, IDS)])
def test_a_known_method_shows_the_batch_from_its_second_call(governor, loss, evaluate):
    before = dict(vars(Net))
    train(Net(), loss, evaluate)
    assert governor.lease().progress == [None, 64, 64, "pause", 64]
    assert governor.lease().shapes == [(None, None), *[(4, 64)] * 3]
    assert governor.lease().workloads[-1] == {**WHOLE, **BATCH, "model": "Net"}
    assert batch_sizes(governor.lease()) == {4}
    assert dict(vars(Net)) == before


def test_another_method_gives_the_whole_model_and_no_shape(governor):
    model = Net()
    model.words.requires_grad_(False)
    train(model, lambda model: model.loss_at(IDS.repeat(9, 1), 4), lambda model: model(IDS))
    assert governor.lease().progress == [None, None, None, "pause", None]
    assert governor.lease().workloads == [{**WHOLE, "trainable_params": 512, "model": "Net"}]


def test_a_method_that_was_bound_in_advance_gives_no_shape(governor):
    model = Net()
    forward = model.forward
    train(model, lambda _: forward(IDS))
    assert governor.lease().shapes == [(None, None)] * 4


def test_parts_called_by_a_function_give_neither_shape_nor_name(governor):
    train(Net(), lambda model: in_parts(model, IDS))
    assert governor.lease().shapes == [(None, None)] * 4
    assert governor.lease().workloads == [WHOLE]


def test_a_part_is_found_out_when_an_earlier_optimizer_steps(governor):
    model = Net()
    optimizer = sgd(model)
    with jetgov.training():
        for _ in range(2):
            in_parts(model, IDS).backward()
            optimizer.step()
    assert governor.lease().progress == [None, None]
    assert governor.lease().workloads[-1] == WHOLE


def test_a_backbone_with_nearly_all_the_weights_shows_the_batch(governor):
    class Task(nn.Module):
        def __init__(self):
            super().__init__()
            self.backbone, self.head = Net(), nn.Linear(1, 1)

        def score(self, texts):
            return self.head(self.backbone(IDS)[None])

    train(Task(), lambda model: model.score(["text"]))
    assert governor.lease().progress == [64] * 4
    workload = governor.lease().workloads[-1]
    assert (workload["params"], workload["model"]) == (3714, "Task")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_model_run_by_forward_can_still_be_exported(governor):
    model = Net()
    with jetgov.training():
        optimizer = sgd(model)
        for export in (torch.jit.script, torch.fx.symbolic_trace):
            model.forward(IDS).backward()
            optimizer.step()
            with torch.no_grad():
                assert export(model)(IDS) == model(IDS)
        model.forward(IDS).backward()
        optimizer.step()
    assert governor.lease().shapes[-1] == (4, 64)


def test_a_loss_that_runs_the_model_is_not_the_model(governor):
    class PairLoss(nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, columns):
            with torch.no_grad():
                self.model(columns[0])
            return sum(map(self.model, columns))

    model = Net()
    loss = PairLoss(model)
    train(model, lambda _: loss([IDS, IDS]), lambda _: loss([IDS]))
    assert governor.lease().progress == [128, 128, 128, "pause", 128]
    assert governor.lease().workloads[-1] == {**WHOLE, **BATCH, "model": "Net"}


@pytest.mark.parametrize("uses_no_grad", [True, False])
def test_a_head_on_a_frozen_backbone_gives_only_what_is_trained(governor, uses_no_grad):
    backbone = nn.Sequential(nn.Embedding(100, 32), nn.Linear(32, 32))
    backbone.requires_grad_(uses_no_grad)

    def loss(head):
        with torch.set_grad_enabled(not uses_no_grad):
            features = backbone(IDS)
        return head(features.flatten(0, 1)).sum()

    train(nn.Linear(32, 2), loss)
    assert governor.lease().workloads == [{"trainable_params": 66}]
    assert governor.lease().progress == [None] * 4


def test_neither_a_teacher_nor_a_first_evaluation_is_a_backbone(governor):
    teacher = nn.Embedding(1000, 32)

    def loss(student):
        with torch.no_grad():
            target = teacher(IDS).sum() + student(IDS.clone())
        return student(IDS) - target

    train(Net(), loss)
    assert governor.lease().workloads[-1] == {**WHOLE, **BATCH, "model": "Net"}


def test_parts_that_were_evaluated_first_are_no_backbone(governor):
    def loss(model):
        with torch.no_grad():
            model(IDS)
        return in_parts(model, IDS)

    train(Net(), loss)
    assert governor.lease().workloads == [WHOLE]

"""Each forward and backward pass, with its shape and its own time."""

import time

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import jetgov
from board import eventually
from gpu import LaggingGpu, Loop


def kinds(lease):
    return [event["event"] for event in lease.events if event["event"] != "start"]


def tokens(rows, length):
    return torch.ones(rows, length, dtype=torch.long)


class Text(torch.nn.Module):
    def __init__(self, checkpoints=False):
        super().__init__()
        self.embedding, self.layer = torch.nn.Embedding(2, 4), torch.nn.Linear(4, 4)
        self.checkpoints = checkpoints

    def forward(self, input_ids):
        hidden = self.embedding(input_ids)
        if self.checkpoints:
            return checkpoint(self.layer, hidden, use_reentrant=True).sum()
        return self.layer(hidden).sum()


@pytest.fixture
def train():
    def make(**options):
        model = Text(**options)
        return model, torch.optim.SGD(model.parameters(), lr=0.01)

    with jetgov.training():
        yield make


def test_a_long_step_is_reported_pass_by_pass(train, governor):
    model, optimizer = train()
    for length, wait_s in ((5, 0), (9, 0.05), (2, 0)):
        loss = model(tokens(3, length))
        time.sleep(wait_s)
        loss.backward()
    assert governor.lease().shapes == [(3, 15), (3, 27), (3, 6)]
    optimizer.step()
    assert kinds(governor.lease()) == ["pass", "pass", "pass", "step"]
    assert governor.lease().progress == [48]
    first, slow, quick = (event.get("time_s") for event in governor.lease().passes)
    assert first is None and slow >= 0.05 and quick > 0


def test_a_step_that_is_longer_than_the_last_loses_no_pass(train, governor):
    model, optimizer = train()
    for passes in (1, 2):
        for _ in range(passes):
            model(tokens(1, 2)).backward()
        optimizer.step()
    for _ in range(2):
        model(tokens(1, 2)).backward()
    with torch.no_grad():
        model(tokens(1, 2))
    step = ["pass", "pass", "step"]
    assert kinds(governor.lease()) == [*step[1:], *step, "pass", "pass", "pause"]


def test_two_forward_passes_into_one_loss_are_one_pass(train, governor):
    model, _optimizer = train()
    (model(tokens(2, 4)) + model(tokens(2, 6))).backward()
    assert governor.lease().shapes == [(4, 20)]


def test_checkpointing_does_not_end_a_pass_early(train, governor):
    model, _optimizer = train(checkpoints=True)
    model(tokens(1, 2)).backward()
    seen = []
    # This gradient comes after the checkpoint's own call of `backward`.
    model.embedding.weight.register_hook(lambda _: seen.append(len(governor.lease().passes)))
    model(tokens(1, 2)).backward()
    assert seen == [1] and len(governor.lease().passes) == 2


def test_a_step_ends_a_pass_that_never_called_backward(train, governor):
    model, optimizer = train()
    torch.autograd.grad(model(tokens(2, 3)), list(model.parameters()))
    optimizer.step()
    assert kinds(governor.lease()) == ["pass", "step"]


def test_a_failed_backward_pass_leaves_the_next_one_whole(train, governor):
    model, _optimizer = train()
    with pytest.raises(RuntimeError):
        model(tokens(2, 3)).detach().backward()
    model(tokens(2, 5)).backward()
    assert governor.lease().shapes == [(2, 6), (2, 10)]


def test_on_a_gpu_the_job_runs_ahead_and_each_pass_has_the_gpus_time(governor, monkeypatch):
    gpu = LaggingGpu(monkeypatch)
    with jetgov.training():
        loop = Loop()
        for _ in range(3):
            loop.step()
        assert kinds(governor.lease()) == []
        for done, time_ms in enumerate((900, 250, 40), 1):
            gpu.advance(time_ms)
            eventually(lambda done=done: kinds(governor.lease()) == ["pass", "step"] * done)
        gpu.run_freely()
        made = gpu.made
        loop.step()
    assert [each.get("time_s") for each in governor.lease().passes] == [None, 0.25, 0.04, 0.001]
    assert gpu.made == made

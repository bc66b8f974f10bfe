"""Plain PyTorch loops."""

import copy
import gc
import io
import pickle
import warnings

import cloudpickle
import pytest
import torch
from torch import nn

import jetgov
from jetgov import _link, _watcher


class Tiny(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(10, 4)
        self.head = nn.Linear(4, 2)

    def forward(self, input_ids):
        return self.head(self.embedding(input_ids)).square().mean()


def ids(rows=2, length=3):
    return torch.arange(rows * length).reshape(rows, length) % 10


def sgd(module):
    return torch.optim.SGD(module.parameters(), lr=0.001)


def train(model, *optimizers, steps=1):
    for _ in range(steps):
        loss = model(input_ids=ids())
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return loss.item()


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Tiny()


@pytest.fixture
def optimizer(model):
    with jetgov.training():
        yield sgd(model)


def test_features_and_tokens_over_micro_batches(model, optimizer, governor):
    model.embedding.requires_grad_(False)
    assert governor.leases() == []
    for _ in range(4):
        model(input_ids=ids(2, 3)).backward()
        model(ids(2, 7)).backward()
        optimizer.step()
    assert governor.lease().progress == [20] * 4
    assert governor.lease().workloads[-1] == {
        "params": 50,
        "trainable_params": 10,
        "batch_size": 2,
        "seq_len": 5,
        "precision": "fp32",
        "model": "Tiny",
    }


def test_images_under_autocast(governor):
    model = nn.Conv2d(3, 1, 1)
    with jetgov.training():
        optimizer = sgd(model)
        with torch.autocast("cpu", torch.bfloat16):
            model(torch.ones(5, 3, 2, 2)).sum().backward()
        optimizer.step()
    workload = governor.lease().workloads[-1]
    assert (workload["batch_size"], workload["precision"]) == (5, "bf16")
    assert "seq_len" not in workload
    assert governor.lease().progress == [None]


@pytest.mark.parametrize("trains_in_eval_mode", [False, True])
def test_evaluation_and_checkpoints_pause(model, optimizer, governor, trains_in_eval_mode):
    model.train(not trains_in_eval_mode)
    train(model, optimizer)
    with torch.no_grad():
        model(ids(9, 9))
        model(ids(9, 9))
    train(model, optimizer, steps=2)
    torch.save(model.state_dict(), io.BytesIO())
    train(model, optimizer)
    assert governor.lease().progress == [6, "pause", 6, 6, "pause", 6]


def test_evaluation_with_gradients_pauses(model, optimizer, governor):
    train(model, optimizer)
    model.eval()(ids(9, 9))
    train(model.train(), optimizer)
    assert governor.lease().progress == [6, "pause", 6]


@pytest.mark.skipif(not hasattr(torch.amp, "GradScaler"), reason="this scaler needs a GPU")
def test_a_step_that_the_scaler_skips_joins_the_next(model, optimizer, governor):
    scaler = torch.amp.GradScaler("cpu")
    for factor in (1, float("inf"), 1, 1):
        scaler.scale(model(ids()) * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    assert governor.lease().progress == [6, 12, 6]


def test_two_optimizers_make_one_step(model, governor):
    outside = nn.Linear(3, 3)
    with jetgov.training():
        optimizers = sgd(model), sgd(outside)
        train(model, *optimizers, steps=3)
        train(model, optimizers[1], steps=2)
    assert governor.lease().progress == [6, 6, 6, 6, 6]
    assert governor.lease().workloads[-1]["params"] == 50 + 12


def test_an_optimizer_that_calls_its_parent_steps_once(model, optimizer, governor):
    class Child(torch.optim.SGD):
        def step(self):
            super().step()

    child = Child(model.parameters(), lr=0.1)
    train(model, child, steps=2)
    assert governor.lease().progress == [6, 6]


def test_a_second_model_replaces_the_first(model, optimizer, governor):
    train(model, optimizer)
    second = nn.Embedding(10, 7)
    second_optimizer = sgd(second)
    second(ids(4, 5)).sum().backward()
    second_optimizer.step()
    assert governor.lease().progress == [6, "pause", 20]
    workload = governor.lease().workloads[-1]
    assert (workload["params"], workload["batch_size"], workload["seq_len"]) == (70, 4, 5)


def test_the_lease_ends_with_the_optimizer(model, governor):
    with jetgov.training():
        optimizer = sgd(model)
        train(model, optimizer)
        assert not governor.lease().closed
        del optimizer
        gc.collect()
        assert governor.lease().closed


def test_an_error_ends_the_lease_and_leaves_nothing_behind(model, governor):
    optimizer = sgd(model)
    before = torch.save, torch.optim.Optimizer.__init__, dict(vars(Tiny))
    with pytest.raises(KeyboardInterrupt), jetgov.training():
        train(model, optimizer)
        raise KeyboardInterrupt
    train(model, optimizer)
    assert governor.lease().closed
    assert governor.lease().progress == [6]
    assert before == (torch.save, torch.optim.Optimizer.__init__, dict(vars(Tiny)))


def test_no_module_hook_outlasts_the_first_pass(model, optimizer):
    assert nn.modules.module._global_forward_pre_hooks
    train(model, optimizer)
    assert not nn.modules.module._global_forward_pre_hooks
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in model.modules())


def test_long_inference_ends_the_search_until_a_step(model, governor, monkeypatch):
    monkeypatch.setattr(_watcher, "SEARCH_CALLS", 3)
    with jetgov.training():
        optimizer = sgd(model)
        with torch.no_grad():
            model(ids())
        assert not nn.modules.module._global_forward_pre_hooks
        train(model, optimizer, steps=2)
    assert governor.lease().progress == [None, 6]


def test_the_model_can_still_be_copied_and_exported(model, optimizer, governor):
    train(model, optimizer)
    assert b"jetgov" not in pickle.dumps((model, optimizer, torch.save))
    copies = [
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        torch.jit.script(model),
        torch.jit.trace(model, ids(), check_trace=False),
        torch.fx.symbolic_trace(model),
    ]
    losses = [each(ids()).item() for each in copies]
    assert losses == [train(model, optimizer)] * len(copies)
    assert [each for each in governor.lease().progress if each != "pause"] == [6, 6]


def test_a_class_pickled_by_value_loads_without_the_hook(python, folder):
    class Local(nn.Embedding):
        pass

    model = Local(10, 1)
    with jetgov.training():
        optimizer = sgd(model)
        model(ids())
        optimizer.step()
        (folder / "model").write_bytes(cloudpickle.dumps(model))
    script = "import pickle, torch; print(pickle.load(open('model', 'rb'))(torch.tensor(1)).item())"
    assert float(python("-c", script, path=()).stdout) == model.weight[1].item()


class Compiler:
    def __init__(self):
        self.graphs = 0

    def __call__(self, function):
        def backend(graph, _inputs):
            self.graphs += 1
            return graph.forward

        return torch.compile(function, backend=backend, fullgraph=True)


@pytest.fixture
def compiler(optimizer):
    # The first compilation in PyTorch 2.1 switches optimizer hooks off, for later tests too.
    step = torch.optim.SGD.step
    torch.compile(lambda: None, backend="eager")()
    torch.optim.SGD.step = step
    torch._dynamo.reset()
    return Compiler()


@pytest.mark.parametrize("eager_steps", [0, 1])
def test_a_compiled_model_compiles_once(model, optimizer, compiler, governor, eager_steps):
    for _ in range(eager_steps):
        train(model, optimizer)
    with warnings.catch_warnings(record=True) as caught:
        train(compiler(model), optimizer, steps=5)
    assert not [each for each in caught if "hook" in str(each.message)]
    assert compiler.graphs == 1
    assert governor.lease().progress == [6, None] * eager_steps + [6] * (5 - eager_steps)
    assert governor.lease().workloads[-1]["model"] == "Tiny"


def test_a_model_inside_a_compiled_function_still_has_steps(model, optimizer, compiler, governor):
    train(compiler(lambda input_ids: model(input_ids)), optimizer, steps=5)
    assert compiler.graphs <= 2
    # Graphs of PyTorch 2.1 still call the submodules, which shows the tokens.
    assert governor.lease().progress in ([None] * 5, [6] * 5)


@pytest.mark.usefixtures("compiler")
def test_a_compiled_optimizer_still_works(model, optimizer):
    twin = copy.deepcopy(model)
    twin_optimizer = sgd(twin)
    step = torch.compile(lambda: optimizer.step(), backend="eager")
    for _ in range(3):
        model(ids()).backward()
        step()
        optimizer.zero_grad()
    train(twin, twin_optimizer, steps=3)
    assert torch.equal(model.head.weight, twin.head.weight)


def test_a_governor_that_never_reads_changes_nothing(model, governor):
    twin = copy.deepcopy(model)
    with jetgov.training():
        optimizer = sgd(model)
        loss = train(model, optimizer, steps=3000)
    assert loss == train(twin, sgd(twin), steps=3000)
    assert 0 < len(governor.lease().progress) < 3000


def test_our_own_failure_is_only_logged(model, governor, monkeypatch, caplog):
    twin = copy.deepcopy(model)
    monkeypatch.setattr(_link.Link, "send", lambda *_: 1 / 0)
    with jetgov.training():
        optimizer = sgd(model)
        loss = train(model, optimizer, steps=2)
    assert loss == train(twin, sgd(twin), steps=2)
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()

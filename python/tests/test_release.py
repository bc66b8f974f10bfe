"""The package of each release, as notebooks and images still have it, meets today's service."""

import json
import sys

import pytest

from board import FREE, REPOSITORY, eventually

RELEASES = sorted(REPOSITORY.glob("tests/fixtures/release-*"))
MODEL = REPOSITORY / "tests/fixtures/formats/model-v1.json"

# A small decoder, the only job to which that model gives 306 MHz. It trains until told to end.
TRAINING = """
import contextlib, os, sys, torch, transformers
import jetgov
way, released = sys.argv[1:]
assert jetgov.__file__.startswith(released), jetgov.__file__
config = transformers.GPT2Config(vocab_size=8, n_positions=4, n_embd=4, n_layer=1, n_head=1)
model, ids = transformers.GPT2LMHeadModel(config), torch.ones(2, 4, dtype=torch.long)

class End(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        control.should_training_stop = os.path.exists("end")

if way.endswith("trainer"):
    quiet = dict(report_to=[], save_strategy="no", disable_tqdm=True)
    transformers.Trainer(
        model,
        transformers.TrainingArguments("out", max_steps=10**6, **quiet),
        train_dataset=[{"input_ids": ids[0], "labels": ids[0]}] * 8,
        callbacks=[End()] + ([jetgov.JetgovCallback()] if way == "trainer" else []),
    ).train()
else:
    with jetgov.training() if way == "loop" else contextlib.nullcontext():
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        while not os.path.exists("end"):
            model(input_ids=ids, labels=ids).loss.backward()
            optimizer.step()
"""
SERVING = """
import sys, jetgov
assert jetgov.__file__.startswith(sys.argv[1]), jetgov.__file__
with jetgov.request(waited_s=1000):
    pass
jetgov.request(lambda: None)()
"""
# Prints the parameters of each public name, and of what `request()` gives.
SIGNATURES = """
import inspect, json, jetgov
public = {name: getattr(jetgov, name) for name in jetgov.__all__}
for name in ("__call__", "__enter__", "__aenter__"):
    public[f"request().{name}"] = getattr(jetgov.request(), name)
def described(each):
    is_needed = each.default is each.empty and not each.kind.name.startswith("VAR_")
    name = "" if each.kind is each.POSITIONAL_ONLY else each.name
    default = None if is_needed else repr(each.default)
    return {"name": name, "kind": each.kind.name, "default": default}
print(json.dumps({
    name: list(map(described, inspect.signature(value).parameters.values()))
    for name, value in public.items()
}))
"""


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def released(request):
    return request.param / "python"


def start_service(board, *flags):
    service = board.start("govern", *flags)
    service.until(lambda: "listening on" in service.log)


def start_job(board, path, *arguments):
    variables = (
        f"PYTHONPATH={':'.join(map(str, path))}",
        f"JETGOV_SOCKET={board.root}/run/jetgov/jetgov.sock",
        "PYTHONDONTWRITEBYTECODE=1",
    )
    return board.spawn("env", *variables, sys.executable, "-c", *arguments, path[-1])


@pytest.mark.parametrize("way", ["loop", "trainer", "hooked loop", "hooked trainer"])
def test_a_training_gets_the_clock_for_its_features(board, released, way):
    start_service(board, "--model", MODEL, "--no-refine")
    boot = [released / "boot"] if way.startswith("hooked") else []
    job = start_job(board, [*boot, released], TRAINING, way)
    job.until(lambda: board.limits == (306, 306))
    (board.work / "end").touch()
    assert job.wait() == 0, job.log
    eventually(lambda: board.limits == FREE)


def test_requests_are_counted_with_their_latency(board, released):
    metrics = board.work / "jetgov.prom"
    start_service(board, "--latency-target", "200ms", "--metrics", metrics)
    job = start_job(board, [released], SERVING)
    assert job.wait() == 0, job.log
    eventually(lambda: metrics.exists() and "latency_seconds_count 2\n" in metrics.read_text())
    assert 1000 <= float(metrics.read_text().split("latency_seconds_sum ")[1].split()[0]) < 1100


def test_each_public_name_takes_the_calls_that_it_took(python, released):
    earlier, current = (
        json.loads(python("-B", "-c", SIGNATURES, path=[path]).stdout)
        for path in (released, REPOSITORY / "python")
    )

    def by_place(parameters):
        return [each for each in parameters if each["kind"].startswith("POSITIONAL")]

    for name, old in earlier.items():
        new = current[name]
        assert by_place(new)[: len(by_place(old))] == by_place(old), name
        assert all(each in new for each in old), name
        assert all(each["default"] for each in new if each not in old), f"{name} needs more"

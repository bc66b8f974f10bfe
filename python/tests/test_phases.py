"""Phase marks: on the CPU for real, and on a stand-in GPU that works only when it is told to."""

import json
import os
import sys
import threading
import time

import pytest
import torch
from torch.utils.data import DataLoader

import jetgov
from board import BERT, CLOCKS, FINETUNE, FREE, QUICK
from gpu import LaggingGpu, Loop
from jetgov import _relay

STEP = ["forward", "backward", "optimizer", "step", "data"]


def story(lease):
    told = [event.get("name", event["event"]) for event in lease.events]
    return [word for word in told if word not in ("start", "pass")]


def await_story(governor, expected):
    deadline = time.monotonic() + 40
    while not governor.leases() or len(story(governor.lease())) < len(expected):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    assert story(governor.lease()) == expected


@pytest.fixture
def asked(monkeypatch):
    monkeypatch.setenv("JETGOV_PHASES", "1")


@pytest.fixture
def gpu(asked, monkeypatch):
    return LaggingGpu(monkeypatch)


def test_nothing_is_marked_or_loaded_unless_asked(python, governor):
    script = """
import sys, torch
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.ones(2, 3)).sum().backward()
optimizer.step()
assert "jetgov._phases" not in sys.modules
"""
    python("-c", script)
    assert story(governor.lease()) == ["step"]


def test_a_loop_is_marked_with_the_same_loss_and_left_as_it_was(asked, governor, monkeypatch):
    monkeypatch.setattr(torch.cuda, "Event", None)
    backward, plain = torch.autograd.backward, Loop()
    expected = [plain.step(), plain.step()]
    with jetgov.training():
        loop = Loop()
        assert [loop.step(), loop.step()] == expected
    loop.step()
    assert story(governor.lease()) == STEP * 2
    assert torch.autograd.backward is backward


def test_accumulation_repeats_phases_and_evaluation_keeps_its_own_batches(asked, governor):
    loader = DataLoader(torch.ones(4, 3), batch_size=2)
    with jetgov.training():
        loop = Loop()
        loop.step(loader)
        with torch.no_grad():
            for batch in loader:
                loop.model(batch)
        loop.step()
    accumulated = ["forward", "backward", "data"] * 2 + ["optimizer", "step", "data"]
    assert story(governor.lease()) == [*accumulated, "pause", "evaluation", *STEP]


def test_marks_follow_the_gpu_while_the_job_runs_ahead(gpu, governor):
    with jetgov.training():
        loop = Loop()
        loop.step()
        loop.step()
        expected = STEP * 2
        for done in range(len(expected)):
            time.sleep(0.02)
            await_story(governor, expected[:done])
            gpu.advance()
            if expected[done] == "backward":
                # The end of the pass.
                gpu.advance()
        await_story(governor, expected)
        gpu.run_freely()
        made = gpu.made
        loop.step()
    assert story(governor.lease()) == STEP * 3 and governor.lease().closed
    assert gpu.made == made
    assert "jetgov" not in [thread.name for thread in threading.enumerate()]


def test_no_event_is_touched_while_a_cuda_graph_is_captured(gpu, governor):
    with jetgov.training():
        loop = Loop()
        loop.step()
        threading.Timer(0.05, gpu.run_freely).start()
        torch.cuda.CUDAGraph.capture_begin(None)
        assert story(governor.lease()) == STEP
        gpu.capturing = True
        loop.step()
        gpu.capturing = False
        loop.step()
    assert story(governor.lease()) == STEP * 3


def test_a_hung_gpu_does_not_keep_the_job_from_ending(gpu, governor, monkeypatch):
    monkeypatch.setattr(_relay, "PATIENCE_S", 0.01)
    with jetgov.training():
        loop = Loop()
        loop.step()
    assert story(governor.lease()) == [] and governor.lease().closed
    gpu.run_freely()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_waits_for_nothing_and_sends_nothing(gpu, governor, monkeypatch):
    monkeypatch.setattr(_relay, "PATIENCE_S", None)
    with jetgov.training():
        loop = Loop()
        loop.step()
        worker = os.fork()
        if worker == 0:
            os._exit(0)
        os.waitpid(worker, 0)
        gpu.run_freely()
    assert story(governor.lease()) == STEP


def test_unedited_bert_with_accumulation(python, governor):
    command = (*FINETUNE, "--model", BERT, "--max-steps", 3, "--batch-size", 2, "--accumulation", 2)
    runs = python(*command, path=()), python(*command, JETGOV_PHASES="1")
    plain, marked = (json.loads(done.stdout.splitlines()[-1]) for done in runs)
    assert marked == plain

    told = story(governor.lease())
    # Versions differ in whether a step's batches are all loaded before it.
    work = [word for word in told if word not in ("data", "pause")]
    assert work == (["forward", "backward"] * 2 + ["optimizer", "step"]) * 3
    assert all(told[at + 1] == "data" for at, word in enumerate(told) if word == "step")


def test_real_fine_tuning_is_profiled_planned_and_scheduled(board):
    job = (sys.executable, *FINETUNE, "--model", BERT, "--max-steps", 10**6, "--pad-to-max")
    profiled = board.json(
        "collect", "--phases", "--end-job", "--out", "mine.csv", *QUICK, "--", *job
    )
    names = [phase["phase"] for phase in profiled["phases"]]
    assert names == ["data", "forward", "backward", "optimizer"]
    assert [row["phase"] for row in board.rows()] == names * len(CLOCKS)

    # A fixture's clock changes nothing, so the plan follows noise. These clocks can be told apart.
    board.json("plan", "mine.csv", "--max-slowdown", "5%", "--out", "schedule.json")
    schedule = json.loads((board.work / "schedule.json").read_text())
    assert list(schedule["phases"]) == sorted(names)
    for clocks, mhz in zip((*schedule["phases"].values(), schedule["single_clock"]), CLOCKS):
        clocks["gpu_hz"] = mhz * 10**6
    (board.work / "schedule.json").write_text(json.dumps(schedule))

    run, seen = board.start("run", "--strict", "--schedule", "schedule.json", "--", *job), set()
    # Data loading may be over before it is seen.
    pins = {(mhz, mhz) for mhz in (306, 510, 612, 714)}
    run.until(lambda: seen.add(board.limits) or seen >= pins)
    assert "trying the schedule" in run.log
    run.kill()
    assert board.limits == FREE

"""Unedited inference loops, in plain PyTorch and on a stand-in for TensorRT."""

import pytest
import torch

from gpu import LaggingGpu
from jetgov import _frames

MODEL = """
import time, torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 1), torch.nn.Conv2d(3, 1, 1))
    def forward(self, image):
        return self.layers(image)
torch.manual_seed(0)
net, other, image = Net().eval(), Net().eval(), torch.ones(1, 3, 4, 4)
"""
# Like the real bindings, its instances take no attributes.
TENSORRT = """
class IExecutionContext:
    __slots__ = ()
    def execute_v2(self, bindings):
        return bindings == [1]
    def execute_async_v3(self, stream_handle):
        return self.execute_v2([stream_handle])
"""


def frames(governor):
    return sum(lease.frames for lease in governor.leases())


@pytest.mark.parametrize(
    "call",
    [
        "net(image)",
        "with torch.no_grad(): net(image)",
        "with torch.inference_mode(): net.train()(image)",
        "net.forward(image)",
        "net(image); other(image); other(image)",
        "torch.nn.Flatten()(image); net(image)",
    ],
)
def test_each_frame_but_the_first_counts_once(python, governor, call):
    python("-c", MODEL + f"for _ in range(20):\n {call}")
    assert frames(governor) == 19


def test_a_batch_of_images_is_so_many_frames(python, governor):
    python("-c", MODEL + "for _ in range(5): net(torch.ones(4, 3, 4, 4))")
    assert frames(governor) == 16


def test_a_model_can_be_scripted_saved_and_pickled_between_frames(python, governor, folder):
    script = """
import pickle
for _ in range(4): net.forward(image)
scripted = torch.jit.script(net)
assert torch.equal(pickle.loads(pickle.dumps(net)).layers[0].weight, net.layers[0].weight)
print(scripted(image).sum().item())
"""
    (folder / "detect.py").write_text(MODEL + script)
    assert python("detect.py").stdout == python("detect.py", path=()).stdout
    assert frames(governor) >= 3


def test_frames_are_timed_and_carry_the_owners_name_and_rate(python, governor, folder):
    (folder / "detect.py").write_text(MODEL + "for _ in range(12): time.sleep(0.05); net(image)")
    python("detect.py", "--key", "s3cret", JETGOV_NAME="front", JETGOV_FPS="20")
    lease = governor.lease()
    assert lease.names == [{"event": "name", "name": "front", "script": "python detect.py"}]
    assert {event["fps"] for event in lease.events} == {20}
    assert min(event["time_s"] for event in lease.events[1:]) >= 0.05


def test_a_model_that_only_prepared_the_loop_gives_way(python, governor):
    script = """
from jetgov import _frames
_frames.SILENCE_S = 0.1
for _ in range(5): other(image)
while _frames.counter._calls < 20: time.sleep(0.01); net(image)
"""
    python("-c", MODEL + script)
    assert frames(governor) == 20


@pytest.mark.parametrize("call", ["net(image=batch)", "lister(list(batch))"])
def test_a_batch_may_come_by_name_or_as_a_list(python, governor, call):
    script = """
class ListNet(Net):
    def forward(self, images):
        return super().forward(torch.stack(images))
lister, batch = ListNet(), torch.ones(4, 3, 4, 4)
"""
    python("-c", MODEL + script + f"with torch.no_grad():\n for _ in range(5): {call}")
    assert frames(governor) == 16


@pytest.mark.parametrize("compiler", ["trace(net, image)", "script(net.layers)"])
def test_a_torchscript_model_has_frames(python, governor, compiler):
    # PyTorch 2.1 checks a trace on the plain model, so the traced one is found by a later search.
    loop = "for _ in range(40): net(image); time.sleep(0.1)"
    python("-c", MODEL + f"net = torch.jit.{compiler}\n{loop}")
    assert 30 <= frames(governor) <= 43


def test_the_cameras_of_two_threads_add_up(python, governor):
    script = """
import threading
from jetgov import _frames
counted = set()
add = _frames.counter.add
def camera(model):
    while len(counted) < 2: time.sleep(0.01); model(image)
    for _ in range(100): model(image)
_frames.counter.add = lambda key, *rest: (counted.add(key), add(key, *rest))
for model in net, other: threading.Thread(target=camera, args=(model,)).start()
"""
    python("-c", MODEL + script)
    assert frames(governor) > 200


def test_a_detector_outranks_the_classifier_of_its_crops_that_was_warmed_up_first():
    calls = _frames._Calls()
    calls.counts("classifier", 1, 0.0)
    for frame in range(1, 100):
        names = ["detector"] + ["classifier"] * (1 + frame % 6)
        times_s = [frame / 10 + index / 200 for index in range(len(names))]
        counted = [name for name, at_s in zip(names, times_s) if calls.counts(name, 1, at_s)]
        assert frame < 30 or counted == ["detector"]


def test_a_rate_that_is_no_number_is_warned_of(python, governor):
    result = python("-c", MODEL + "for _ in range(5): net(image)", JETGOV_FPS="fast")
    assert result.stderr.count("JETGOV_FPS=30") == 1 and frames(governor) == 4


@pytest.mark.parametrize(
    ("prelude", "variables"),
    [
        ("", {"JETGOV_FRAMES": "0"}),
        ("", {"LOCAL_RANK": "1"}),
        ("optimizer = torch.optim.SGD(net.parameters(), lr=1)", {}),
        ("import jetgov; jetgov.request()", {}),
    ],
)
def test_a_training_a_server_and_a_job_that_says_so_have_no_frames(
    python, governor, prelude, variables
):
    python("-c", MODEL + prelude + "\nfor _ in range(20): net(image)", **variables)
    assert frames(governor) == 0


def test_a_script_that_calls_its_model_twice_opens_no_lease(python, governor):
    python("-c", MODEL + "net(image); net(image)")
    assert governor.leases() == []


def test_a_forked_camera_has_its_own_connection(python, governor):
    script = """
import os, sys
for _ in range(6): net(image)
child = os.fork()
for _ in range(10): net(image)
sys.exit(os.waitpid(child, 0)[1] if child else 0)
"""
    python("-W", "ignore", "-c", MODEL + script)
    assert sorted(lease.frames for lease in governor.leases()) == [10, 15]


def test_tensorrt_needs_no_pytorch_and_its_nested_calls_count_once(python, governor, folder):
    (folder / "tensorrt.py").write_text(TENSORRT)
    script = """
import sys, tensorrt
context = tensorrt.IExecutionContext()
for _ in range(5): assert context.execute_async_v3(stream_handle=1) and context.execute_v2([1])
assert "torch" not in sys.modules
"""
    python("-c", script)
    assert frames(governor) == 10


def test_a_frame_is_reported_when_the_gpu_has_finished_it(governor, monkeypatch):
    gpu = LaggingGpu(monkeypatch)
    monkeypatch.setattr(_frames, "REPORT_EVERY_S", 0)
    monkeypatch.setattr(_frames, "is_suspended", False)
    counter = _frames.Counter()
    for _ in range(4):
        counter.add(1, 1, torch.device("cuda", 1))
    assert governor.leases() == []
    gpu.advance(10)
    gpu.advance(33)
    counter.end()
    assert [(each["count"], each.get("time_s")) for each in governor.lease().events] == [
        (3, None),
        (1, 0.033),
    ]


def test_a_loop_that_infers_in_each_step_is_training_and_its_evaluation_is_not(python, governor):
    script = """
optimizer = torch.optim.SGD(net.train().parameters(), lr=0.01)
def step():
    with torch.no_grad():
        label = net(image)
    (net(image) - label).sum().backward()
    optimizer.step()
for _ in range(8): step()
with torch.no_grad():
    for _ in range(10): net(image)
for _ in range(3): step()
"""
    python("-c", MODEL + script)
    paused = [each == "pause" for each in governor.lease().progress]
    assert paused[-10:] == [False] * 6 + [True] + [False] * 3

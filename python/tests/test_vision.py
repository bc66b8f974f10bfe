"""The real Ultralytics and ONNX Runtime on the CPU, unedited, with and without the hook."""

import importlib.util
import sys

import pytest

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("ultralytics") is None, reason="needs Ultralytics and ONNX Runtime"
)

# The model is built from its configuration, so nothing is downloaded.
YOLO = """
import numpy, torch
from ultralytics import YOLO
torch.manual_seed(0)
model = YOLO("yolo11n.yaml")
images = numpy.random.default_rng(0).integers(0, 255, (12, 64, 64, 3), dtype=numpy.uint8)
def detect(model):
    for image in images:
        print(model(image, imgsz=64, conf=1e-6, verbose=False)[0].boxes.data.tolist())
"""
SESSION = """
import numpy, onnx, onnxruntime, sys
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
ends = [[make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2, 3, 4, 4])] for name in "xy"]
graph = make_graph([make_node("Sigmoid", ["x"], ["y"])], "net", *ends)
model = make_model(graph, ir_version=8, opset_imports=[make_opsetid("", 13)])
session = onnxruntime.InferenceSession(model.SerializeToString())
batch = numpy.ones((2, 3, 4, 4), numpy.float32)
for _ in range(10):
    print(session.run(None, {"x": batch})[0].sum())
binding = session.io_binding()
binding.bind_cpu_input("x", batch)
binding.bind_output("y")
session.run_with_iobinding(binding)
print(binding.copy_outputs_to_cpu()[0].sum(), "torch" in sys.modules)
"""
TRAINING = """
import cv2, os
for part in ("images", "labels"):
    os.makedirs(f"data/{part}")
for n, image in enumerate(images):
    cv2.imwrite(f"data/images/{n}.png", image)
    open(f"data/labels/{n}.txt", "w").write("0 0.5 0.5 0.4 0.4")
keys = [f"path: {os.getcwd()}/data", "train: images", "val: images", "names: [thing]"]
open("data.yaml", "w").write("\\n".join(keys))
model.train(data="data.yaml", epochs=2, batch=4, imgsz=64, workers=0, plots=False, amp=False)
"""


@pytest.fixture(autouse=True)
def offline(folder, monkeypatch):
    (folder / "settings" / "Ultralytics").mkdir(parents=True)
    # Training would fetch this font for its plots.
    (folder / "settings" / "Ultralytics" / "Arial.ttf").touch()
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(folder / "settings"))
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_AUTOINSTALL", "false")
    monkeypatch.setenv("YOLO_VERBOSE", "false")


def assert_same_with_frames(python, governor, script, count):
    plain = python("-c", script, path=()).stdout
    assert len(plain) > 50 and python("-c", script).stdout == plain
    assert governor.lease().frames == count


def test_ultralytics_counts_each_image_and_no_warm_up(python, governor):
    script = YOLO + "detect(model); model(list(images[:5]), imgsz=64, verbose=False)"
    assert_same_with_frames(python, governor, script, 17)


def test_ultralytics_on_onnx_runtime_counts_each_image_once(python, governor):
    export = "model.save('net.pt'); YOLO('net.pt').export(format='onnx', imgsz=64, simplify=False)"
    python("-c", YOLO + export, path=())
    assert_same_with_frames(python, governor, YOLO + "detect(YOLO('net.onnx', task='detect'))", 12)


def test_onnx_runtime_counts_the_images_of_a_batch(python, governor):
    assert_same_with_frames(python, governor, SESSION, 21)


def test_an_ultralytics_training_takes_the_steps_that_it_announces(python, governor):
    python("-c", YOLO + TRAINING)
    lease = governor.lease()
    start = next(event for event in lease.events if event["event"] == "start")
    steps = [each for each in lease.progress if each != "pause"]
    assert (start["total_steps"], len(steps), len(lease.passes), lease.frames) == (6, 6, 6, 0)


def test_run_tells_of_an_unedited_detectors_frames(board, folder):
    (folder / "detect.py").write_text(YOLO + "detect(model)")
    summary = board.json("run", "--", sys.executable, folder / "detect.py")
    assert summary["steps"] == summary["frames"]["count"] == 12

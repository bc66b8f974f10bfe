"""What the Python hook adds to a frame of an inference loop.

    python benches/hook_frames.py

Each model does next to no arithmetic, so that microseconds show. A loop runs flat out, and at 30
frames a second, where every frame is reported. Processes with and without the hook alternate, and
another one reads the socket.
"""

from __future__ import annotations

import os
import socket
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "python"
TARGET_US = 20
ROUNDS = 5

READER = """
import socket, sys
listener = socket.socket(fileno=int(sys.argv[1]))
while True:
    with listener.accept()[0].makefile("rb") as lines:
        print(sum(b'"frame"' in line for line in lines), flush=True)
"""
MODELS = {
    "PyTorch": """
import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Identity() for _ in range(2))
    def forward(self, image):
        return image
model, image = Model().eval(), torch.ones(1, 3, 8, 8)
frame = lambda: model(image)
""",
    "ONNX Runtime": """
import numpy, onnx, onnxruntime
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
ends = [[make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 3, 8, 8])] for name in "xy"]
graph = make_graph([make_node("Relu", ["x"], ["y"])], "net", *ends)
model = make_model(graph, ir_version=8, opset_imports=[make_opsetid("", 13)])
session = onnxruntime.InferenceSession(model.SerializeToString())
feed = {"x": numpy.ones((1, 3, 8, 8), numpy.float32)}
frame = lambda: session.run(None, feed)
""",
}
LOOP = """
import statistics, time
for rest_s, count in ((0, 20000), (1 / 30, 60)):
    times_us = []
    for _ in range(count):
        began_s = time.perf_counter()
        while time.perf_counter() < began_s + rest_s:
            pass
        began_ns = time.perf_counter_ns()
        frame()
        times_us.append((time.perf_counter_ns() - began_ns) / 1000)
    print(statistics.median(times_us))
"""


def frame_us(model: str, path: str) -> list[float]:
    variables = {**os.environ, "PYTHONPATH": path}
    output = subprocess.check_output([sys.executable, "-B", "-c", model + LOOP], env=variables)
    return [float(word) for word in output.split()]


def main() -> None:
    hook = os.pathsep.join([str(SOURCE / "boot"), str(SOURCE)])
    worst_us = 0.0
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        os.environ["JETGOV_SOCKET"] = path = os.path.join(folder, "jetgov.sock")
        listener.bind(path)
        listener.listen()
        command = [sys.executable, "-c", READER, str(listener.fileno())]
        reader = subprocess.Popen(command, pass_fds=[listener.fileno()], stdout=subprocess.PIPE)
        try:
            for name, model in MODELS.items():
                rounds = [(frame_us(model, hook), frame_us(model, "")) for _ in range(ROUNDS)]
                if reader.stdout is None or int(reader.stdout.readline()) < 50:
                    sys.exit(f"the hook reported too few of {name}'s frames")
                flat_us, paced_us = (
                    statistics.median(hooked[part] - plain[part] for hooked, plain in rounds)
                    for part in range(2)
                )
                print(f"{name:<14}{flat_us:5.1f} µs flat out, {paced_us:5.1f} µs at 30 a second")
                worst_us = max(worst_us, flat_us, paced_us)
        finally:
            reader.kill()
    if worst_us >= TARGET_US:
        sys.exit(f"a frame costs {worst_us:.0f} µs, and the target is under {TARGET_US}")


if __name__ == "__main__":
    main()

"""An ordinary detection loop, which knows nothing of jetgov.

    jetgov run -- python examples/detect.py --fps 10

It needs only Ultralytics. The model has random weights and the images are noise, so nothing is
downloaded.
"""

from __future__ import annotations

import argparse
import math
import time

import numpy
from ultralytics import YOLO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="yolo11n.yaml", help="a .yaml, .pt, .onnx or .engine")
    parser.add_argument("--size", type=int, default=320, help="the images' side, in pixels")
    parser.add_argument("--fps", type=float, help="take frames at a camera's pace")
    parser.add_argument("--seconds", type=float, default=120)
    arguments = parser.parse_args()

    model = YOLO(arguments.model)
    shape = arguments.size, arguments.size, 3
    image = numpy.random.default_rng(0).integers(0, 255, shape, dtype=numpy.uint8)
    began_s, frames = time.monotonic(), 0
    while (elapsed_s := time.monotonic() - began_s) < arguments.seconds:
        if arguments.fps:
            time.sleep((math.floor(elapsed_s * arguments.fps) + 1) / arguments.fps - elapsed_s)
        model(image, imgsz=arguments.size, verbose=False)
        frames += 1
    print(f"{frames} frames")


if __name__ == "__main__":
    main()

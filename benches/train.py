#!/usr/bin/env python3
"""Times `jetgov train`, cross-validation included, on made-up curves.

Usage: benches/train.py target/release/jetgov
Exits 1 if a median misses its target.
"""

from __future__ import annotations

import argparse
import csv
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

CLOCKS_MHZ = [306, 408, 510, 612, 714, 816, 918, 1020, 1122, 1224, 1300.5]
TARGETS_S = {1_000: 2.0, 10_000: 30.0}


class Shape(NamedTuple):
    name: str
    models: int | None  # None gives every curve a model of its own.
    model_column: bool = True
    learnable: bool = True


SHAPES = [
    Shape("20 models", 20),
    Shape("200 models", 200),
    Shape("a model a curve", None),
    Shape("no model column", None, model_column=False),
    Shape("200 models, pure noise", 200, learnable=False),
]


def rows(curves: int, shape: Shape) -> Iterator[dict[str, object]]:
    """U-curves with 1% noise, whose bottom rises with the work in one pass."""
    job = random.Random(1)
    for index in range(curves):
        model_id = index % (shape.models or curves)
        model = random.Random(model_id)
        layers, hidden_size = model.randint(2, 32), 64 * model.randint(2, 32)
        params = 12 * layers * hidden_size**2 + model.randrange(10**7)
        batch_size, seq_len = 2 ** job.randint(0, 6), job.randint(16, 512)
        features = {
            "workload": f"job-{index}",
            **({"model": f"model-{model_id}"} if shape.model_column else {}),
            "architecture": model.choice(["encoder", "decoder", "encoder-decoder"]),
            "params": params,
            "trainable_params": params // job.choice([1, 100, 400]),
            "layers": layers,
            "hidden_size": hidden_size,
            "batch_size": batch_size,
            "seq_len": seq_len,
            "precision": job.choice(["fp32", "fp16", "bf16"]),
        }
        best_mhz = 130 * (batch_size * seq_len * hidden_size) ** 0.11
        if not shape.learnable:
            best_mhz = job.uniform(306, 1300)
        for mhz in CLOCKS_MHZ:
            energy_j = 100 * (1 + 0.5 * math.log(mhz / best_mhz) ** 2) * job.gauss(1, 0.01)
            yield {**features, "gpu_hz": int(mhz * 1e6), "energy_j": round(energy_j, 3)}


def write(path: Path, curves: int, shape: Shape) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(next(rows(1, shape))))
        writer.writeheader()
        writer.writerows(rows(curves, shape))


def train(binary: Path, data: Path) -> tuple[float, float]:
    """Wall and CPU seconds of one run."""
    model = data.with_suffix(".json")
    command = [str(binary.resolve()), "train", str(data), "--out", str(model)]
    start, before = time.perf_counter(), os.times()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    wall_s, after = time.perf_counter() - start, os.times()
    user_s = after.children_user - before.children_user
    return wall_s, user_s + after.children_system - before.children_system


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of jetgov")
    parser.add_argument("--runs", type=int, default=3, help="runs behind each median")
    args = parser.parse_args()

    missed = False
    print(f"{'curves':>6}  {'data':<24}{'wall s':>8}{'CPU s':>8}{'target s':>10}")
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "curves.csv")
        for curves, target_s in TARGETS_S.items():
            for shape in SHAPES:
                write(data, curves, shape)
                runs = [train(args.binary, data) for _ in range(args.runs)]
                wall_s, cpu_s = map(statistics.median, zip(*runs))
                missed |= wall_s >= target_s
                figures = f"{wall_s:8.2f}{cpu_s:8.2f}{target_s:10.0f}"
                print(f"{curves:6}  {shape.name:<24}{figures}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

"""Reproduces every figure of docs/refinement.md.

Usage: refine.py JETGOV DATA_FOLDER [SEEDS]

DATA_FOLDER holds orin-finetune.csv, orin-inference.csv and xavier-training-grid.csv; the page says
where they are published. Each row is one `jetgov compare`.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

FINETUNE, INFERENCE, GRID = "orin-finetune.csv", "orin-inference.csv", "xavier-training-grid.csv"
KNOBS = "--knobs gpu,cpu,mem"
BOUNDS = [f"--max-slowdown {bound}%" for bound in (5, 10, 20)]
# A dataset, its flags, and the policies to show.
CASES = [
    (FINETUNE, "", ["refine", "refine-without-tree", "probe-every-clock"]),
    (INFERENCE, "", ["refine", "probe-every-clock"]),
    (INFERENCE, "--objective edp", ["refine", "probe-every-clock"]),
    *[(INFERENCE, bound, ["refine", "probe-every-clock"]) for bound in BOUNDS],
    *[(GRID, bound, ["refine", "probe-every-clock"]) for bound in BOUNDS],
    (GRID, KNOBS, ["refine", "refine-knobs", "probe-every-clock"]),
    (GRID, f"{KNOBS} {BOUNDS[2]}", ["refine-knobs"]),
]
HEADINGS = [
    "data and flags",
    "policy",
    "saving",
    "best possible",
    "slowdown",
    "mean regret",
    "worst workload",
    "most probed",
    "longest search",
    "probing cost",
    "bound held",
]


def cells(method: dict[str, Any]) -> list[str]:
    workloads = method["workloads"]
    held = [one["bound_held_pct"] for one in workloads if one["bound_held_pct"] is not None]
    slowdown = method["slowdown_pct"]
    return [
        method["method"],
        f"{method['saving_pct']:.1f}%",
        f"{method['best_saving_pct']:.1f}%",
        "no times" if slowdown is None else f"{slowdown:.1f}%",
        f"{method['regret_pct']:.2f}%",
        f"{max(one['regret_pct'] for one in workloads):.2f}%",
        str(method["most_settings"]),
        f"{method['longest_search_s']:.0f} s",
        f"{method['probing_pct']:.2f}%",
        f"{min(held):.0f}%" if held else "",
    ]


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    binary, folder = sys.argv[1], Path(sys.argv[2])
    seeds = sys.argv[3] if len(sys.argv) > 3 else "100"
    print("| " + " | ".join(HEADINGS) + " |\n|---|---|" + "--:|" * (len(HEADINGS) - 2))
    for name, flags, shown in CASES:
        command = [binary, "compare", str(folder / name), "--json", "--seeds", seeds]
        done = subprocess.run(command + flags.split(), check=True, capture_output=True)
        case = name.removesuffix(".csv") + (f" `{flags}`" if flags else "")
        for method in json.loads(done.stdout)["replayed"]["methods"]:
            if method["method"] in shown:
                print("| " + " | ".join([case, *cells(method)]) + " |", flush=True)
                case = ""


if __name__ == "__main__":
    main()

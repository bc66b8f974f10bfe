"""The real binary governs real fine-tuning on the CPU, on a fixture board."""

import json
import shutil
import sys

import pytest

from board import BERT, CLOCKS, EXAMPLES, FINETUNE, FREE, PYTHIA, QUICK, REPOSITORY

# Runs a script, and notes each step's tokens and the GPU's limits by another route than jetgov's.
WITNESS = """
import json, pathlib, runpy, sys, transformers
gpu, step, notes = pathlib.Path(sys.argv[1]), transformers.Trainer.training_step, open("steps", "a")
def noted(self, model, inputs, *rest):
    loss = step(self, model, inputs, *rest)
    limits = [int((gpu / name).read_text() or 0) // 10**6 for name in ("min_freq", "max_freq")]
    print(json.dumps([inputs["input_ids"].numel(), *limits]), file=notes, flush=True)
    return loss
transformers.Trainer.training_step = noted
del sys.argv[:2]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
ENDLESS = ("--max-steps", 10**6, "--batch-size", 4, "--max-length", 24, "--pad-to-max")
COLUMNS = ("model", "architecture", "params", "trainable_params", "layers", "hidden_size")


def witnessed(board):
    return (sys.executable, "-c", WITNESS, board.gpu, *FINETUNE)


def witness(board):
    """The tokens of all steps, and the pin at each."""
    steps = [json.loads(line) for line in (board.work / "steps").read_text().splitlines()]
    return sum(step[0] for step in steps), [low for _, low, high in steps if low == high > 0]


def assert_swept(rows, features):
    assert sorted(row["gpu_hz"] for row in rows) == [f"{mhz}000000" for mhz in CLOCKS] + ["auto"]
    for row in rows:
        assert [row[column] for column in COLUMNS] == list(map(str, features))
        shape = [row[column] for column in ("batch_size", "seq_len", "precision", "task", "marks")]
        assert shape == ["4", "24", "fp32", "reviews", ""]
        assert int(row["tokens"]) == 4 * 24 * int(row["steps"])
        assert float(row["energy_j"]) / float(row["time_s"]) == pytest.approx(14, abs=0.1)


@pytest.mark.parametrize(("model", "mhz"), [(BERT, 408), (PYTHIA, 510)])
def test_run_sets_the_clock_for_the_reported_features(board, model, mhz):
    # The shipped tree gives an encoder the clock of an unknown job; this one tells them apart.
    tree = json.loads((REPOSITORY / "models/orin-finetune.json").read_text())
    tree["tree"]["split"] = {
        "if": {"feature": "layers", "at_most": 2},
        "yes": {"gpu_hz": 408_000_000, "curves": 1},
        "no": {"gpu_hz": 816_000_000, "curves": 1},
    }
    (board.work / "tree.json").write_text(json.dumps(tree))
    flags = ("--model", "tree.json" if model == BERT else REPOSITORY / "models/orin-finetune.json")

    job = (*witnessed(board), "--model", model, "--batch-size", 3, "--max-steps", 12)
    summary = board.json("run", "--strict", *flags, "--", *job)
    tokens, pins = witness(board)
    assert (summary["governed"], summary["steps"], summary["tokens"]) == (True, 12, tokens)
    unknown_job_mhz = tree["tree"]["gpu_hz"] // 10**6
    assert next(pin for pin in pins if pin != unknown_job_mhz) == mhz
    assert board.limits == FREE


def test_collect_sweeps_bert_and_ends_it_before_it_saves(board):
    job = (*witnessed(board), "--model", BERT, *ENDLESS, "--out", "saved")
    board.json("collect", "--end-job", "--out", "mine.csv", *QUICK, "--", *job)
    assert_swept(board.rows(), (BERT, "encoder", 4_386_178, 4_386_178, 2, 128))
    assert sorted(set(witness(board)[1])) == CLOCKS
    assert board.limits == FREE
    assert not (board.work / "saved").exists()


def test_a_plan_sweeps_pythia_past_a_workload_that_runs_out_of_memory(board):
    exhausting = "import torch; torch.empty(1 << 60, dtype=torch.uint8)"
    pythia = [*map(str, witnessed(board)[1:]), "--model", PYTHIA, "--lora", 4, *ENDLESS]
    (board.work / "plan.toml").write_text(
        f"command = {json.dumps([sys.executable])}\n"
        f"[[workload]]\nname = 'huge'\nargs = {json.dumps(['-c', exhausting])}\n"
        f"[[workload]]\nname = 'pythia'\nargs = {json.dumps(pythia)}\n"
    )

    def outcomes():
        command = ("collect", "--plan", "plan.toml", "--out", "mine.csv", "--cool-down", "0s")
        return [each["outcome"] for each in board.json(*command, *QUICK, status=1)["workloads"]]

    assert outcomes() == ["failed", "measured"]
    base, head, adapters = 7_628_800, 2 * 128, 6 * 4 * (128 + 3 * 128)
    trained = head + adapters
    assert_swept(board.rows(), (PYTHIA, "decoder", base + head + trained, trained, 6, 128))
    seen = witness(board)
    assert sorted(set(seen[1])) == CLOCKS
    assert outcomes() == ["failed", "already-there"]
    assert (witness(board), board.limits) == (seen, FREE)


def test_the_callback_logs_the_boards_own_figures(board):
    script = f"""
import json, sys
sys.path.append({str(REPOSITORY / "python/tests")!r})
import jetgov, test_trainer, time
nap = test_trainer.AtStep(2, lambda _: time.sleep(1.5))
trainer = test_trainer.make_trainer("out", jetgov.JetgovCallback(), nap, logging_steps=3)
trainer.train()
json.dump(trainer.state.log_history[-1], open("last.json", "w"))
"""
    summary = board.json("run", "--fixed", "510MHz", "--", sys.executable, "-c", script)
    last = json.loads((board.work / "last.json").read_text())
    assert (last["gpu_clock_mhz"], round(last["power_w"])) == (510, 14)
    assert 0 < last["energy_wh"] * 3600 <= summary["energy_j"]


def test_the_manuals_workload_list_runs_as_written(board):
    guide = (REPOSITORY / "docs/own-tree.md").read_text()
    listed = guide.split("```toml\n")[1].split("```")[0]
    for name in ("finetune.py", "reviews.csv"):
        shutil.copy(EXAMPLES / name, board.work)
    (board.work / "list.toml").write_text(listed.replace('"python3"', json.dumps(sys.executable)))
    report = board.json("collect", "--plan", "list.toml", "--out", "mine.csv", *QUICK)
    assert report["complete"] and len(board.rows()) == len(CLOCKS) + 1

"""Under `collect --end-job`, a job ends before it saves over earlier work."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time

import pytest

from board import eventually
from conftest import PYTHON

WEIGHTS = b"PK\3\4\0\0 a week of training"

# Importing the libraries takes seconds, so one process does it and forks for each case.
FORKING = """
import json, os, pathlib, pickle, shutil, sys, threading, traceback
import fsspec, numpy, torch, transformers, safetensors.torch
from jetgov import _keep
_keep.PATIENCE_S = 0
model = torch.nn.Linear(1, 1)
state = model.state_dict()
sizes = dict(vocab_size=4, hidden_size=2, num_hidden_layers=1, num_attention_heads=1)
bert = transformers.BertForMaskedLM(transformers.BertConfig(**sizes))
Trainer = transformers.Trainer
if "KERAS" in os.environ:
    import keras
    net = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    net.compile("sgd", "mse")

def train(**options):
    rows = [{"input_ids": [1], "labels": [1]}]
    options = dict(max_steps=2, save_steps=1, report_to="none", disable_tqdm=True, **options)
    Trainer(bert, transformers.TrainingArguments("out", **options), train_dataset=rows).train()

for line in sys.stdin:
    folder, socket, code = json.loads(line)
    if os.fork() == 0:
        os.chdir(folder)
        os.environ["JETGOV_SOCKET"] = socket
        os.dup2(os.open("../stderr", os.O_WRONLY | os.O_CREAT), 2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        try:
            exec(code)
        except BaseException:
            traceback.print_exc()
            os._exit(99)
        os._exit(0)
    print(os.WEXITSTATUS(os.wait()[1]), flush=True)
"""

HAS_KERAS = importlib.util.find_spec("keras") is not None


def with_keras(*case):
    return pytest.param(*case, marks=pytest.mark.skipif(not HAS_KERAS, reason="needs Keras"))


def guarded(*path):
    # File times can lag the clock by a tick.
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "JETGOV_KEEP_BEFORE": str(time.time() - 1),
    }


@pytest.fixture(scope="module")
def forking():
    variables = {**guarded(PYTHON / "boot", PYTHON), **({"KERAS": "1"} if HAS_KERAS else {})}
    variables["JETGOV_SOCKET"] = os.devnull
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", FORKING]
    with subprocess.Popen(command, env=variables, cwd=PYTHON, **pipes) as process:
        yield process


@pytest.fixture
def work(folder):
    (folder / "work").mkdir()
    return (folder / "work").resolve()


@pytest.fixture
def job(forking, work, governor):
    """Runs code in `work`, and gives its exit status and stderr."""

    def run(code):
        print(json.dumps([str(work), governor.path, code]), file=forking.stdin, flush=True)
        return int(forking.stdout.readline()), (work.parent / "stderr").read_text()

    return run


def plant(path, content=WEIGHTS, age_s=3600):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (time.time() - age_s,) * 2)
    return path


def overwrites(governor):
    leases = [each.events for each in governor.leases()]
    return [events for events in leases if any("path" in event for event in events)]


def assert_ended_at(path, outcome, governor):
    status, stderr = outcome
    assert status == 1, stderr
    assert str(path) in stderr.splitlines()[-1] and "move that file" in stderr
    assert overwrites(governor) == [[{"event": "overwrite", "path": str(path)}]]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("ckpt.pt", "torch.save(state, 'ckpt.pt')"),
        ("best", "torch.serialization.save(state, f=pathlib.Path('best'))"),
        ("modèle.pt", "torch.save(state, 'modèle.pt')"),
        ("best", "torch.save(state, 'best', _use_new_zipfile_serialization=False)"),
        ("best", "with open('best', 'wb') as f: torch.save(state, f)"),
        ("best", "with open('best', 'r+b') as f: torch.save(state, f)"),
        ("best", "os.symlink('best', 'link'); torch.save(state, 'link')"),
        ("best", "torch.save(state, 'new'); os.replace('new', 'best')"),
        ("best", "torch.save(state, 'new'); pathlib.Path('new').rename('best')"),
        ("out/best", "torch.save(state, 'best'); shutil.move('best', 'out/best')"),
        ("best.pth.tar", "torch.save(state, 'new'); shutil.copyfile('new', 'best.pth.tar')"),
        ("best", "os.rename('best', 'best.bak')"),
        ("out/best", "os.rename('out', 'aside')"),
        ("best", "os.remove('best')"),
        ("out/best", "os.unlink('best', dir_fd=os.open('out', os.O_RDONLY))"),
        ("out/1/best", "shutil.rmtree('out/', ignore_errors=True)"),
        ("best", "os.truncate('best', 0)"),
        ("best", "safetensors.torch.save_file(state, 'best')"),
        ("best", "safetensors.torch.save_model(model, filename='best')"),
        ("best", "torch.jit.save(torch.jit.script(model), 'best')"),
        ("best", "torch.jit.trace(model, torch.ones(1)).save('best')"),
        ("best", "with fsspec.open('best', 'wb') as f: f.write(b'new')"),
        (
            "best",
            "fs = fsspec.filesystem('file')\n"
            "with fs.transaction, fs.open('best', 'wb') as f: f.write(b'new')",
        ),
        ("best.npz", "numpy.savez('best', numpy.ones(1))"),
        ("best.npy", "numpy.save('best', numpy.ones(1))"),
        ("best.pkl", "pickle.dump(state, open('best.pkl', 'wb'))"),
        (".cache/project/model.pt", "open('.cache/project/model.pt', 'wb')"),
        ("best", "t = threading.Thread(target=os.remove, args=['best']); t.start(); t.join()"),
        ("out/model.safetensors", "bert.save_pretrained('out')"),
        ("out/model-00001-of-00002.safetensors", "bert.save_pretrained('out')"),
        ("out/checkpoint-1/optimizer.pt", "train()"),
        ("out/checkpoint-0/optimizer.pt", "train(save_total_limit=1)"),
        with_keras("m.keras", "net.save('m.keras')"),
        with_keras("m.h5", "net.save('m.h5')"),
        with_keras("m.weights.h5", "net.save_weights('m.weights.h5')"),
        with_keras(
            "m.keras",
            "ones = numpy.ones((1, 1))\n"
            "net.fit(ones, ones, callbacks=[keras.callbacks.ModelCheckpoint('m.keras')])",
        ),
    ],
)
def test_a_save_ends_the_job_and_leaves_the_file(job, work, governor, name, code):
    path = plant(work / name)
    assert_ended_at(path, job(code), governor)
    assert path.read_bytes() == WEIGHTS


@pytest.mark.parametrize("code", ["bert.save_pretrained('out')", "shutil.rmtree('out')"])
def test_a_models_text_files_are_kept_with_it(job, work, code):
    config = plant(work / "out/config.json", b"{}")
    plant(work / "out/z/model.safetensors")
    assert job(code)[0] == 1
    assert config.read_bytes() == b"{}"


def test_a_file_from_the_future_is_old(job, work, governor):
    path = plant(work / "best", age_s=-3600)
    assert_ended_at(path, job("torch.save(state, 'best')"), governor)


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("train.log", b"loss\0\0", "open('train.log', 'w')"),
        ("metrics.csv", b"perte \xe9lev\xe9e", "open('metrics.csv', 'wb')"),
        ("logs/run", b"loss", "shutil.rmtree('logs')"),
        ("loss.png", WEIGHTS, "open('loss.png', 'wb')"),
        ("__pycache__/a.pyc", WEIGHTS, "open('t', 'w'); os.replace('t', '__pycache__/a.pyc')"),
        ("model.pt.lock", WEIGHTS, "open('model.pt.lock', 'w')"),
        (".cache/data/rows.bin", WEIGHTS, "shutil.rmtree('.cache')"),
        ("hub/rows", WEIGHTS, "os.environ['HF_HOME'] = 'hub'; os.remove('hub/rows')"),
        ("labels.cache", WEIGHTS, "torch.save(state, 'labels.cache')"),
        ("empty.pt", b"", "torch.save(state, 'empty.pt')"),
        ("best", WEIGHTS, "torch.save(state, os.devnull); open(os.devnull, 'w')"),
        ("best", WEIGHTS, "with open('best', 'ab') as f: torch.save(state, f)"),
        ("best", WEIGHTS, "numpy.memmap('best'); open('best', 'rb').read()"),
        ("best", WEIGHTS, "os.symlink('best', 'latest.pt'); os.remove('latest.pt')"),
        ("best", WEIGHTS, "for _ in 1, 2: shutil.copy2('best', 'own.pt')"),
        ("best", WEIGHTS, "for _ in 1, 2: torch.save(state, 'own.pt')\nos.remove('own.pt')"),
        ("out/best", WEIGHTS, "train(save_total_limit=1); train()"),
    ],
)
def test_other_writes_go_ahead(job, work, governor, name, content, code):
    plant(work / name, content)
    status, stderr = job(code)
    assert (status, overwrites(governor)) == (0, []), stderr


def test_the_job_ends_with_nobody_listening(job, work, governor):
    path = plant(work / "best")
    governor.kill()
    status, stderr = job("try: torch.save(state, 'best')\nfinally: open('went on', 'w')")
    assert (status, stderr.count("\n"), os.listdir(work)) == (1, 1, ["best"])
    assert path.read_bytes() == WEIGHTS


@pytest.mark.parametrize("how", ["run", "start"])
def test_collect_ends_it_past_the_scripts_own_handler(hook, work, governor, how):
    script = f"""
import signal, threading, torch
signal.signal(signal.SIGTERM, lambda *_: torch.save(1, "last.pt"))
threading.Thread(target=torch.save, args=(1, "best")).{how}()
"""
    plant(work / "best")
    variables = {**guarded(hook), "LOCAL_RANK": "1"}
    with subprocess.Popen([sys.executable, "-c", script], env=variables, cwd=work) as process:
        eventually(lambda: overwrites(governor))
        process.terminate()
    assert (process.returncode, os.listdir(work)) == (-signal.SIGTERM, ["best"])


def test_a_job_that_imports_the_package_itself_is_guarded(work, governor):
    script = """
import torch, jetgov
from safetensors.torch import save_file
with jetgov.training():
    save_file({}, "best")
"""
    path = plant(work / "best")
    options = {"env": guarded(PYTHON), "cwd": work, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", script], **options)
    assert_ended_at(path, (done.returncode, done.stderr), governor)


def test_compilation_is_unchanged(job):
    code = """
def step(x):
    y = model(x)
    open("log", "w").close()
    return y * 2
compiled = torch.compile(step, backend=lambda graph, _: os.write(2, b" GRAPH ") and graph.forward)
for _ in range(3):
    compiled(torch.ones(1))
"""
    status, stderr = job(code)
    assert (status, stderr.split().count("GRAPH")) == (0, 2), stderr


def test_without_the_variable_nothing_is_installed(python, folder):
    path = plant(folder / "best")
    script = "import sys, torch; torch.save(1, 'best'); print('jetgov._keep' in sys.modules)"
    assert python("-c", script).stdout == "False\n"
    assert path.read_bytes() != WEIGHTS

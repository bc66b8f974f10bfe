"""The hook as a job meets it: through PYTHONPATH, in a script that knows nothing of it."""

import ast
import os

import pytest

LOOP = """
import torch
model = torch.nn.Embedding(10, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def train(batch):
    model(batch).sum().backward()
    optimizer.step()
batch = torch.ones(2, 3, dtype=torch.long)
"""


def test_a_python_without_torch_loads_almost_nothing(python, governor):
    script = "import sys; print(*sys.modules)"
    hooked = python("-c", script)
    extra = set(hooked.stdout.split()) - set(python("-c", script, path=()).stdout.split())
    assert extra - {"__future__"} == {"jetgov", "jetgov._boot"}
    assert hooked.stderr == ""
    assert governor.leases() == []


def test_the_users_sitecustomize_still_runs(python, hook, folder):
    own = folder / "own"
    own.mkdir()
    (own / "sitecustomize.py").write_text("import sys; sys.path.append('/added'); print('own')")
    script = (
        "import sys, sitecustomize; print(sitecustomize.__file__, *sys.path[1:3], sys.path[-1])"
    )
    lines = python("-c", script, path=(hook, own)).stdout.splitlines()
    assert lines == ["own", f"{own / 'sitecustomize.py'} {hook} {own} /added"]


def test_an_error_in_the_users_sitecustomize_is_still_shown(python, hook, folder):
    (folder / "sitecustomize.py").write_text("import absent_module")
    assert "absent_module" in python("-c", "", path=(hook, folder)).stderr


def test_old_pythons_can_parse_the_boot_file(hook):
    tree = ast.parse((hook / "sitecustomize.py").read_text(), feature_version=(3, 4))
    assert not any(isinstance(node, (ast.JoinedStr, ast.arg)) for node in ast.walk(tree))


def test_a_broken_hook_is_silent(python, hook):
    (hook / "jetgov" / "_boot.py").write_text("half a fi")
    assert python("-c", "").stderr == ""


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_folder_may_vanish(python, hook, governor, when):
    remove = f"import shutil; shutil.rmtree({str(hook)!r})\n"
    script = remove + LOOP if when == "before" else "import torch\n" + remove + LOOP
    assert python("-c", script + "train(batch)", JETGOV_SOCKET="").stderr == ""
    assert [lease.progress for lease in governor.leases()] == ([] if when == "before" else [[6]])


def test_inference_and_other_ranks_take_no_lease(python, governor):
    script = """
with torch.no_grad():
    model(batch)
import os
from jetgov._job import end_current
end_current()
os.environ["LOCAL_RANK"] = "1"
train(batch)
"""
    python("-c", LOOP + script)
    assert governor.leases() == []


def test_the_context_manager_adds_nothing_to_the_hook(python, governor):
    script = """
import jetgov
with jetgov.training():
    train(batch)
    train(batch)
train(batch)
train(batch)
"""
    python("-c", LOOP + script)
    assert [lease.progress for lease in governor.leases()] == [[6, 6], [None, 6]]


def test_a_loop_under_accelerate(python, governor):
    script = """
from accelerate import Accelerator
accelerator = Accelerator(cpu=True, mixed_precision="bf16", gradient_accumulation_steps=2)
model, optimizer = accelerator.prepare(model, optimizer)
for _ in range(4):
    with accelerator.accumulate(model):
        train(batch)
"""
    python("-c", LOOP + script)
    assert governor.lease().progress == [12, 12]
    assert governor.lease().workloads[-1]["precision"] == "bf16"


def test_a_forked_worker_neither_reports_nor_holds_the_lease(python, governor, folder):
    os.mkfifo(folder / "release")
    script = """
import os
train(batch)
reading, writing = os.pipe()
if os.fork() == 0:
    train(batch)
    for descriptor in (1, 2, writing):
        os.close(descriptor)
    open("release").close()
    os._exit(0)
os.close(writing)
os.read(reading, 1)
for rows in torch.utils.data.DataLoader(batch, batch_size=2, num_workers=1):
    train(rows)
"""
    python("-c", LOOP + script)
    try:
        assert governor.lease().closed
        assert governor.lease().progress == [6, 6]
    finally:
        open(folder / "release", "w").close()

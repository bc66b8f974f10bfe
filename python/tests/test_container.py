"""The container recipes of docs/python.md, in real mount and PID namespaces."""

import signal
import sys
from pathlib import Path

import pytest

from board import BERT, FINETUNE, FREE, GROUP_ID, LIGHT_JOB, PYTHIA, QUICK, eventually, needs_root

pytestmark = needs_root
COLLECT = ("collect", "--end-job", "--out", "mine.csv", *QUICK)
HOOK = ("-e", "PYTHONPATH=/run/jetgov/hook")


@pytest.fixture
def docker(board):
    script = board.root / "docker"
    script.write_text(f"#!{sys.executable}\n{(Path(__file__).parent / 'docker.py').read_text()}")
    script.chmod(0o755)
    return script


def mount(board):
    return ("-v", f"{board.root}/run/jetgov:/run/jetgov")


def container_is_gone(board):
    return not Path("/proc", (board.work / "container").read_text()).exists()


@pytest.mark.parametrize("death", [signal.SIGTERM, signal.SIGKILL])
def test_a_container_is_governed_across_a_restart_of_the_service(board, docker, death):
    service = board.service()
    if death == signal.SIGTERM:
        job = ("image", sys.executable, *FINETUNE, "--model", PYTHIA, "--max-steps", 10**6)
    else:
        job = ("--user", 61000, "--group-add", GROUP_ID, "image", *LIGHT_JOB, 10**6)
    container = board.spawn(docker, "run", *mount(board), *HOOK, *job)
    container.until(lambda: board.limits == (510, 510))

    service.child.send_signal(death)
    service.wait()
    container.until(lambda: board.limits == FREE)
    board.service()
    container.until(lambda: board.limits == (510, 510))

    container.kill()
    eventually(lambda: board.limits == FREE)


def test_a_container_without_the_group_trains_ungoverned(board, docker):
    service = board.service()
    job = ("--user", 61000, "image", *LIGHT_JOB, 20)
    assert board.spawn(docker, "run", *mount(board), *HOOK, *job).wait() == 0
    assert "GPU at" not in service.log


def test_collect_ends_bert_in_its_container(board, docker):
    job = (sys.executable, *FINETUNE, "--model", BERT, "--max-steps", 10**6, "--out", "saved")
    command = (docker, "run", "--init", *HOOK, "image", *job)
    assert board.json(*COLLECT, "--", *command)["new_rows"] == 7
    assert {row["model"] for row in board.rows()} == {BERT}
    eventually(lambda: container_is_gone(board))
    assert board.limits == FREE
    assert not (board.work / "saved").exists()


def test_collect_ends_a_job_that_is_its_containers_first_process(board, docker):
    board.service()
    command = (docker, "run", *mount(board), *HOOK, "--user", 61000, "image", *LIGHT_JOB, 10**6)
    assert board.json(*COLLECT, "--", *command)["new_rows"] == 7
    eventually(lambda: container_is_gone(board))


def test_run_says_what_to_add_and_then_hears_the_job(board, docker):
    bare = board.start("run", "--", docker, "run", "image", "true")
    assert bare.wait() == 0
    assert "no hook ever connected" in bare.log
    advice = bare.log.split("add `")[1].split("`")[0].split()
    summary = board.json("run", "--", docker, "run", *advice, "image", *LIGHT_JOB, 5)
    assert (summary["steps"], summary["tokens"]) == (5, 500)

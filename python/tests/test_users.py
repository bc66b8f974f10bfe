"""Training never needs root: under sudo, and in the service's group. No real account is touched."""

import os

import pytest

from board import FREE, GROUP_ID, LIGHT_JOB, QUICK, needs_root

pytestmark = needs_root
USER_ID, VIDEO_ID = 61000, 61001
AS_USER = ("setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}")
MEMBER, STRANGER = (*AS_USER, f"--groups={GROUP_ID}"), (*AS_USER, "--clear-groups")
COLLECT = ("collect", "--end-job", "--out", "mine.csv", *QUICK)


@pytest.fixture(autouse=True)
def root_only_sensors(board):
    """As on JetPack 5. The limits are root's to write already."""
    board.root.parent.chmod(0o755)
    os.chown(board.work, USER_ID, USER_ID)
    for sensor in board.root.glob("sys/class/hwmon/*/*_*"):
        sensor.chmod(0o400)


@pytest.fixture
def sudo(board):
    """Root, with sudo's variables, in a mount namespace that has the user's account."""
    passwd, group = board.root / "passwd", board.root / "group"
    passwd.write_text(f"owner:x:{USER_ID}:{USER_ID}::{board.work}:/bin/sh\n")
    group.write_text(f"owner:x:{USER_ID}:\nvideo:x:{VIDEO_ID}:owner\n")
    script = f'mount --bind {passwd} /etc/passwd; mount --bind {group} /etc/group; exec "$@"'
    variables = (f"SUDO_UID={USER_ID}", f"SUDO_GID={USER_ID}", "SUDO_USER=owner")
    return ("unshare", "--mount", "sh", "-ec", script, "sudo", "env", *variables)


def levels(report):
    return {finding["check"]: finding["level"] for finding in report["findings"]}


def test_under_sudo_the_job_is_the_users_with_their_groups(board, sudo):
    run = board.start("run", "--strict", "--", "sh", "-c", "id -u; id -G; echo $HOME", under=sudo)
    assert run.wait() == 0, run.log
    assert run.stdout.splitlines() == [f"{USER_ID}", f"{USER_ID} {VIDEO_ID}", f"{board.work}"]


@pytest.mark.parametrize(
    "command",
    [
        (*COLLECT, "--", *LIGHT_JOB, 10**6),
        ("collect", "--out", "mine.csv", "--whole-runs", "--cool-down", "0s", "--plan", "../plan"),
        ("compare", "--repeats", 1, "--cool-down", "0s", "--html", "page.html", "--", "true"),
        ("doctor", "--snapshot", "new/saved"),
    ],
    ids=["collect", "plan", "compare", "snapshot"],
)
def test_under_sudo_new_files_are_the_users(board, sudo, command):
    (board.root / "plan").write_text("command = ['true']\n[[workload]]\nname = 'a'")
    board.json(*command, under=sudo)
    owners = {(path.stat().st_uid, path.stat().st_gid) for path in board.work.rglob("*")}
    assert owners == {(USER_ID, USER_ID)}


def test_a_member_of_the_group_works_through_the_service(board):
    board.service()
    report = board.json("doctor", "--self-test", under=MEMBER)
    assert (levels(report)["rails"], len(report["self_test"])) == ("ok", 6)

    run = board.start("run", "--strict", "--", *LIGHT_JOB, 10**6, under=MEMBER)
    run.until(lambda: board.limits == (510, 510))
    run.kill()
    assert "J, a mean of" in run.log.split("the job took")[1]

    board.json(*COLLECT, "--", *LIGHT_JOB, 10**6, under=MEMBER)
    power_w = [float(row["energy_j"]) / float(row["time_s"]) for row in board.rows()]
    assert power_w == pytest.approx([14] * 7, abs=0.1)

    job = ("sh", "-c", f"cat {board.gpu}/min_freq >> seen; sleep 0.02")
    flags = ("--repeats", 1, "--cool-down", "0s", "--fixed", "510MHz")
    board.json("compare", *flags, "--", *job, under=MEMBER)
    assert {int(hz) / 1e6 for hz in (board.work / "seen").read_text().split()} == {306, 510, 816}
    assert board.limits == FREE


@pytest.mark.parametrize(("serves", "remedy"), [(True, "adduser"), (False, "systemctl enable")])
def test_anyone_else_is_told_the_remedy(board, serves, remedy):
    if serves:
        board.service()
    findings = board.json("doctor", under=STRANGER, status=1)["findings"]
    (failure,) = [finding for finding in findings if finding["level"] == "failure"]
    assert failure["check"] == "permissions"
    assert remedy in failure["remedy"]

    run = board.start("run", "--", "true", under=STRANGER)
    assert run.wait() == 0
    assert remedy in run.log
    assert board.json("doctor", "--snapshot", "saved", under=STRANGER)["denied"]


def test_doctor_sees_a_read_only_sys(board):
    script = f'mount -o bind,ro {board.root}/sys {board.root}/sys; exec "$@"'
    doctor = board.start("doctor", under=("unshare", "--mount", "sh", "-ec", script, "sh"))
    assert doctor.wait() == 1
    assert "read-only" in doctor.stdout


def test_anyone_who_can_read_the_sensors_can_measure_beside_the_service(board):
    for sensor in board.root.glob("sys/class/hwmon/*/*_*"):
        sensor.chmod(0o444)
    board.service()
    summary = board.json("run", "--strict", "--measure-only", "--", "sleep", 0.5, under=STRANGER)
    assert round(summary["energy_j"] / summary["time_s"]) == 14 and board.limits == FREE

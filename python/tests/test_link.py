import socket

import pytest

from board import REPOSITORY
from governor import PAUSE, step
from jetgov import _link

START = {"event": "start", "workload": {"layers": 2}}


@pytest.fixture
def link():
    link = _link.Link()
    yield link
    link.close()


@pytest.fixture
def clock(monkeypatch):
    now_s = [0.0]
    monkeypatch.setattr(_link.time, "monotonic", lambda: now_s[0])
    return now_s


def test_nothing_connects_before_a_start(link, governor):
    link.pause()
    assert governor.leases() == []


def test_repeated_starts_and_pauses_are_sent_once(link, governor):
    for _ in range(2):
        link.start({"layers": 2})
    link.step(64)
    link.pause()
    link.pause()
    link.step(None)
    link.pause()
    assert governor.lease().events == [START, step(64), PAUSE, {"event": "step"}, PAUSE]


def test_a_full_socket_drops_steps_and_owes_the_rest(link, governor):
    link.start({"layers": 2})
    for tokens in range(1, 100_000):
        link.step(tokens)
    link.start({"layers": 3})
    kept = len(governor.lease().progress)
    assert 0 < kept < 99_999
    link.step(7)
    lease = governor.lease()
    assert lease.progress == [*range(1, kept + 1), "pause", 7]
    assert lease.workloads == [{"layers": 2}, {"layers": 3}]


def test_a_short_write_tears_no_line(link, governor, monkeypatch):
    class Slow(socket.socket):
        def send(self, data, flags):
            return super().send(data[:25], flags)

    with monkeypatch.context() as patch:
        patch.setattr(socket, "socket", Slow)
        link.start({"layers": 2})
    for tokens in (1000, 2000, 3000):
        link.step(tokens)
    link.send(b"")
    link.send(b"")
    assert governor.lease().events[:2] == [START, step(1000)]


def test_a_restarted_governor_hears_the_start_again_but_not_at_once(link, governor, clock):
    link.start({"layers": 2})
    governor.kill()
    link.step(1)
    governor.start()
    link.step(2)
    assert governor.leases() == []
    clock[0] += _link.RETRY_S
    link.step(3)
    assert governor.lease().events == [START, PAUSE, step(3)]


def test_a_closed_link_stays_closed(link, governor, clock):
    link.start({"layers": 2})
    link.close()
    clock[0] += 100
    link.step(1)
    assert governor.lease().closed
    assert governor.lease().events == [START]


def test_a_dead_governor_raises_no_sigpipe(python):
    script = """
import os, signal, socket
from jetgov._link import Link
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.environ["JETGOV_SOCKET"] = "dying.sock"
listener = socket.socket(socket.AF_UNIX)
listener.bind("dying.sock")
listener.listen()
link = Link()
link.start({})
connection = listener.accept()[0]
connection.recv(4096)
connection.close()
print(link.send(b"{}"))
"""
    assert python("-c", script).stdout == "False\n"


def test_the_socket_is_the_variable_then_beside_the_hook_then_the_services(python, folder):
    script = "from jetgov._link import socket_path; print(socket_path(), end='')"
    assert python("-c", script, JETGOV_SOCKET="/named").stdout == "/named"
    assert python("-c", script, JETGOV_SOCKET="").stdout == str(folder / "jetgov.sock")
    assert _link._DEFAULT_PATH == "/run/jetgov/jetgov.sock"


def test_the_services_socket_is_under_the_root(python):
    script = "from jetgov._link import socket_path; print(socket_path(), end='')"
    package = [REPOSITORY / "python"]
    found = python("-c", script, path=package, JETGOV_SOCKET="", JETGOV_ROOT="/board")
    assert found.stdout == "/board/run/jetgov/jetgov.sock"

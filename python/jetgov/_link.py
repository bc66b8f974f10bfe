"""The connection to the governor. It never waits, and never fails."""

from __future__ import annotations

import json
import math
import os
import socket
import sys
import time
from typing import Any, Mapping

RETRY_S = 1.0
# More than a governor leaves unread in a socket.
_READ_BYTES = 1 << 16
_MOST_NAME_CHARS = 60

_PAUSE = b'{"event":"pause"}\n'
_SUBSCRIBE = b'{"event":"subscribe"}\n'
_BARE_STEP = b'{"event":"step"}\n'
_STEP = b'{"event":"step","tokens":%d}\n'
# Scripts that restore SIGPIPE's default would otherwise die with the governor.
_SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)


def _default_path() -> str:
    folder = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    parent, name = os.path.split(folder)
    is_hook = name == "hook" and os.path.exists(os.path.join(folder, "sitecustomize.py"))
    root = os.path.abspath(os.environ.get("JETGOV_ROOT") or "/")
    return os.path.join(parent if is_hook else os.path.join(root, "run/jetgov"), "jetgov.sock")


# Found now, because the folder may vanish later.
_DEFAULT_PATH = _default_path()


def socket_path() -> str:
    return os.environ.get("JETGOV_SOCKET") or _DEFAULT_PATH


def is_first_rank() -> bool:
    return os.environ.get("LOCAL_RANK", "0") in ("", "-1", "0")


def _name_line() -> bytes:
    """The script is named without its folder or arguments, which may hold secrets."""
    script = os.path.basename(getattr(sys.modules.get("__main__"), "__file__", None) or "")
    names = {
        "name": os.environ.get("JETGOV_NAME"),
        "script": f"python {script}" if script not in ("", "__main__.py", "<stdin>") else None,
    }
    known = {key: name[:_MOST_NAME_CHARS] for key, name in names.items() if name}
    return json.dumps({"event": "name", **known}).encode() + b"\n" if known else b""


class Link:
    """Connects at its first report. Work that can't be sent is dropped; the rest is owed."""

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._retry_at_s = -math.inf
        self._workload: Mapping[str, object] | None = None
        # Of the `start` event. A governor that comes late is told how far the job is by then.
        self.course: dict[str, int] = {}
        self.subscribes = False
        self._received = b""
        self._unsent = b""
        self._owes_start = False
        self._owes_pause = False
        self._paused = False

    def start(self, workload: Mapping[str, object]) -> None:
        if workload != self._workload:
            self._workload = workload
            self._owes_start = True
            self.send(b"")

    def step(self, tokens: int | None) -> None:
        self.send_work(_STEP % tokens if tokens else _BARE_STEP)
        if self.course:
            self.course["steps_done"] += 1

    def send_work(self, line: bytes) -> None:
        # A window with some work missing must not be measured.
        self._owes_pause = not self.send(line)
        self._paused = False

    def pause(self) -> None:
        if self._workload is not None and not self._paused:
            self._paused = self._owes_pause = True
            self.send(b"")

    def send(self, line: bytes) -> bool:
        """Sends what is owed and then `line`, or neither."""
        try:
            connection = self._socket or self._connect()
            if connection is None:
                return False
            if self._unsent:
                self._unsent = self._unsent[connection.send(self._unsent, _SEND_FLAGS) :]
                if self._unsent:
                    return False
            if self._owes_pause:
                line = _PAUSE + line
            if self._owes_start:
                line = self._start_lines() + line
            self._unsent = line[connection.send(line, _SEND_FLAGS) :]
        except BlockingIOError:
            return False
        except OSError:
            self._disconnect()
            return False
        self._owes_start = self._owes_pause = False
        return True

    def receive(self) -> dict[str, Any] | None:
        """The latest gauges that have come since the last call."""
        connection = self._socket
        if connection is None:
            return None
        try:
            *lines, self._received = (self._received + connection.recv(_READ_BYTES)).split(b"\n")
            return dict(json.loads(lines[-1])) if lines else None
        except (OSError, ValueError):
            return None

    def _start_lines(self) -> bytes:
        if self._workload is None:
            return b""
        event = {"event": "start", "workload": self._workload, **self.course}
        line = json.dumps(event, separators=(",", ":")).encode() + b"\n"
        return line + _SUBSCRIBE if self.subscribes else line

    def close(self) -> None:
        """Ends the lease for good."""
        self._retry_at_s = math.inf
        self._disconnect()

    def _connect(self) -> socket.socket | None:
        now_s = time.monotonic()
        if now_s < self._retry_at_s:
            return None
        self._retry_at_s = now_s + RETRY_S
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        try:
            connection.setblocking(False)
            connection.connect(socket_path())
        except OSError:
            connection.close()
            return None
        self._socket = connection
        self._owes_start, self._unsent = True, _name_line()
        return connection

    def _disconnect(self) -> None:
        connection, self._socket = self._socket, None
        self._unsent = self._received = b""
        if connection is not None:
            connection.close()

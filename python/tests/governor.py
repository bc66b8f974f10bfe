"""A stand-in for the governor. It reads only when asked, so tests need no threads or sleeps."""

import json
import os
import socket

PAUSE = {"event": "pause"}
_NO_PROGRESS = ("start", "subscribe", "pass")


def step(tokens):
    return {"event": "step", "tokens": tokens}


class Lease:
    def __init__(self, connection):
        connection.setblocking(False)
        self.connection = connection
        self.received = b""
        self.closed = False

    def read(self):
        try:
            while not self.closed:
                data = self.connection.recv(65536)
                self.received += data
                self.closed = not data
        except BlockingIOError:
            pass

    @property
    def events(self):
        return [event for event in self._lines if event["event"] != "name"]

    @property
    def names(self):
        return [event for event in self._lines if event["event"] == "name"]

    @property
    def frames(self):
        return sum(event["count"] for event in self.events if event["event"] == "frame")

    @property
    def _lines(self):
        *lines, rest = self.received.split(b"\n")
        assert rest == b"", "a torn line"
        assert all(len(line) < 4096 for line in lines)
        return [json.loads(line) for line in lines]

    @property
    def workloads(self):
        return [event["workload"] for event in self.events if event["event"] == "start"]

    @property
    def progress(self):
        """Each step's tokens, and "pause"."""
        events = [event for event in self.events if event["event"] not in _NO_PROGRESS]
        return ["pause" if event == PAUSE else event.get("tokens") for event in events]

    @property
    def passes(self):
        return [event for event in self.events if event["event"] == "pass"]

    @property
    def shapes(self):
        return [(event.get("rows"), event.get("tokens")) for event in self.passes]


class Governor:
    def __init__(self, path):
        self.path = str(path)
        self.start()

    def start(self):
        self._leases = []
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self.path)
        self._listener.listen()
        self._listener.setblocking(False)

    def kill(self):
        for lease in self._leases:
            lease.connection.close()
        self._listener.close()
        if os.path.exists(self.path):
            os.unlink(self.path)

    def leases(self):
        try:
            while True:
                self._leases.append(Lease(self._listener.accept()[0]))
        except BlockingIOError:
            pass
        for lease in self._leases:
            lease.read()
        return self._leases

    def lease(self):
        (only,) = self.leases()
        return only

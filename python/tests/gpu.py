"""A tiny loop, and a stand-in GPU that works only when it is told to."""

import threading

import torch

from jetgov import _relay


class Loop:
    def __init__(self):
        torch.manual_seed(0)
        self.model = torch.nn.Linear(3, 1)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)

    def step(self, batches=None):
        for batch in batches or [torch.ones(2, 3)]:
            loss = self.model(batch).square().mean()
            loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()


class LaggingGpu:
    """Its events complete in order, as `advance` lets them."""

    def __init__(self, monkeypatch):
        self.made, self.unfinished, self.threads_set = 0, [], set()
        self.clock_ms = 0
        self.free_running = self.capturing = False
        monkeypatch.setattr(_relay, "gpu_of", lambda model: torch.device("cuda", 1))
        monkeypatch.setattr(_relay, "_spare_events", {})
        monkeypatch.setattr(torch.cuda, "Event", self.event)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda device: device.index)
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: self.capturing)
        monkeypatch.setattr(
            torch.cuda, "set_device", lambda _: self.threads_set.add(threading.current_thread())
        )
        monkeypatch.setattr(torch.cuda, "CUDAGraph", type("Graph", (), {"capture_begin": id}))

    def event(gpu, blocking, enable_timing):
        class Event(threading.Event):
            def record(self, stream):
                assert blocking and stream == 1 and not gpu.capturing
                self.clear()
                gpu.unfinished.append(self)
                if gpu.free_running:
                    gpu.advance()

            def synchronize(self):
                assert threading.current_thread() in gpu.threads_set
                assert self.wait(40) and not gpu.capturing

            def elapsed_time(self, later):
                assert enable_timing and self.is_set() and later.is_set()
                return later.at_ms - self.at_ms

        gpu.made += 1
        return Event()

    def advance(self, time_ms=1):
        self.clock_ms += time_ms
        event = self.unfinished.pop(0)
        event.at_ms = self.clock_ms
        event.set()

    def run_freely(self):
        self.free_running = True
        while self.unfinished:
            self.advance()

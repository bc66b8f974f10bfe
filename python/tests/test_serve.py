import asyncio
import inspect
import json
import os
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import pytest

import jetgov
from jetgov import _link, _serve

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "serve.py"


@pytest.fixture(autouse=True)
def fresh_link():
    yield
    _serve._after_fork()


def kinds(lease):
    return [event["event"] for event in lease.events]


def latencies(lease):
    return [event["latency_s"] for event in lease.events if event["event"] == "request"]


def test_a_block_is_announced_and_timed_even_if_it_raises(governor):
    with pytest.raises(KeyError), jetgov.request(waited_s=100):
        assert kinds(governor.lease()) == ["arrival"]
        time.sleep(0.02)
        raise KeyError
    (latency_s,) = latencies(governor.lease())
    assert 100.02 <= latency_s < 200


def test_every_kind_of_handler_keeps_its_kind_and_is_timed_to_its_end(governor):
    @jetgov.request
    def function(x):
        time.sleep(0.01)
        return x

    @jetgov.request()
    def generator(x):
        yield x
        time.sleep(0.01)

    @jetgov.request
    async def coroutine(x):
        await asyncio.sleep(0.011)
        return x

    @jetgov.request
    async def stream(x):
        yield x
        await asyncio.sleep(0.011)

    async def call():
        return [await coroutine(3), *[x async for x in stream(4)]]

    assert [function(1), *generator(2), *asyncio.run(call())] == [1, 2, 3, 4]
    assert inspect.iscoroutinefunction(coroutine) and inspect.isasyncgenfunction(stream)
    assert (function.__name__, str(inspect.signature(function))) == ("function", "(x)")
    assert kinds(governor.lease()) == ["arrival", "request"] * 4
    assert min(latencies(governor.lease())) >= 0.01


def test_tasks_that_overlap_are_timed_apart(governor):
    async def handle(time_s):
        async with jetgov.request():
            await asyncio.sleep(time_s)

    async def both():
        await asyncio.gather(handle(0.1), handle(0))

    asyncio.run(both())
    assert kinds(governor.lease()) == ["arrival", "arrival", "request", "request"]
    short_s, long_s = latencies(governor.lease())
    assert short_s < long_s and long_s >= 0.099


def test_threads_share_one_lease(governor):
    handle = jetgov.request(lambda: time.sleep(0.001))
    threads = [threading.Thread(target=lambda: [handle() for _ in range(10)]) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(latencies(governor.lease())) == 80


def test_a_governor_that_is_deaf_or_gone_costs_no_request(governor, monkeypatch):
    monkeypatch.setattr(_link, "RETRY_S", 0)
    handle = jetgov.request(lambda x: x)
    assert sum(map(handle, [1] * 20_000)) == 20_000
    assert 0 < len(latencies(governor.lease())) < 20_000
    governor.kill()
    assert [handle(1), handle(2)] == [1, 2]
    governor.start()
    handle(3)
    assert kinds(governor.lease()) == ["arrival", "request"]


def test_a_forked_worker_has_its_own_lease_and_nothing_need_be_installed(governor, python):
    script = """
import os, sys, jetgov
from jetgov import _serve
handle = jetgov.request(lambda: None)
handle()
with _serve._reporter.lock:
    pid = os.fork()
if pid == 0:
    handle(), handle()
    os._exit(0)
assert os.waitpid(pid, 0)[1] == 0 and "torch" not in sys.modules
"""
    python("-S", "-c", script)
    assert [len(latencies(lease)) for lease in governor.leases()] == [1, 2]


def test_the_example_reports_its_requests_and_no_training(governor, hook):
    command = [sys.executable, EXAMPLE, "--port", "0", "--requests", "3"]
    environment = {**os.environ, "PYTHONPATH": str(hook)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(3):
                with direct.open(url, b"a fine film", timeout=60) as answer:
                    assert len(json.load(answer)) == 128
            assert server.wait(60) == 0
        finally:
            server.kill()
    assert kinds(governor.lease()) == ["arrival", "request"] * 3

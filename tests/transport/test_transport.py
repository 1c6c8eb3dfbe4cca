"""Real peers, on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from rlperf._processes import WorkerError
from rlperf.transport.trips import TRANSPORTS, Trips
from tests.support.repos import wait_until
from tools.peers import transport as table


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def peers_of(trips):
    """The learner, then the actors."""
    host, *children = family(trips._worker.pid)
    forks = [child for child in children if child.cmdline() == host.cmdline()]
    return sorted(forks, key=lambda child: (child.create_time(), child.pid))


def assert_all_end(processes):
    deadline = time.monotonic() + 30
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, process
                time.sleep(0.01)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_trips_are_local_and_counted_and_leave_nothing(transport, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.setblocking(False)
        for name in "http_proxy", "https_proxy", "grpc_proxy", "ALL_PROXY", "GRPC_ADDRESS_HTTP_PROXY":
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in "no_proxy", "NO_PROXY", "no_grpc_proxy":
            monkeypatch.delenv(name, raising=False)
        threads = psutil.Process().num_threads()
        # Past gRPC's default limit of 4 MB.
        with Trips(transport, "safetensors", 1000, steps=400, actors=2, trips_per_call=2) as trips:
            batch, processes = trips.run(3), family(trips._worker.pid)
            assert len(peers_of(trips)) == 3
            hosts = {c.laddr.ip.removeprefix("::ffff:") for p in processes for c in p.net_connections()}
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert batch.seconds > 0
    assert (trips.unit, batch.units) == ("byte", 3 * 2 * 2 * 400 * (3 * 4000 + 8 + 2))
    assert hosts == (set() if transport == "shared_memory" else {"127.0.0.1"})
    assert psutil.Process().num_threads() <= threads
    assert_all_end(processes)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_waiting_peers_sleep_and_a_dead_learner_is_named(transport):
    with Trips(transport, "bare", 10) as trips:
        assert (trips.unit, trips.run(5).units) == ("step", 5)
        peers, processes = peers_of(trips), family(trips._worker.pid)

        def activity():
            waiting = [processes[0], *peers]
            return sum(sum(p.cpu_times()[:2]) for p in waiting)

        before = activity()
        time.sleep(0.5)
        assert activity() - before < 0.05
        peers[0].kill()
        assert_all_end(peers[:1])
        with pytest.raises(WorkerError, match=r"the learner died \(Killed"):
            trips.run(1)
        assert_all_end(processes)


@pytest.mark.parametrize(
    ("transport", "peer", "action", "message"),
    [
        ("zeromq", 0, "suspend", "hung: nothing from actor 0 and actor 1"),
        ("grpc", 2, "suspend", "hung: nothing from actor 1"),
        ("shared_memory", 2, "kill", "actor 1 died"),
    ],
)
def test_a_hung_or_dead_peer_fails_the_case(transport, peer, action, message):
    with Trips(transport, "safetensors", 10, actors=2, timeout=2) as trips:
        processes = family(trips._worker.pid)
        getattr(victim := peers_of(trips)[peer], action)()
        wait_until(lambda: action == "kill" or victim.status() == psutil.STATUS_STOPPED)
        with pytest.raises(WorkerError, match=message):
            trips.run(1)
        assert_all_end(processes)


FAULTY_LINK = """
from rlperf.transport import shared_memory

class Link(shared_memory.Link):
    def connect(self, address, actor):
        request, sent = super().connect(address, actor), []
        return lambda message: sent.append(message) or {}
"""


@pytest.mark.parametrize(
    ("fault", "codec", "message"),
    [
        ("request(sent[0])", "safetensors", "not what actor 0 sent"),
        ("request(message[:-1] + b'?')", "bare", "not what actor 0 sent"),
        ("request(message[:-1] + b'?')", "safetensors", "the learner replied: DecodeError"),
        ("b'ok'", "bare", "0 of actor 0's 2 messages arrived"),
    ],
    ids=["stale", "damaged and bare", "damaged", "lost"],
)
def test_what_arrives_is_checked(tmp_path, monkeypatch, fault, codec, message):
    (tmp_path / "faulty.py").write_text(FAULTY_LINK.format(fault))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setitem(TRANSPORTS, "faulty", ("faulty", "multiprocessing"))
    with pytest.raises(WorkerError, match=message):
        Trips("faulty", codec, 10, steps=2)


DYING_LINK = """
import os, signal, threading
from rlperf.transport import shared_memory

class Link(shared_memory.Link):
    def listen(self, on_message):
        return os.getpid()

    def connect(self, learner, actor):
        def request(message):
            threading.Timer(0.05, os.kill, (learner, signal.SIGKILL)).start()
            raise ConnectionResetError
        return request
"""


def test_a_learner_whose_connection_breaks_before_its_death_shows_is_named(tmp_path, monkeypatch):
    (tmp_path / "dying.py").write_text(DYING_LINK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setitem(TRANSPORTS, "dying", ("dying", "multiprocessing"))
    with pytest.raises(WorkerError, match=r"the learner died \(Killed"):
        Trips("dying", "bare", 10)


def test_a_kill_leaves_nothing():
    program = """
from rlperf.transport.trips import TRANSPORTS, Trips
cases = [Trips(transport, "safetensors", 10, actors=2) for transport in TRANSPORTS]
print(flush=True)
cases[-1].run(10**9)
"""
    blocks = set(Path("/dev/shm").glob("psm_*"))
    with subprocess.Popen([sys.executable, "-c", program], stdout=-1, start_new_session=True) as owner:
        owner.stdout.readline()
        processes = family(owner.pid)
        os.killpg(owner.pid, signal.SIGKILL)
    assert len(processes) > 12
    assert_all_end(processes)
    assert set(Path("/dev/shm").glob("psm_*")) <= blocks


def test_a_missing_library_or_a_wrong_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "zmq", None)
    with pytest.raises(ModuleNotFoundError, match=r"rlperf\[transport\]"):
        Trips("zeromq", "bare", 10)
    with pytest.raises(ValueError, match="zeromq, grpc, shared_memory"):
        Trips("pigeon", "bare", 10)


def test_the_table_has_a_row_for_each_transport():
    rows = table.rows(10, 2, 1, 0.01)
    assert [row[:3] for row in rows] == [["2 steps of 10 elements, 260 B", "1", name] for name in TRANSPORTS]

"""A worker process that forks the learner and the actors, and tells them when to work.

It is fresh and has one thread, so it can fork, and the peers share the cost of its imports. Every wait
here blocks in the system.
"""

import contextlib
import functools
import importlib
import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

from rlperf._text import error_text
from rlperf.transport import messages

_RECEIVED = b"ok"
# A dying process closes its files one by one, so its connection can break before its death shows.
_SECONDS_TO_DIE = 1
_FORK = multiprocessing.get_context("fork")

# Called in a peer's own process. It returns its first answer, and the function that gives the others.
Role = Callable[[], tuple[Any, Callable[[int], Any]]]


class TripError(RuntimeError):
    explains_itself = True


class _Peer:
    def __init__(self, name: str, role: Role) -> None:
        self.name = name
        self.pipe, theirs = _FORK.Pipe()
        self.process = _FORK.Process(target=_obey, args=(theirs, role))
        self.process.start()
        theirs.close()

    def death(self) -> TripError:
        self.process.join()
        code = self.process.exitcode or 0
        return TripError(f"{self.name} died ({signal.strsignal(-code) if code < 0 else f'status {code}'})")


def _obey(pipe: Connection, role: Role) -> None:
    try:
        answer, work = role()
        while True:
            pipe.send(answer)
            answer = work(pipe.recv())
    except Exception as error:
        pipe.send(TripError(error_text(error)))
        signal.pause()  # to end now would be reported as a death, without the cause


class _Peers:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.all: list[_Peer] = []

    def start(self, module: str, codec_name: str, elements: int, steps: int | None, actors: int) -> int:
        self._codec = messages.codec(codec_name, steps)
        # Each actor sends its two in turn, so that a stale message or another actor's is found out.
        records = [[messages.record(elements, steps, 2 * a + turn) for turn in (0, 1)] for a in range(actors)]
        self._messages = [list(map(self._codec.prepare, two)) for two in records]
        size = max(len(self._codec.encode(message)) for two in self._messages for message in two)
        self._link = importlib.import_module(module).Link(actors, size)
        self._sent = 0  # by each actor
        self.all.append(_Peer("the learner", self._learner))
        (address,) = self._answers(self.all)
        for actor in range(actors):
            self.all.append(_Peer(f"actor {actor}", functools.partial(self._actor, address, actor)))
        self._answers(self.all[1:])
        return sum(array.nbytes for array in messages.arrays(records[0][0]))

    def _learner(self) -> tuple[str, Callable[[int], None]]:
        latest: list[Any] = [None] * len(self._messages)
        counts = [0] * len(self._messages)

        def on_message(actor: int, message: bytes | memoryview) -> bytes:
            try:
                latest[actor] = self._codec.decode(message)
            except Exception as error:
                return error_text(error).encode()
            counts[actor] += 1
            return _RECEIVED

        def check(sent: int) -> None:
            for actor, two in enumerate(self._messages):
                if counts[actor] != sent:
                    raise TripError(f"{counts[actor]} of actor {actor}'s {sent} messages arrived")
                if not self._codec.same(two[sent % 2], latest[actor]):
                    raise TripError(f"what arrived is not what actor {actor} sent")

        return self._link.listen(on_message), check

    def _actor(self, address: str, actor: int) -> tuple[None, Callable[[int], tuple[float, float]]]:
        request, encode, two = self._link.connect(address, actor), self._codec.encode, self._messages[actor]

        def send(trips: int) -> tuple[float, float]:
            start = time.perf_counter()  # one clock for all processes
            for _ in range(trips):
                self._sent += 1
                if (reply := request(encode(two[self._sent % 2]))) != _RECEIVED:
                    raise TripError(f"the learner replied: {reply.decode(errors='replace')}")
            return start, time.perf_counter()

        return None, send

    def run(self, trips: int) -> float:
        starts, ends = zip(*self._ask(self.all[1:], trips), strict=True)
        self._sent += trips
        self._ask(self.all[:1], self._sent)
        return max(ends) - min(starts)

    def _ask(self, peers: list[_Peer], question: int) -> list[Any]:
        for peer in peers:
            with contextlib.suppress(OSError):  # it is dead, which the wait reports
                peer.pipe.send(question)
        return self._answers(peers)

    def _answers(self, peers: list[_Peer]) -> list[Any]:
        waiting, answers = {peer.pipe: peer for peer in peers}, []
        sentinels = [peer.process.sentinel for peer in self.all]
        while waiting:
            ready = wait([*waiting, *sentinels], self._timeout)
            if not ready:
                late = " and ".join(peer.name for peer in waiting.values())
                raise TripError(f"a peer hung: nothing from {late} in {self._timeout:g} s")
            self._raise_if_one_died(ready)
            for pipe in waiting.keys() & ready:
                peer = waiting.pop(pipe)
                try:
                    answers.append(pipe.recv())
                except (EOFError, OSError):
                    raise peer.death() from None
                if isinstance(answers[-1], TripError):
                    self._raise_if_one_died(wait(sentinels, _SECONDS_TO_DIE))
                    raise TripError(f"{peer.name}: {answers[-1]}")
        return answers

    def _raise_if_one_died(self, ready: list[Any]) -> None:
        for peer in self.all:
            if peer.process.sentinel in ready:
                raise peer.death()


_peers: _Peers


def start(timeout: float, *case: Any) -> int:
    """Returns the bytes of payload in one message."""
    global _peers
    _peers = _Peers(timeout)
    return _peers.start(*case)


def run(trips: int) -> float:
    """The seconds from the first actor's start to the last one's end, when each makes `trips`."""
    return _peers.run(trips)


def stop() -> None:
    for peer in multiprocessing.active_children():
        peer.kill()
        peer.join()

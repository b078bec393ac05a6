"""How clients share the machine: fair turns on the cores, and a pace for what holds up Python's other threads."""

import asyncio
import itertools
import math
import queue
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Callable, Tuple

_BURST_SECONDS = 1.0


class Pace:
    """A limit on a rate. Each event is charged some seconds, and what passes the clock by a burst has to wait."""

    def __init__(self) -> None:
        self.resumes_at = -math.inf  # by time.monotonic

    def charge(self, seconds: float) -> None:
        self.resumes_at = max(self.resumes_at, time.monotonic() - _BURST_SECONDS) + seconds

    @property
    def delay(self) -> float:
        return max(0.0, self.resumes_at - time.monotonic())


class Share:
    """One client's account with the `Workers`."""

    used_until = 0.0  # on their clock


_Turn = Tuple[float, int, Share, Callable[[], None], "Future[None]"]  # its start and its arrival give the order


class Workers:
    """Threads that take the waiting job of whichever client has had least of their time (start-time fair queueing).

    So a live speaker goes before a client with an hour to send, which gets whatever is left.
    """

    def __init__(self, count: int) -> None:
        self._threads = ThreadPoolExecutor(count, "recognition")
        self._waiting: queue.PriorityQueue[_Turn] = queue.PriorityQueue()
        self._arrivals = itertools.count()
        self._clock = 0.0  # the start of the latest job; a client that has been silent saves up nothing before it

    async def run(self, share: Share, job: Callable[[], None]) -> None:
        """A job should be short, since it is never interrupted, and a client should have one at a time."""
        outcome: Future[None] = Future()
        self._waiting.put((max(share.used_until, self._clock), next(self._arrivals), share, job, outcome))
        self._threads.submit(self._do_next)
        await asyncio.wrap_future(outcome)

    def _do_next(self) -> None:
        start, _, share, job, outcome = self._waiting.get_nowait()
        if not outcome.set_running_or_notify_cancel():
            return
        self._clock = max(self._clock, start)
        began = time.perf_counter()
        try:
            job()
        except Exception as error:
            outcome.set_exception(error)
        else:
            share.used_until = start + time.perf_counter() - began
            outcome.set_result(None)

    def close(self) -> None:
        self._threads.shutdown()

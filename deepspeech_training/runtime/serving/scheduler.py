"""How clients share the cores: the earliest deadline goes first. With a plain pool, files would delay speakers."""

import asyncio
import itertools
import math
import queue
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable, Tuple, TypeVar

_LIVE_SPEED = 1.1  # a little over real time, so that a speaker who was held up gets back to the front
_MOST_SECONDS_AHEAD = 5.0

_Result = TypeVar("_Result")
_Turn = Tuple[float, int, Callable[[], Any], "Future[Any]"]  # when it is due, and its arrival, give the order


class Workers:
    """Threads that always take the waiting job that is due first."""

    def __init__(self, count: int) -> None:
        self._threads = ThreadPoolExecutor(count, "recognition")
        self._waiting: queue.PriorityQueue[_Turn] = queue.PriorityQueue()
        self._arrivals = itertools.count()

    async def run(self, job: Callable[[], _Result], due: float) -> _Result:
        """A job should be short, since it is never interrupted."""
        outcome: Future[_Result] = Future()
        self._waiting.put((due, next(self._arrivals), job, outcome))
        self._threads.submit(self._do_next)
        return await asyncio.wrap_future(outcome)

    def _do_next(self) -> None:
        _, _, job, outcome = self._waiting.get_nowait()
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(job())
        except Exception as error:
            outcome.set_exception(error)

    def close(self) -> None:
        self._threads.shutdown()


class Share:
    """One client's claim on the workers. Its audio is due when it would have come from a live speaker.

    So speakers go before any number of clients that send faster, and those take turns at what is left.
    """

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._next_due = -math.inf

    async def run(self, job: Callable[[], _Result], audio_seconds: float) -> _Result:
        now = time.monotonic()
        due = min(max(self._next_due, now), now + _MOST_SECONDS_AHEAD)
        self._next_due = due + audio_seconds / _LIVE_SPEED
        return await self._workers.run(job, due)

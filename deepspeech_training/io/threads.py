"""Work on many files at once. libsndfile, soxr and the hashes release the GIL, so threads use every core."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import takewhile
from typing import Any, Callable, Optional, Sequence

from tqdm import tqdm


def for_each(
    work: Callable[[Any], None], items: Sequence, threads: int, progress: tqdm, stop: Optional[threading.Event] = None
) -> None:
    """After an error or an interruption, `stop` is set, and each thread finishes the item in hand and no more."""
    stop = stop or threading.Event()
    waiting = iter(items)  # shared, since a future for each of a million clips would take gigabytes

    def take_turns() -> None:
        for item in takewhile(lambda _: not stop.is_set(), waiting):
            work(item)
            progress.update()

    with ThreadPoolExecutor(threads) as pool:
        try:
            running = {pool.submit(take_turns) for _ in range(threads)}
            while running:
                # A signal that comes just as a wait begins is not seen until it ends.
                finished, running = wait(running, timeout=0.2)
                for worker in finished:
                    worker.result()
        finally:
            stop.set()

"""Threads that go through steps together: each step has a part for every thread, and waits for the step before.

A barrier would make every step wait for a thread that the system has set aside. Here a thread that has done its own
part takes any that nobody has begun, so on a busy machine the work slows to one thread's pace and no further.
Results do not depend on who does a part.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Tuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from deepspeech_training.backends.native.vectors import Typed, address, aligned_zeros
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.runtime.base.jit import inner

# A board has a row for each part, which counts its steps that are begun, and a last row that counts the parts done.
_BOARD_WIDTH = 16  # keeps the counters on cache lines of their own
_SPINS = 500_000  # a few hundred microseconds
_NAP_SECONDS = 50e-6
_helpers = ThreadPoolExecutor(usable_cores(), thread_name_prefix="kernel")


def _counter(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return address(context, builder, signature.args[0], arguments[0], [arguments[1], arguments[1].type(0)])


@intrinsic
def _read(typing: Any, board: Any, row: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, signature, arguments), "acquire", 8)

    return types.int64(board, types.intp), generate


@intrinsic
def _advance(typing: Any, board: Any, row: Any, value: Any) -> Typed:
    """Add one to a counter if it holds `value`, and say whether it did."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        old, counter = arguments[2], _counter(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(counter, old, builder.add(old, old.type(1)), "seq_cst"), 1)

    return types.boolean(board, types.intp, types.int64), generate


@inner
def begin_part(board: np.ndarray, thread: int, steps: int) -> Tuple[int, int]:
    """A step and a part of it to do now. The step is -1 when all are done, or the wait is too long to spin through."""
    parts, tried = len(board) - 1, -1
    for _ in range(_SPINS):
        done = _read(board, parts)
        if done >= steps * parts:
            break
        if done >= (tried + 1) * parts:
            tried = done // parts
            for offset in range(parts):
                part = (thread + offset) % parts
                if _read(board, part) == tried and _advance(board, part, tried):
                    return tried, part
    return -1, 0


@inner
def share_of(board: np.ndarray, part: int, count: int, group_size: int) -> Tuple[int, int]:
    """A part's first item and the one past its last, of `count` items that are dealt out in whole groups."""
    groups, parts = -(-count // group_size), len(board) - 1
    return groups * part // parts * group_size, min(groups * (part + 1) // parts * group_size, count)


@inner
def end_part(board: np.ndarray) -> None:
    parts = len(board) - 1
    while not _advance(board, parts, _read(board, parts)):
        pass


def run_threads(work: Callable[..., None], threads: int, steps: int, *arguments: Any) -> None:
    """`work(board, thread, steps, *arguments)` is compiled, and does parts until `begin_part` gives it none."""
    if threads <= 1:
        work(np.zeros((2, _BOARD_WIDTH), np.int64), 0, steps, *arguments)
        return
    board = aligned_zeros((threads + 1, _BOARD_WIDTH), np.int64)

    def take_part(thread: int) -> None:
        while True:
            work(board, thread, steps, *arguments)
            if board[-1, 0] == steps * threads:
                return
            time.sleep(_NAP_SECONDS)

    helpers = [_helpers.submit(take_part, thread) for thread in range(1, threads)]
    take_part(0)
    for helper in helpers:
        if not helper.cancel():
            helper.result()

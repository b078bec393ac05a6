"""How a command takes a signal to stop: at once, or at a safe point."""

import concurrent.futures
import contextlib
import signal
import sys
from typing import Callable, Iterable, Iterator, List, TypeVar

from deepspeech_training.errors import Interrupted, Terminated
from deepspeech_training.runtime.base.signals import stop_signals

_SECONDS_BETWEEN_TRIES = 0.5


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        for number in numbers:
            earlier = signal.signal(number, handler)
            restore.callback(signal.signal, number, earlier or signal.SIG_DFL)
        yield


def _is_cleaning_up() -> bool:
    """Whether an earlier signal is unwinding the stack, or a generator is being closed."""
    error = sys.exc_info()[1]
    while error and not isinstance(error, (KeyboardInterrupt, GeneratorExit)):
        error = error.__context__
    return error is not None


@contextlib.contextmanager
def stopping_as_for_ctrl_c() -> Iterator[None]:
    """Turn SIGTERM or SIGHUP into `Terminated`, so that whatever is half written is cleaned up on the way out."""
    received: List[int] = []
    alarm = contextlib.ExitStack()

    def stop(number: int, frame: object) -> None:
        if not received:
            received.append(number)
            # An exception is lost if it is raised in a destructor or in a callback from C, so it is raised again.
            alarm.enter_context(handling([signal.SIGALRM], stop))
            alarm.callback(signal.setitimer, signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_TRIES, _SECONDS_BETWEEN_TRIES)
        if not _is_cleaning_up():
            raise Terminated(received[0])

    try:
        with alarm, handling(set(stop_signals()) - {signal.SIGINT}, stop):
            yield
    finally:
        if received:  # A library may have turned it into an error of its own.
            raise Terminated(received[0])


_Result = TypeVar("_Result")
_POLL_SECONDS = 0.1


class Interruption:
    """A context in which a signal is only noted, until `check` or `abandonable` raises it as Interrupted."""

    def __init__(self) -> None:
        self._signal = 0
        self._handlers = contextlib.ExitStack()
        self._worker = concurrent.futures.ThreadPoolExecutor(1)

    def __enter__(self) -> "Interruption":
        self._handlers.enter_context(handling(stop_signals(), self._note))
        return self

    def __exit__(self, *exception: object) -> None:
        self._handlers.close()
        self._worker.shutdown(wait=False)

    def _note(self, number: int, frame: object) -> None:
        self._signal = number

    def check(self) -> None:
        if self._signal:
            raise Interrupted(self._signal)

    def abandonable(self, work: Callable[[], _Result]) -> _Result:
        """Run work that changes nothing, and stop waiting for it if a signal comes."""
        self.check()
        future = self._worker.submit(work)
        while True:
            try:
                return future.result(_POLL_SECONDS)
            except concurrent.futures.TimeoutError:
                self.check()

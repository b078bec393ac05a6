"""The exceptions that end a command without a traceback."""

from deepspeech_training.runtime.base.errors import UserError

__all__ = ["Interrupted", "Terminated", "UserError", "WorkerFailed"]


class _Signalled(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


class Interrupted(_Signalled):
    """Ctrl-C, SIGTERM or SIGHUP stopped training, and the run has been saved."""


class Terminated(_Signalled):
    """SIGTERM or SIGHUP stopped a command outside training. It unwinds as Ctrl-C does."""


class WorkerFailed(KeyboardInterrupt):
    """Another worker of the cluster has failed or cannot be reached. It ends a run as an interruption does."""

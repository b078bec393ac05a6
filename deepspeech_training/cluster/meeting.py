"""How the workers find the chief, before TensorFlow loads. They call the port that its server takes over later."""

import contextlib
import socket
from typing import Any, Callable, Optional, Set

from deepspeech_training.cluster.addresses import NotYet, keep_trying
from deepspeech_training.cluster.config import Address, ClusterSettings
from deepspeech_training.cluster.link import Link, Silence
from deepspeech_training.errors import UserError

_GREETING_SECONDS = 5


def _roster(settings: ClusterSettings) -> str:
    return ", ".join(map(str, settings.members))


def _greeting(link: Link, key: str) -> Any:
    """None from whatever else may be at the other end: a health check, or the server of a run that is ending."""
    with contextlib.suppress(Silence, StopIteration, ValueError, TypeError, KeyError):
        return next(link.messages)[key]
    return None


def call_chief(settings: ClusterSettings, address: Address) -> Link:
    def attempt() -> Link:
        absent = f"The chief at {settings.members[0].address} does not answer"
        try:
            link = Link(socket.create_connection(address, _GREETING_SECONDS), settings.start_timeout)
        except OSError as error:
            raise NotYet(f"{absent}: {error.strerror or error}.") from error
        link.send(hello=[settings.rank, _roster(settings)])
        refusal = _greeting(link, "refusal")
        if refusal == "":
            return link
        link.close()
        raise UserError(refusal) if refusal else NotYet(f"{absent}.")

    return keep_trying(attempt, settings.start_timeout)


def admit_workers(settings: ClusterSettings, listener: socket.socket, admit: Callable[[int, Link], None]) -> None:
    """Hand each worker to `admit` as it arrives, so that it is watched while the others are awaited."""
    missing: Set[int] = set(range(1, len(settings.members)))

    def caller() -> Optional[Link]:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            return Link(listener.accept()[0], _GREETING_SECONDS)
        return None

    def attempt() -> None:
        for link in iter(caller, None):
            hello = _greeting(link, "hello")
            if not (isinstance(hello, list) and len(hello) == 2):
                link.close()
                continue
            (rank, roster), refusal = hello, ""
            if roster != _roster(settings):
                refusal = f"TF_CONFIG differs. The chief's lists {_roster(settings)}; a worker's lists {roster}."
            elif rank not in missing:
                refusal = f"Two processes are {settings.members[rank]}. Give each its own index in TF_CONFIG."
            link.send(refusal=refusal)
            if refusal:
                link.close()
                raise UserError(refusal)
            missing.remove(rank)
            admit(rank, link)
        if missing:
            raise NotYet(f"Not here yet: {', '.join(str(settings.members[rank]) for rank in sorted(missing))}.")

    listener.setblocking(False)
    keep_trying(attempt, settings.start_timeout)

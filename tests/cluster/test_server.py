import os
import select
import socket
import sys

import pytest

from deepspeech_training.cluster import ring

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs epoll")


@pytest.mark.parametrize("is_entered_first", [True, False])
def test_our_socket_is_polled_whichever_side_of_the_swap_it_is_entered(monkeypatch, is_entered_first):
    with socket.socket() as theirs, socket.socket() as ours, select.epoll() as epoll:
        for listener in (theirs, ours):
            listener.bind(("127.0.0.1", 0))
            listener.listen()

        def racing_swap(*arguments, swap=os.dup2, **options):
            actions = [lambda: epoll.register(theirs, select.EPOLLIN), lambda: swap(*arguments, **options)]
            for action in actions if is_entered_first else reversed(actions):
                action()

        with monkeypatch.context() as patch:
            patch.setattr(os, "dup2", racing_swap)
            ring._take_the_place_of(theirs.fileno(), ours)
        with socket.create_connection(ours.getsockname()):
            assert epoll.poll(5) == [(theirs.fileno(), select.EPOLLIN)]

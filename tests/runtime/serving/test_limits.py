"""No client disturbs another, and the server stops in good order."""

import asyncio
import contextlib
import copy
import gc
import random
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.serving import next_count
from benchmarks.troublemakers import (
    BINARY,
    CLOSE,
    COMPRESSED,
    CONTINUATION,
    PING,
    TEXT,
    TROUBLEMAKERS,
    frame,
    making_trouble,
    request,
    shake_hands,
)
from deepspeech_training.runtime.serving import client as client_module
from deepspeech_training.runtime.serving import conversation, vosk
from deepspeech_training.runtime.serving import server as server_module
from deepspeech_training.runtime.serving.limits import Connection
from deepspeech_training.runtime.serving.scheduler import Share, Workers
from tests.runtime.serving.servers import (
    EOF,
    TIMEOUT,
    ask,
    connect,
    dial,
    eventually,
    faults,
    pcm,
    read_all,
    rest_of,
    results,
    serving,
    speak,
    stream_count,
    texts,
)
from tests.tones import LETTER, RATE

pytestmark = pytest.mark.slow


def transcribes(port):
    return texts(results(port, pcm(0.5, "ab"), sample_rate=RATE)) == ["ab"]


def is_closed_after(client, content, port):
    with contextlib.suppress(ConnectionError):
        client.sendall(content)
    return stream_count(port) == 0


@pytest.fixture
def no_hurry(monkeypatch):
    """A server that is stopping waits for the test, however slow the machine is."""
    for module in server_module, conversation, client_module:
        monkeypatch.setattr(module, "TIMEOUT_WHEN_STOPPING", TIMEOUT)


@pytest.mark.skipif(sys.platform == "win32", reason="under Wine, nothing interrupts a flooding client's send")
def test_streams_get_what_they_get_alone_while_others_make_trouble(recognizer, caplog, monkeypatch):
    monkeypatch.setattr(server_module, "_CLOSING_SECONDS", 0.5)  # so that those who are thrown out soon come back
    audios = [pcm(0.5, text, 1.0, text[::-1]) for text in ("ab", "ca", "abc", "b c")]
    with serving(recognizer, idle_seconds=3600) as server:
        alone = [results(server.port, audio, sample_rate=RATE) for audio in audios]
        with making_trouble(server.port) as visits, ThreadPoolExecutor(len(audios)) as pool:
            eventually(lambda: all(visits[name] for name in TROUBLEMAKERS) and visits["sends absurd text"] > 2)
            together = list(pool.map(lambda audio: results(server.port, audio, sample_rate=RATE), audios))
        eventually(lambda: stream_count(server.port) == 0)
    assert together == alone and texts(alone[2]) == ["abc", "cba"]
    assert not faults(caplog)


def test_damaged_sessions_raise_nothing_in_the_server(recognizer, caplog):
    chance = random.Random(0)
    frames = [
        frame(TEXT, b'{"config": {"sample_rate": 16000, "max_alternatives": 2, "phrase_list": ["a"]}}'),
        frame(BINARY, b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x40\x1f\0\0\0\0\0\0\2\0\x10\0data\0\0\0\0"),
        *(frame(BINARY, b"abc", is_last=False), frame(PING), frame(CONTINUATION)),
        *(frame(TEXT, b'{"reset": 1}'), frame(TEXT, EOF.encode()), frame(PING), frame(CLOSE)),
    ]
    with serving(recognizer) as server:
        head = request(server.port, headers={"Origin": f"http://127.0.0.1:{server.port}"})
        for _ in range(150):
            parts = [bytearray(head), bytearray(b"".join(frames[: chance.randrange(2, len(frames) + 1)]))]
            for part in chance.choices(parts, k=2):
                part[chance.randrange(len(part))] = chance.randrange(256)
            with dial(server.port) as client, contextlib.suppress(OSError):
                client.sendall(b"".join(parts))
                client.settimeout(0.03)
                read_all(client)
        for sent in b"GET http://[ HTTP/1.1\r\n\r\n", b"GET / HTTP/1.1\r\nHost: localhost\r\nExpect: \xff\r\n\r\n":
            with dial(server.port) as client:
                client.sendall(sent)
                read_all(client)
        assert transcribes(server.port)
    gc.collect()  # A task's exception is logged when the task is freed.
    assert not faults(caplog)


def test_a_speaker_goes_before_any_number_of_floods():
    async def order():
        workers, done, gate = Workers(1), [], threading.Event()
        floods, speaker = [Share(workers) for _ in range(5)], Share(workers)
        for share in floods:
            await share.run(lambda: None, audio_seconds=3600)
        blocking = asyncio.ensure_future(workers.run(gate.wait, due=0))
        jobs = [share.run(lambda: done.append("flood"), 0.25) for share in floods]
        waiting = asyncio.gather(*map(asyncio.ensure_future, [*jobs, speaker.run(lambda: done.append("speaker"), 0.1)]))
        await asyncio.sleep(0)
        gate.set()
        await asyncio.gather(blocking, waiting)
        workers.close()
        return done

    assert asyncio.run(order()) == ["speaker", *["flood"] * 5]


@pytest.mark.parametrize(
    "flood, owner, step, most_per_second",
    [
        (frame(PING, bytes(125)), Connection, "_forward_bytes", 1000),
        (frame(CONTINUATION, is_last=False) * 20, Connection, "_forward_bytes", 1000),
        (frame(TEXT, b'{"config": {}}'.ljust(125)), vosk, "read_command", 100),
    ],
    ids=["pings", "fragments", "configs"],
)
def test_a_flood_is_read_no_faster_than_its_limit(recognizer, monkeypatch, flood, owner, step, most_per_second):
    seen, original = [], getattr(owner, step)
    monkeypatch.setattr(owner, step, lambda *arguments: seen.append(1) or original(*arguments))
    with serving(recognizer) as server, dial(server.port) as client:
        shake_hands(client)
        began = time.monotonic()
        if flood[0] == CONTINUATION:
            client.sendall(frame(BINARY, is_last=False))
        client.settimeout(0.5)
        with pytest.raises(socket.timeout):
            client.sendall(flood * 500_000)
        eventually(lambda: seen)
        assert len(seen) < most_per_second * (time.monotonic() - began + 2)


def test_a_failure_in_recognition_ends_one_connection(recognizer, caplog):
    def listen(rate, endpointing):
        if rate == 44100:
            raise MemoryError("/a/private/path")
        return recognizer.listen(rate, endpointing)

    faulty = copy.copy(recognizer)
    faulty.listen = listen
    with serving(faulty) as server, connect(server.port, sample_rate=44100) as websocket:
        websocket.send(bytes(44100))
        _, closing = rest_of(websocket)
        assert closing.code == 1011 and "private" not in closing.reason and transcribes(server.port)
    assert "MemoryError: /a/private/path" in caplog.text


def test_the_limit_on_connections(recognizer):
    with serving(recognizer, max_connections=2) as server, connect(server.port):
        with connect(server.port), dial(server.port) as client:
            assert shake_hands(client).startswith("HTTP/1.1 503")
        eventually(lambda: stream_count(server.port) == 1)
        assert transcribes(server.port)


def test_connections_without_a_request_make_room(recognizer, monkeypatch):
    monkeypatch.setattr(server_module, "MOST_WAITING", 5)
    with serving(recognizer, max_connections=1, handshake_seconds=3600) as server, contextlib.ExitStack() as stack:
        silent = [stack.enter_context(dial(server.port)) for _ in range(8)]
        assert transcribes(server.port) and read_all(silent[0]) == b""


@pytest.mark.parametrize(
    "sent, code",
    [
        (frame(BINARY, length=1 << 40), 1009),
        (frame(BINARY, bytes(1000), is_last=False) + frame(CONTINUATION, bytes(25)), 1009),
        (frame(BINARY | COMPRESSED, bytes(9)), 1002),
        (b"garbage" * 99, 1002),
        (frame(TEXT, b"\xff"), 1007),
    ],
    ids=["huge", "fragments", "compressed", "garbage", "not UTF-8"],
)
def test_frames_that_are_refused(recognizer, sent, code):
    with serving(recognizer, max_message_bytes=1024) as server, dial(server.port) as client:
        assert "deflate" not in shake_hands(client, headers={"Sec-WebSocket-Extensions": "permessage-deflate"})
        client.sendall(sent)
        closing = read_all(client)
    assert closing[:4] == struct.pack(">BBH", 0x88, len(closing) - 2, code) and closing.endswith(b".")


def test_a_message_may_be_as_large_as_the_limit(recognizer):
    with serving(recognizer, max_message_bytes=1024) as server, connect(server.port) as websocket:
        assert ask(websocket, bytes(1024)) == ask(websocket, [bytes(1000), bytes(24)]) == {"partial": ""}
        websocket.send(bytes(1025))
        assert rest_of(websocket)[1].code == 1009


def test_a_client_that_is_still_sending_gets_the_reason(recognizer):
    with serving(recognizer) as server, dial(server.port) as client:
        shake_hands(client)
        client.sendall(frame(TEXT, b"hello") + frame(BINARY, bytes(1_000_000)) * 20 + frame(CLOSE))
        assert read_all(client).endswith(b"Send audio as binary messages.")


def test_a_request_may_not_be_slow_or_long(recognizer):
    with serving(recognizer, handshake_seconds=1) as server, dial(server.port) as slow:
        slow.sendall(b"GET / HTTP/1.1\r\n")
        assert read_all(slow) == b""
    with serving(recognizer, handshake_seconds=3600) as server, dial(server.port) as long:
        long.sendall(b"GET / HTTP/1.1\r\n" + (b"A: " + b"a" * 1000 + b"\r\n") * 40)
        assert read_all(long) == b""


def test_a_client_that_answers_no_ping_gets_its_words_and_is_closed(recognizer):
    with serving(recognizer, idle_seconds=1, sample_rate=RATE) as server, dial(server.port) as client:
        client.sendall(request(server.port) + frame(BINARY, pcm(0.5, "ab")))
        received = read_all(client)
    assert received.count(b"\x89\0") == 1  # the ping
    assert received.endswith(b'"text" : "ab"\n}\x88\x22\x03\xe9The connection was idle for 1 s.')


def test_a_silent_client_that_answers_pings_stays_and_its_search_is_freed(recognizer):
    streams = weakref.WeakSet()

    def listen(rate, endpointing):
        stream = recognizer.listen(rate, endpointing)
        streams.add(stream)
        return stream

    watched = copy.copy(recognizer)
    watched.listen = listen
    with serving(watched, idle_seconds=3) as server, connect(server.port, sample_rate=RATE) as websocket:
        assert "partial" in ask(websocket, pcm(0.5, "ab")) and streams
        eventually(lambda: not streams)
        first, last = ask(websocket, pcm(0.5, "ca")), ask(websocket, EOF)
    assert texts([first, last]) == ["ab", "ca"]
    assert last["result"][0]["start"] == pytest.approx(1.0 + 2 * LETTER, abs=0.1)


def test_a_client_that_does_not_read_is_closed(recognizer, monkeypatch):
    """Its replies are made large, so that the system's buffers soon fill."""
    monkeypatch.setattr("deepspeech_training.runtime.serving.session.partial_message", lambda text: " " * 500_000)
    with serving(recognizer, idle_seconds=1) as server, dial(server.port) as client:
        shake_hands(client)
        eventually(lambda: is_closed_after(client, frame(BINARY), server.port))
        assert len(read_all(client)) < 30e6


@pytest.mark.parametrize("more", [b"", frame(BINARY, bytes(600_000))], ids=["caught up", "ahead"])
def test_no_more_is_computed_for_a_client_that_has_gone(recognizer, monkeypatch, more):
    jobs, has_gone, advance = [], threading.Event(), server_module.Session.advance
    monkeypatch.setattr(server_module.Session, "advance", lambda self: (jobs.append(1), has_gone.wait(), advance(self)))
    with serving(recognizer) as server:
        with dial(server.port) as client:
            shake_hands(client)
            client.sendall(frame(BINARY, bytes(1_000_000)) + more)
            eventually(lambda: jobs)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")  # so that closing resets
        has_gone.set()
        eventually(lambda: stream_count(server.port) == 0)
    assert len(jobs) < 10  # of 250


def test_stopping_lets_a_speaker_end_the_utterance(recognizer, no_hurry):
    audio = pcm(0.5, "abc", 0.1)
    with serving(recognizer, stop_seconds=TIMEOUT) as server, connect(server.port, sample_rate=RATE) as websocket:
        speak(websocket, audio[:28_000])
        server.stop()
        eventually(lambda: server._listener.socket.fileno() < 0)
        websocket.send(audio[28_000:])
        websocket.send(EOF)
        replies, closing = rest_of(websocket)
    assert texts(replies) == ["abc"] and closing.code == 1000


def test_at_the_deadline_the_words_come_as_a_reply(recognizer, no_hurry):
    with serving(recognizer, stop_seconds=0) as server, connect(server.port, sample_rate=RATE) as websocket:
        reply = speak(websocket, pcm(0.5, "abc"))[-1]
        server.stop()
        while "partial" in reply:
            reply = ask(websocket, b"")
        unasked, closing = rest_of(websocket)
    assert (reply["text"], unasked, closing.code) == ("abc", [], 1001)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_the_command_sends_the_words_in_hand_at_a_signal(checkpoint, recognizer, number):
    command = [sys.executable, "-m", "deepspeech_training", "serve", "--model", checkpoint, "--port", "0"]
    command += ["--stop_seconds", str(TIMEOUT)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Listening"))
            port = int(re.match(r"Listening on ws://127.0.0.1:(\d+)\.", line)[1])
            with connect(port, sample_rate=RATE) as websocket, dial(port) as stalled, dial(port):
                shake_hands(stalled)
                assert not texts(speak(websocket, pcm(0.5, "abc")))
                process.send_signal(number)
                replies, closing = rest_of(websocket)
                assert process.wait(TIMEOUT) == 0
            assert (texts(replies), closing.code) == (["abc"], 1001)
            assert process.stdout.read() == "I Stopping. Streams in hand: 2.\n"
        finally:
            process.kill()


def test_mistakes_show_before_the_model_loads(run):
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        other.listen()
        port = other.getsockname()[1]
        assert f"Port {port} of 127.0.0.1 is in use" in run("serve", "--model", "none", "--port", port, status=1)
        assert "another --wyoming_port" in run(
            "serve", "--model", "none", "--port", 0, "--wyoming_port", port, status=1
        )
    assert "--token is empty" in run("serve", "--model", "none", "--port", 0, "--token", "", status=1)
    assert "at most 65535" in run("serve", "--model", "none", "--port", 70000, status=1)


def test_the_benchmark_finds_the_limit():
    def search(limit):
        held, failed, count = 0, 0, 20
        while count:
            held, failed = (count, failed) if count <= limit else (held, count)
            count = next_count(held, failed)
        return held, failed

    assert [search(limit) for limit in (0, 7, 57, 9999)] == [(0, 1), (7, 8), (55, 60), (500, 0)]

"""Servers on 127.0.0.1 for the tests, and a client that talks as Vosk's own do."""

import contextlib
import io
import json
import logging
import socket
import threading
import time
from http.client import HTTPConnection

import soundfile
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect as connect_websocket

from deepspeech_training.runtime.live.endpointing import EndpointSettings
from deepspeech_training.runtime.serving.server import Server
from deepspeech_training.runtime.serving.settings import ServerSettings
from tests.tones import RATE, say

TIMEOUT = 60  # seconds; only a failure waits so long
PHRASES = ["{room} = ca -> hall | cc", "ab {room} -> light"]
EOF, RESET = '{"eof" : 1}', '{"reset" : 1}'


@contextlib.contextmanager
def serving(recognizer, name="tones", stop_seconds=0, **settings):
    """A server in a thread of this process."""
    with Server(ServerSettings(port=0, stop_seconds=stop_seconds, **settings), EndpointSettings()) as server:
        thread = threading.Thread(target=server.run, args=[recognizer, name], daemon=True)
        thread.start()
        eventually(lambda: server.is_listening.is_set() or not thread.is_alive(), seconds=600)  # It may compile.
        try:
            yield server
        finally:
            with contextlib.suppress(RuntimeError):  # The test has stopped it.
                server.stop()
            thread.join(TIMEOUT)
            assert not thread.is_alive()


def eventually(condition, seconds=TIMEOUT):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def pcm(*parts, rate=RATE):
    return (say(*parts, rate=rate) * 32767).astype("<i2").tobytes()


def audio_file(samples, rate, format="WAV", subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def faults(caplog):
    def is_fault(record):
        return record.name == "asyncio" or record.levelno >= logging.ERROR or "failed" in record.getMessage()

    return list(filter(is_fault, caplog.records))


def dial(port):
    return socket.create_connection(("127.0.0.1", port), TIMEOUT)


@contextlib.contextmanager
def connect(port, path="/", **config):
    """With a config only if there is something to say."""
    client = dial(port)
    client.settimeout(None)
    with connect_websocket(f"ws://127.0.0.1:{port}{path}", sock=client, open_timeout=TIMEOUT) as websocket:
        if config:
            websocket.send(json.dumps({"config": config}))
        yield websocket


def ask(websocket, message):
    websocket.send(message)
    return json.loads(websocket.recv(TIMEOUT))


def speak(websocket, audio, size=8000):
    return [ask(websocket, audio[start : start + size]) for start in range(0, len(audio), size)]


def rest_of(websocket):
    """The replies up to the end, and the frame that closed the connection."""
    replies = []
    while True:
        try:
            replies.append(json.loads(websocket.recv(TIMEOUT)))
        except ConnectionClosed as closed:
            return replies, closed.rcvd


def texts(replies):
    return [reply["text"] for reply in replies if reply.get("text")]


def results(port, audio, size=8000, path="/", **config):
    """All but the partial ones."""
    with connect(port, path, **config) as websocket:
        return [reply for reply in [*speak(websocket, audio, size), ask(websocket, EOF)] if "partial" not in reply]


def read_all(client):
    """Of a bare socket, until the server ends it."""
    received = b""
    with contextlib.suppress(ConnectionError):
        for part in iter(lambda: client.recv(1 << 16), b""):
            received += part
    return received


def get(port, path, method="GET", body=None, **headers):
    """The response, with its `text`."""
    with contextlib.closing(HTTPConnection("127.0.0.1", port, TIMEOUT)) as client:
        client.request(method, path, body, headers)
        response = client.getresponse()
        response.text = response.read().decode()
        return response


def stream_count(port):
    return json.loads(get(port, "/status").text)["connections"]

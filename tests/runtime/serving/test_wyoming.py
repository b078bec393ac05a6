"""Wyoming, with its own client, which sends what Home Assistant does."""

import asyncio
import json

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong

from deepspeech_training.runtime.model import ModelStream
from tests.runtime.serving.servers import (
    PHRASES,
    TIMEOUT,
    audio_file,
    connect,
    dial,
    eventually,
    faults,
    pcm,
    read_all,
    results,
    serving,
    stream_count,
    texts,
)
from tests.runtime.serving.test_openai import form, part, post
from tests.tones import RATE, say


@pytest.fixture(scope="module")
def port(recognizer):
    with serving(recognizer, wyoming_port=0, language="cs", max_message_bytes=100_000) as server:
        yield server.wyoming_port


def command(audio, rate=RATE, width=2, channels=1):
    chunks = (AudioChunk(rate, width, channels, audio[start : start + 1023]) for start in range(0, len(audio), 1023))
    return [Transcribe(language="cs"), AudioStart(rate, width, channels), *chunks, AudioStop()]


def exchange(port, *requests):
    """The reply to each list of events, all on one connection."""

    async def talk():
        replies = []
        async with AsyncTcpClient("127.0.0.1", port) as client:
            for events in requests:
                for event in events:
                    await client.write_event(event.event())
                replies.append(await client.read_event())
        return replies

    return asyncio.run(asyncio.wait_for(talk(), TIMEOUT))


def heard(port, *requests):
    return [Transcript.from_event(reply).text for reply in exchange(port, *requests)]


def chunk(payload=b"", **data):
    header = {"type": "audio-chunk", "data": {"rate": RATE, "width": 2, "channels": 1, **data}}
    return json.dumps({**header, "payload_length": len(payload)}).encode() + b"\n" + payload


def test_it_describes_itself_and_answers_pings(port):
    info, pong = exchange(port, [Describe()], [Ping("ž")])
    (program,) = Info.from_event(info).asr
    assert program.installed and [(each.name, each.installed, each.languages) for each in program.models] == [
        ("tones", True, ["cs"])
    ]
    assert Pong.from_event(pong).text == "ž"


def test_each_command_gets_one_transcript_whatever_its_pauses(port):
    commands = pcm(0.5, "ab", 0.8, " c", 0.5), pcm("cab"), pcm(1.0), b""
    assert heard(port, *map(command, commands)) == ["ab c", "cab", "", ""]


def test_with_phrases_a_command_may_have_a_pause_and_other_speech_has_an_empty_text(recognizer):
    with serving(recognizer.with_phrases(PHRASES), wyoming_port=0) as server:
        replies = exchange(server.wyoming_port, command(pcm(0.5, "ab ", 0.8, "ca")), command(pcm(0.5, "bcbcb")))
    said, other = (reply.data for reply in replies)
    assert said["text"] == "ab ca" and (said["context"]["command"], said["context"]["slots"]) == (
        "light",
        {"room": "hall"},
    )
    assert other == {"text": ""}


@pytest.mark.parametrize("width, subtype", [(2, "PCM_16"), (3, "PCM_24"), (4, "PCM_32")])
def test_other_rates_widths_and_channels(port, width, subtype):
    audio = audio_file(np.tile(say(0.5, "abc", rate=32000)[:, None], 2), 32000, "RAW", subtype)
    assert heard(port, command(audio, 32000, width, 2)) == ["abc"]


@pytest.mark.parametrize(
    "sent, words",
    [
        (b"POST / HTTP/1.1\r\n\r\n", "speaks Wyoming"),
        (b"[]\n", "speaks Wyoming"),
        (b"{}\n", "speaks Wyoming"),
        (b"[" * 100_000, "speaks Wyoming"),
        (b'{"type": "ping", "data": [1]}\n', "speaks Wyoming"),
        (b'{"type": "ping", "data_length": 1}\n?', "speaks Wyoming"),
        (b'{"type": "ping", "payload_length": "9"}\n', "speaks Wyoming"),
        (b'{"type": "ping", "data_length": 99999}\n', "64 KiB of data"),
        (b'{"type": "audio-chunk", "payload_length": 100001}\n', "--max_message_bytes"),
        (chunk(width=5), "width of 1 to 4"),
        (chunk(rate=None), "needs a rate"),
        (chunk(channels=0), "1 to 8 channels"),
        (chunk() + chunk(rate=8000), "format of the audio changed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_an_error_event_and_ends_the_connection(port, sent, words, caplog):
    with dial(port) as client:
        client.sendall(sent)
        header, data = map(json.loads, read_all(client).splitlines())
    assert header["type"] == "error" and words in data["text"] and not faults(caplog)


def test_it_has_the_servers_limits(recognizer, caplog):
    limits = {"max_connections": 1, "handshake_seconds": 1, "max_upload_seconds": 2}
    with serving(recognizer, wyoming_port=0, **limits) as server:
        with connect(server.port):
            assert "full" in exchange(server.wyoming_port, [Describe()])[0].data["text"]
        eventually(lambda: stream_count(server.port) == 0)
        assert "--max_upload_seconds" in exchange(server.wyoming_port, command(pcm(3.0)))[0].data["text"]
        with dial(server.wyoming_port) as silent:
            assert read_all(silent) == b""
        with dial(server.wyoming_port) as leaving:
            leaving.sendall(chunk(pcm("ab")) + chunk(pcm("ab"))[:-9])
            eventually(lambda: stream_count(server.port) == 1)
        eventually(lambda: stream_count(server.port) == 0)
    with serving(recognizer, wyoming_port=0, idle_seconds=1) as server, dial(server.wyoming_port) as idle:
        idle.sendall(chunk())
        assert b"idle for 1 s" in read_all(idle)
    assert not faults(caplog)


@pytest.mark.parametrize("seconds, rest, reply", [(TIMEOUT, b'{"type": "audio-stop"}\n', b'"ab"'), (0, b"", b"error")])
def test_when_it_stops_a_command_may_end_and_half_of_one_gets_no_text(recognizer, seconds, rest, reply):
    with serving(recognizer, wyoming_port=0, stop_seconds=seconds) as server, dial(server.wyoming_port) as client:
        client.sendall(chunk(pcm(0.5, "ab")))
        eventually(lambda: stream_count(server.port) == 1)
        server.stop()
        eventually(lambda: server._stopping.has_begun)
        client.sendall(rest)
        received = read_all(client)
    assert reply in received and received.endswith(b'"The server is stopping."}')
    assert (b"transcript" in received) == bool(rest)


def test_every_protocol_serves_a_model_that_gives_nothing_before_the_end(recognizer, monkeypatch):
    feed = ModelStream.feed

    def held_back(stream, samples, is_last):
        stream.held = np.concatenate([getattr(stream, "held", samples[:0]), samples])
        return feed(stream, stream.held, True) if is_last else feed(stream, samples[:0], False)

    monkeypatch.setattr(ModelStream, "feed", held_back)
    parts = 0.5, "ab", 0.5
    with serving(recognizer, wyoming_port=0) as server:
        assert texts(results(server.port, pcm(*parts), sample_rate=RATE)) == ["ab"]
        assert heard(server.wyoming_port, command(pcm(*parts))) == ["ab"]
        assert post(server.port, form(part("file", audio_file(say(*parts), RATE)))).text == '{"text": "ab"}'

"""Uploads, from OpenAI's own client and from curl."""

import json
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import numpy as np
import openai
import pytest

from deepspeech_training.runtime.formats import srt_text, vtt_text
from deepspeech_training.runtime.serving import openai as uploads
from deepspeech_training.runtime.stream import Stream
from tests.corpus.sounds import recoded
from tests.runtime.serving.servers import (
    PHRASES,
    TIMEOUT,
    audio_file,
    connect,
    dial,
    eventually,
    faults,
    get,
    pcm,
    read_all,
    results,
    serving,
    stream_count,
    texts,
)
from tests.tones import RATE, say

PATH = "/v1/audio/transcriptions"
SPEECH = say(0.5, "ab c", 1.5, "cab", 0.5)
WAV = audio_file(SPEECH, RATE)
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}


@pytest.fixture(scope="module")
def port(recognizer):
    with serving(recognizer, language="cs", allow_origin=["https://app.example"]) as server:
        yield server.port


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def client_of(port, key="none"):
    return openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=key, max_retries=0, timeout=TIMEOUT)


def transcribe(port, content=WAV, key="none", **fields):
    with client_of(port, key) as client:
        return client.audio.transcriptions.create(model="whisper-1", file=("clip.wav", content), **fields)


def part(name, content, more=""):
    return f'--edge\r\nContent-Disposition: form-data; name="{name}"\r\n{more}\r\n'.encode() + content + b"\r\n"


def form(*parts):
    return b"".join(parts) + b"--edge--\r\n"


def post(port, body, **headers):
    return get(port, PATH, "POST", body, **{**FORM, **headers})


def head(length):
    lines = f"POST {PATH} HTTP/1.1", "Host: localhost", f"Content-Length: {length}", *map(": ".join, FORM.items())
    return "\r\n".join([*lines, "", ""]).encode()


def test_every_format_has_what_transcribe_gives(port, recognizer):
    wanted = recognizer.transcribe(WAV)
    assert transcribe(port, language="en", prompt="ž" * 500, temperature=0.2).text == wanted.text == "ab c cab"
    assert transcribe(port, response_format="text") == "ab c cab\n"
    assert transcribe(port, response_format="srt") == "".join(srt_text(wanted.segments))
    assert transcribe(port, response_format="vtt") == "".join(vtt_text(wanted.segments))
    verbose = transcribe(port, response_format="verbose_json", timestamp_granularities=["word", "segment"]).to_dict()
    assert (verbose["language"], verbose["duration"]) == ("cs", len(SPEECH) / RATE)
    for key, name, parts in ("words", "word", wanted.words), ("segments", "text", wanted.segments):
        found = [(each[name], each["start"], each["end"]) for each in verbose[key]]
        assert found == [(each.text, round(each.start, 3), round(each.end, 3)) for each in parts]


@pytest.mark.skipif(openai.__version__.startswith("1."), reason="the client for Python 3.7 has neither")
def test_the_clients_own_types_accept_a_verbose_answer_and_a_stream(port):
    answer = transcribe(port, response_format="verbose_json", timestamp_granularities=["word"])
    assert len(openai.types.audio.TranscriptionVerbose.model_validate(answer.to_dict()).segments) == 2
    with client_of(port) as client:
        delta, done = client.audio.transcriptions.create(model="any", file=("clip.wav", WAV), stream=True)
    assert delta.delta == done.text == "ab c cab"


def test_with_phrases_the_answer_has_the_command_or_an_empty_text(recognizer):
    spoken = ["ab ", 0.6, "ca"], ["bcbcb"]
    with serving(recognizer.with_phrases(PHRASES)) as server:
        said, other = (transcribe(server.port, audio_file(say(0.5, *parts, 0.5), RATE)) for parts in spoken)
    assert (said.text, said.command, said.slots) == ("ab ca", "light", {"room": "hall"}) and said.confidence > 0.5
    assert other.to_dict() == {"text": ""}


def test_the_model_is_listed(port):
    with client_of(port) as client:
        assert [model.id for model in client.models.list()] == ["tones"]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
@pytest.mark.parametrize(
    "options", [[], ["-H", "Transfer-Encoding: chunked"], ["--http2"]], ids=["expect", "chunked", "upgrade"]
)
def test_curl_with_a_file_of_some_megabytes(port, tmp_path, options):
    (tmp_path / "clip.wav").write_bytes(audio_file(say(4, "ab", 4, rate=192000), 192000))
    command = ["curl", "-sS", *options, "-F", "file=@clip.wav", f"http://127.0.0.1:{port}{PATH}"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=TIMEOUT)) == {"text": "ab"}


def test_other_formats_and_two_channels(port, recognizer, tmp_path):
    for content in (
        Path(recoded(tmp_path / "a.m4a", SPEECH, "-c:a alac")).read_bytes(),
        audio_file(np.c_[0 * SPEECH, 2 * SPEECH], RATE, "FLAC"),
        audio_file(np.c_[SPEECH, -SPEECH], RATE),
    ):
        assert transcribe(port, content).text == recognizer.transcribe(content).text == "ab c cab"


def test_silence_has_an_empty_text_and_a_cut_file_a_warning(port):
    assert transcribe(port, audio_file(np.zeros(RATE), RATE)).to_dict() == {"text": ""}
    response = post(port, form(part("file", WAV[: len(WAV) // 2])))
    answer = json.loads(response.text)
    assert answer["text"] == "ab c" and "header promises" in answer["warning"] in response.headers["X-Warning"]


def test_a_part_may_state_its_length(port):
    """As OkHttp's do."""
    body = form(part("file", WAV, f"Content-Length: {len(WAV)}\r\n"), part("response_format", b"text"))
    assert post(port, body).text == "ab c cab\n"


@pytest.mark.parametrize(
    "body, words",
    [
        (form(part("model", b"a")), "There is no file"),
        (form(part("file", b"")), "has no bytes"),
        (form(part("file", b"clip.wav")), "file=@clip.wav"),
        (form(part("file", b"#EXTM3U\n#EXTINF:1,\nclip.wav\n")), "never opened"),
        (form(part("file", b"ffconcat version 1.0\nfile clip.wav\n")), "never opened"),
        (form(part("file", WAV), part("file", WAV)), "several files"),
        (form(part("file", WAV), part("response_format", b"doc")), "one of json, text"),
        (form(part("file", WAV), part("timestamp_granularities[]", b"letter")), "word or segment"),
        (form(*[part("a", b"")] * 200), "malformed"),
        (part("file", WAV), "cut short"),
        (form(part("file", b"RIFF", "Content-Length: 9999\r\n"))[:-12], "cut short"),
        (b"hello", "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_its_reason(port, body, words, caplog):
    response = post(port, body)
    assert response.status == 400 and words in json.loads(response.text)["error"]["message"] and not faults(caplog)


def test_other_requests_are_told_what_there_is(port):
    assert "curl -F" in post(port, WAV, **{"Content-Type": "audio/wav"}).text
    wrong_method = get(port, PATH)
    assert (wrong_method.status, wrong_method.headers["Allow"]) == (405, "POST") and PATH in get(port, "/asr").text
    with client_of(port) as client, pytest.raises(openai.NotFoundError, match=f"POST {PATH}"):
        client.audio.translations.create(model="any", file=("clip.wav", WAV))


def test_the_token_is_the_api_key(recognizer):
    with serving(recognizer, token="secret") as server:
        assert transcribe(server.port, key="secret").text == "ab c cab"
        with pytest.raises(openai.AuthenticationError, match="needs its token"):
            transcribe(server.port)
        assert get(server.port, "/v1/models").status == 401
        assert get(server.port, PATH, "OPTIONS", Origin=f"http://127.0.0.1:{server.port}").status == 204


def test_only_an_allowed_sites_page_may_upload_and_read_the_answer(port):
    for headers in {"Origin": "https://other.example"}, {"Origin": "null"}, {"Host": "other.example"}:
        response = post(port, form(part("file", WAV)), **headers)
        assert response.status == 403 and "Access-Control-Allow-Origin" not in response.headers
    response = post(port, form(part("file", WAV)), Origin="https://app.example")
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, "https://app.example")


def test_the_limits_on_size_and_length(recognizer, monkeypatch):
    with serving(recognizer, max_upload_bytes=200_000, max_upload_seconds=3) as server:
        with dial(server.port) as client:
            client.sendall(head(200_001))
            assert read_all(client).startswith(b"HTTP/1.1 413")
        assert post(server.port, iter([form(part("file", bytes(400_000)))])).status == 413  # with no stated length
        with monkeypatch.context() as patch:
            patch.delattr(uploads, "read_blocks")  # The header is enough.
            assert "--max_upload_seconds" in post(server.port, form(part("file", WAV))).text
        monkeypatch.setattr(uploads, "stated_seconds", lambda file: 0.0)
        assert "--max_upload_seconds" in post(server.port, form(part("file", WAV))).text


def test_an_upload_takes_a_place_and_may_be_slower_than_a_handshake_but_not_stall(recognizer):
    body = form(part("file", WAV))
    with serving(recognizer, max_connections=1, handshake_seconds=1) as server, dial(server.port) as slow:
        slow.sendall(head(len(body)) + body[:1000])
        with dial(server.port) as silent:
            assert read_all(silent) == b""
        assert post(server.port, body).status == 503
        slow.sendall(body[1000:])
        assert read_all(slow).endswith(b'{"text": "ab c cab"}')
        with connect(server.port):
            assert post(server.port, body).status == 503
    with serving(recognizer, idle_seconds=1) as server, dial(server.port) as stalled:
        stalled.sendall(head(len(body)) + body[:1000])
        assert read_all(stalled).startswith(b"HTTP/1.1 408")


def test_a_speaker_is_served_during_an_upload_which_ends_when_its_client_goes(recognizer, monkeypatch, caplog):
    sizes, feed, slow = [], Stream.feed, threading.Event()

    def watched(stream, samples):
        sizes.append(len(samples))
        slow.wait(0.02)
        return feed(stream, samples)

    body = form(part("file", audio_file(np.tile(SPEECH, 100), RATE)))
    monkeypatch.setattr("deepspeech_training.runtime.serving.server.usable_cores", lambda: 1)
    with serving(recognizer) as server:
        monkeypatch.setattr(Stream, "feed", watched)
        with dial(server.port) as client:
            client.sendall(head(len(body)) + body)
            eventually(lambda: sizes)
            assert texts(results(server.port, pcm(0.5, "ab"), sample_rate=RATE)) == ["ab"]
            client.shutdown(socket.SHUT_RDWR)
        eventually(lambda: stream_count(server.port) == 0)
    assert max(sizes) < RATE / 2 and sum(sizes) < 25 * len(SPEECH) and not faults(caplog)


def test_a_failure_of_our_own_is_logged_and_not_sent(port, monkeypatch, caplog):
    monkeypatch.setattr(Stream, "finish", lambda stream: open("/a/private/path"))  # noqa: SIM115
    response = post(port, form(part("file", WAV)))
    assert response.status == 500 and "private" not in response.text and "/a/private/path" in caplog.text


@pytest.mark.parametrize("name", ["Ana; tape 1; side A.wav", 'a"; name="model.wav', "příběh.wav"])
def test_the_files_name_does_not_matter(port, name):
    with client_of(port) as client:
        assert client.audio.transcriptions.create(model="whisper-1", file=(name, WAV)).text == transcribe(port).text

"""What Vosk's clients send, and what they expect back."""

import io
import itertools
import json
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.loading import open_recognizer
from deepspeech_training.runtime.audio.piped import SampleFormat
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.serving import vosk
from deepspeech_training.runtime.serving.pcm import PcmBuffer
from deepspeech_training.runtime.transcripts import Segment, TimedWord
from tests.runtime.serving.servers import (
    EOF,
    PHRASES,
    RESET,
    TIMEOUT,
    ask,
    audio_file,
    connect,
    pcm,
    rest_of,
    results,
    serving,
    speak,
    texts,
)
from tests.tones import LETTER, RATE, say

SPEECH = 0.5, "ab c", 1.5, "cab", 0.1


@pytest.fixture(scope="module")
def port(recognizer):
    with serving(recognizer) as server:
        yield server.port


def test_each_message_gets_one_reply_and_eof_closes(port):
    with connect(port, sample_rate=RATE) as websocket:
        replies = [*speak(websocket, pcm(*SPEECH), 3200), ask(websocket, EOF)]
        unasked, closing = rest_of(websocket)
    assert (unasked, closing.code) == ([], 1000)
    assert texts(replies) == ["ab c", "cab"] and replies[-1]["text"] == "cab"
    assert {tuple(reply) for reply in replies} == {("partial",), ("result", "text")}
    changes = [text for text, _ in itertools.groupby(reply.get("partial") for reply in replies)]
    assert changes[0] == "" and changes.index("ab") < changes.index(None) and changes[changes.index(None) + 1] == ""
    (word,) = replies[-1]["result"]
    assert list(word) == ["conf", "end", "start", "word"] and word["word"] == "cab" and 0.5 < word["conf"] <= 1
    assert word["start"] == pytest.approx(0.5 + 4 * LETTER + 1.5, abs=0.1) and word["start"] < word["end"]


def test_results_are_the_live_streams(port, recognizer):
    stream = recognizer.listen()
    words = [word for segment in [*stream.feed(pcm(*SPEECH)), *stream.finish()] for word in segment.words]
    served = [word for result in results(port, pcm(*SPEECH), sample_rate=RATE) for word in result["result"]]
    assert [(word["word"], word["start"]) for word in served] == [(word.text, round(word.start, 3)) for word in words]


@pytest.mark.parametrize("size", [257, 3201, 1 << 20])
def test_audio_may_be_cut_at_any_byte(port, size):
    def words(size):
        return [word for result in results(port, pcm(*SPEECH), size, sample_rate=RATE) for word in result["result"]]

    assert words(size) == words(8000)


def test_a_message_that_ends_several_utterances_loses_none(port):
    ended, last = results(port, pcm(0.5, "ab", 1.5, "ca", 1.5, "b"), 1 << 20, sample_rate=RATE)
    assert (ended["text"], last["text"]) == ("ab ca", "b")
    assert [word["word"] for word in ended["result"]] == ["ab", "ca"]


def test_a_client_may_send_everything_before_it_reads(port):
    audio = pcm(*SPEECH)
    messages = [b"", *(audio[start : start + 640] for start in range(0, len(audio), 640))]
    with connect(port, sample_rate=RATE) as websocket:
        for message in messages:
            websocket.send(message)
        websocket.send(EOF)
        replies, _ = rest_of(websocket)
    assert len(replies) == len(messages) + 1 and texts(replies) == ["ab c", "cab"]


def test_a_message_in_fragments_is_one_message(port):
    audio = pcm(0.5, "abc")
    with connect(port, sample_rate=RATE) as websocket:
        assert "partial" in ask(websocket, [audio[:1001], audio[1001:]])
        assert ask(websocket, ['{"eof"', " : 1}"])["text"] == "abc"


@pytest.mark.parametrize("eof", ['{"eof":1}', '{ "eof": true }\n', '{"eof" : "1"}', b'{"eof" : 1}'])
def test_spellings_of_eof(port, eof):
    with connect(port, sample_rate=RATE) as websocket:
        speak(websocket, pcm(0.5, "ab"))
        assert ask(websocket, eof)["text"] == "ab" and rest_of(websocket)[1].code == 1000


def test_reset_ends_the_utterance_and_goes_on(port):
    with connect(port, sample_rate=RATE) as websocket:
        assert ask(websocket, RESET) == {"text": ""}
        speak(websocket, pcm(0.5, "ab"))
        assert ask(websocket, RESET)["text"] == "ab" and ask(websocket, b"") == {"partial": ""}
        speak(websocket, pcm(0.1, "ca"))
        (word,) = ask(websocket, EOF)["result"]
    assert word["word"] == "ca" and word["start"] == pytest.approx(0.6 + 2 * LETTER, abs=0.1)


def test_reset_decodes_all_the_audio_as_eof_does(port):
    audio = pcm(0.5, "abc", rate=22050)[:-3000]
    with connect(port, sample_rate=22050) as websocket:
        speak(websocket, audio)
        assert [ask(websocket, RESET)] == results(port, audio, sample_rate=22050)
        assert ask(websocket, EOF) == {"text": ""}


@pytest.mark.parametrize("rate", [44100.0, "48000"])
def test_a_config_as_real_clients_write_it(port, rate):
    audio = pcm(0.5, "abc", rate=int(rate))
    assert texts(results(port, audio, path="/asr/en/", sample_rate=rate, model="/", other=[], words=None)) == ["abc"]


def test_the_default_rate_is_vosks_and_the_log_says_so(checkpoint, caplog):
    audio = pcm(0.5, "abc", rate=8000)
    with open_recognizer(checkpoint, DecoderSettings(beam_width=16)) as recognizer, serving(recognizer) as server:
        caplog.clear()
        as_wide = results(server.port, audio, sample_rate=RATE)
        assert not caplog.text
        assert results(server.port, audio) == results(server.port, audio, sample_rate=8000) != as_wide
    assert caplog.text.count("8000 Hz is assumed") == caplog.text.count("is narrow-band") == 1


def test_a_later_config_may_change_the_rate(port):
    with connect(port, sample_rate=RATE) as websocket:
        replies = speak(websocket, pcm(0.5, "ab"))
        websocket.send('{"config" : {"sample_rate" : 32000}}')
        replies += [*speak(websocket, pcm(1.0, "ca", rate=32000)), ask(websocket, EOF)]
    assert texts(replies) == ["ab", "ca"]
    assert replies[-1]["result"][0]["start"] == pytest.approx(1.5 + 2 * LETTER, abs=0.1)


@pytest.mark.parametrize("channels, format", [(1, "WAV"), (2, "WAVEX")])
def test_a_wav_file_may_be_sent_as_it_is(port, channels, format):
    samples = np.tile(say(*SPEECH, rate=32000)[:, None], channels)
    assert texts(results(port, audio_file(samples, 32000, format))) == ["ab c", "cab"]


@pytest.mark.parametrize("encoding, subtype", [("mulaw", "ULAW"), ("alaw", "ALAW")])
def test_a_telephones_samples_are_heard_as_what_they_stand_for(recognizer, port, encoding, subtype):
    samples = say(*SPEECH) + np.random.RandomState(1).normal(0, 1e-3, len(say(*SPEECH)))
    wav, bare = (audio_file(samples, RATE, format, subtype) for format in ("WAV", "RAW"))
    wanted = results(port, soundfile.read(io.BytesIO(wav), dtype="int16")[0].tobytes(), sample_rate=RATE)
    assert len(texts(wanted)) == 2
    assert results(port, wav, 4000) == results(port, bare, 4000, sample_rate=RATE, encoding=encoding) == wanted
    with serving(recognizer, sample_rate=RATE, encoding=encoding) as server:
        assert results(server.port, bare, 4000) == wanted


def test_quiet_mu_law_is_not_taken_for_mp3(port):
    assert results(port, b"\xff\xfb\x90\0".ljust(417, b"\xff") * 3, encoding="mulaw")[-1] == {"text": ""}


@given(st.lists(st.integers(1, 90), min_size=1), st.integers(0, 99))
def test_a_header_may_be_cut_anywhere_and_have_other_chunks(sizes, padding):
    samples = np.arange(-50, 50, dtype=np.int16)
    plain = audio_file(samples, 22050)
    content = plain[:36] + b"LIST" + struct.pack("<I", padding) + bytes(padding + padding % 2) + plain[36:]
    buffer, taken = PcmBuffer(SampleFormat(8000)), []
    for size in itertools.cycle(sizes):
        buffer.add(content[:size])
        content = content[size:]
        if buffer.sample_count >= 20 or not content:
            taken += buffer.take(1000)[:, 0].tolist()
        if not content:
            break
    assert taken == samples.tolist() and buffer.format.rate == 22050


def test_each_message_may_be_a_wav_file(port):
    samples = say(*SPEECH)
    with connect(port) as websocket:
        replies = [ask(websocket, audio_file(part, RATE)) for part in np.array_split(samples, 100)]
        last = ask(websocket, EOF)
    assert last == results(port, audio_file(samples, RATE))[-1] and texts(replies) == ["ab c"]


def test_without_words_and_without_speech(port):
    assert results(port, pcm(0.5, "ab"), sample_rate=RATE, words=0) == [{"text": "ab"}]
    assert results(port, bytes(32000)) == results(port, b"") == [{"text": ""}]
    assert results(port, b"", max_alternatives=3) == [{"alternatives": [{"confidence": 1.0, "text": ""}]}]


def test_alternatives(port):
    (result,) = results(port, pcm(0.5, "abc"), sample_rate=RATE, max_alternatives=3)
    best, *others = hypotheses = result.pop("alternatives")
    assert not result and len({hypothesis["text"] for hypothesis in hypotheses}) == 3
    assert best["text"] == "abc" and list(best["result"][0]) == ["end", "start", "word"]
    assert best["confidence"] > others[0]["confidence"] >= others[1]["confidence"]


@given(st.lists(st.lists(st.integers(-99, 0), min_size=1, max_size=5), min_size=1, max_size=3), st.integers(1, 8))
def test_the_alternatives_of_several_utterances_are_the_best_combinations(scores, count):
    hypotheses = [[Segment(0, 1, "a", score=score) for score in sorted(each, reverse=True)] for each in scores]
    utterances = [Segment(0, 1, "a", alternatives=tuple(each)) for each in hypotheses]
    found = json.loads(vosk.result_message(utterances, vosk.Config(max_alternatives=count)))["alternatives"]
    assert [each["confidence"] for each in found] == sorted(map(sum, itertools.product(*scores)), reverse=True)[:count]


def test_replies_are_spaced_as_vosks_for_clients_that_search_them():
    assert vosk.partial_message("") == '{\n  "partial" : ""\n}'
    message = vosk.result_message([Segment(0, 1, 'ř"', (TimedWord('ř"', 0, 1, 1),))], vosk.Config())
    assert message.endswith('\n  "text" : "ř\\""\n}') and '"word" : "ř' in message


def test_a_phrase_list_restricts_its_own_client_until_it_is_emptied(port):
    audio = pcm(0.5, "ab ccacc ba", 1.0)
    with connect(port, sample_rate=RATE, phrase_list=["BA ab", "žž", "[unk]"]) as websocket:
        assert texts(speak(websocket, audio)) == ["ab [unk] ba"]
        assert texts(results(port, audio, sample_rate=RATE)) == ["ab ccacc ba"]
        websocket.send('{"config": {"phrase_list": ["ab", "ba"]}}')
        assert set(texts(speak(websocket, audio))[0].split()) == {"ab", "ba"}
        websocket.send('{"config": {"phrase_list": []}}')
        assert texts(speak(websocket, audio)) == ["ab ccacc ba"]


def test_with_phrases_a_result_has_the_command_and_other_speech_an_empty_text(recognizer):
    audio = pcm(0.5, "ab ca", 1.0, "bcbcb", 1.0, "ab cc", 1.0)
    with serving(recognizer.with_phrases(PHRASES)) as server:
        first, other, second, _ = results(server.port, audio, sample_rate=RATE, words=False)
        together, _ = results(server.port, audio, len(audio), sample_rate=RATE)
    assert first == {"command": "light", "slots": {"room": "hall"}, "confidence": first["confidence"], "text": "ab ca"}
    assert first["confidence"] > 0.5 and other == {"text": ""} and second["slots"] == {"room": "cc"}
    assert [each["slots"] for each in together["commands"]] == [first["slots"], second["slots"]]


@pytest.mark.parametrize(
    "message, reason",
    [
        ("hello", "Send audio as binary"),
        ('{"eof" : 0}', "Text must be"),
        pytest.param("[" * 20_000, "Text must be", id="deep"),
        pytest.param(EOF.ljust(300_000), "256 KiB", id="text"),
        ('{"config" : []}', "must hold an object"),
        ('{"config" : {"sample_rate" : 0}}', "from 1000 to 384000"),
        ('{"config" : {"sample_rate" : NaN}}', "from 1000 to 384000"),
        pytest.param('{"config" : {"sample_rate" : %s}}' % ("9" * 5000), "from 1000 to 384000", id="long"),
        ('{"config" : {"encoding" : ["opus"]}}', "one of s16le, mulaw, alaw"),
        ('{"config" : {"max_alternatives" : "many"}}', "0 or more"),
        ('{"config" : {"phrase_list" : "one two"}}', "a list of strings"),
        pytest.param(json.dumps({"config": {"phrase_list": ["a" * 20_000]}}), "characters at most", id="phrases"),
        pytest.param(audio_file(np.zeros(99), RATE, "FLAC"), "another format", id="flac"),
        pytest.param(audio_file(np.zeros(99), RATE, "AIFF"), "another format", id="aiff"),
        pytest.param(b"\xff\xfb\x90\0".ljust(417, b"\0") * 3, "another format", id="mp3 with no tag"),
        pytest.param(audio_file(np.zeros(99), RATE, subtype="FLOAT"), "16-bit PCM", id="float"),
        pytest.param(audio_file(np.zeros(99), 500), "at 1000 to", id="slow"),
        pytest.param(b"RIFF\0\0\0\0WAVEdata\0\0\0\0", "format of its audio", id="no format"),
    ],
)
def test_a_bad_message_closes_its_connection_with_the_reason(port, message, reason):
    with connect(port) as websocket:
        websocket.send(message)
        replies, closing = rest_of(websocket)
    assert (replies, closing.code) == ([], 1007) and reason in closing.reason and closing.reason.endswith(".")


def test_pings_are_answered(port):
    with connect(port) as websocket:
        assert websocket.ping().wait(TIMEOUT)

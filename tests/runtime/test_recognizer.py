from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.errors import UserError
from deepspeech_training.loading import open_recognizer
from deepspeech_training.runtime.compiled_features import WindowStream, compiled_mfcc
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.features import FeatureSettings, context_windows, mfcc
from deepspeech_training.runtime.recognizer import Recognizer
from deepspeech_training.runtime.segmentation import CuttingSettings
from tests.tones import LETTER, RATE, TONE, record, say

SPEECH = 1.0, "ab cab", 2.0, "cc", 1.0


def streamed(stream, samples, cuts):
    fed = [stream.feed(part) for part in np.split(samples, cuts)]
    return np.concatenate([*fed, stream.flush()])


def test_words_come_with_the_times_at_which_they_were_said(recognizer, tmp_path):
    result = recognizer.transcribe(record(tmp_path / "a.wav", *SPEECH))
    assert [segment.text for segment in result.segments] == ["ab cab", "cc"]
    assert result.text == "ab cab cc"
    for word, start in zip(result.words, [1.0, 1 + 3 * LETTER, 3 + 6 * LETTER]):
        assert word.start == pytest.approx(start + TONE / 2, abs=TONE)
        assert word.end == pytest.approx(start + (len(word.text) - 1) * LETTER + TONE / 2, abs=TONE)
        assert 0.5 < word.confidence <= 1


@pytest.mark.parametrize(
    "audio, rate",
    [
        (say(*SPEECH).astype(np.float64), None),
        ((say(*SPEECH) * 32767).astype(np.int16), None),
        ((say(*SPEECH) * 32767).astype("<i2").tobytes(), RATE),
        (np.stack([say(*SPEECH)] * 2, axis=1), None),
        (say(*SPEECH, rate=22050), 22050),
    ],
    ids=["float64", "int16", "bytes", "stereo", "22 kHz"],
)
def test_an_array_may_have_any_usual_form(recognizer, audio, rate):
    assert recognizer.transcribe(audio, rate).text == "ab cab cc"
    stream = recognizer.stream(rate)
    stream.feed(audio)
    assert stream.finish().text == "ab cabcc"


@pytest.mark.parametrize(
    "audio, complaint",
    [
        (np.zeros(100, np.int32), "int32"),
        (np.full(100, 3000.0), "scale them"),
        (np.full(100, np.nan), "nan"),
        (np.zeros((2, 1000)), "samples, channels"),
        (b"abc", "even number"),
    ],
)
def test_an_array_that_would_be_misread_is_refused(recognizer, audio, complaint):
    with pytest.raises(UserError, match=complaint):
        recognizer.transcribe(audio)


@pytest.mark.parametrize("length", [0, 100, 600, RATE])
def test_no_sound_is_no_text(recognizer, length):
    silence = say(1.0)[:length]
    stream = recognizer.stream()
    stream.feed(silence)
    assert recognizer.transcribe(silence).segments == ()
    assert recognizer.transcribe_clip(silence).text == stream.finish().text == ""


@given(st.lists(st.integers(0, 9000), max_size=6), st.integers(0, 9000), st.integers(1, 5), st.sampled_from([20, 50]))
def test_windows_do_not_depend_on_how_audio_arrives(cuts, length, stride, step_ms):
    settings, samples = FeatureSettings(step_ms=step_ms), say("abc")[:length]
    stream = WindowStream(settings, stride)
    parts = [stream.feed(part) for part in np.split(samples, sorted(cuts))]
    assert not any(len(part) % stride for part in parts)
    whole = context_windows(mfcc(samples, settings))
    np.testing.assert_allclose(np.concatenate([*parts, stream.finish()]), whole, atol=1e-4)


@pytest.mark.parametrize("kind", ["checkpoint", "pb", "pbmm", "tflite", "onnx"])
def test_a_stream_gives_the_probabilities_of_the_whole_clip(kind, checkpoint, exports):
    samples = say(0.1, "abc cab ba")
    with open_recognizer(exports.get(kind, checkpoint), DecoderSettings(beam_width=16)) as loaded:
        (whole,) = loaded.network.probabilities([mfcc(samples, loaded.network.features)])
        stream = loaded.stream()
        found = streamed(stream, samples, [0, 1, 700, 701, 9000, 20011])
        np.testing.assert_allclose(np.log(found), np.log(whole), atol=2e-3)
        assert stream.finish().text == loaded.transcribe_clip(samples).text == "abc cab ba"


def test_a_model_takes_audio_whole_or_as_it_arrives(recognizer):
    samples, model = say(0.1, "abc cab"), recognizer.network
    (whole,) = model.run_on_audio([samples])
    assert model.features.rows(samples).shape == (len(whole), model.features.width)
    stream = model.stream()
    start = stream.feed(samples[:9000], is_last=False)
    for each in stream.branch(), stream:
        np.testing.assert_allclose(np.concatenate([start, each.feed(samples[9000:], is_last=True)]), whole, atol=1e-4)


def test_a_front_ends_identity_is_what_released_feature_caches_hold():
    assert FeatureSettings().identity == FeatureSettings(upper_mel_hz=8000).identity == "(16000, 512, 320, 8000.0)"


@pytest.mark.parametrize("start", ["stream", "listen"])
def test_a_stream_names_what_it_cannot_hear(exports, tmp_path, start):
    wav, samples = record(tmp_path / "a.wav", 0.3, "ab").read_bytes(), say("ab")
    with open_recognizer(exports["onnx"]) as recognizer:
        stream = getattr(recognizer, start)()
        for audio, complaint in (wav, "audio file"), (memoryview(wav), "audio file"), ((samples, RATE), "sample_rate"):
            with pytest.raises(UserError, match=complaint):
                stream.feed(audio)
        with pytest.raises(UserError, match="sample_rate"):
            recognizer.transcribe((RATE, samples))
        with pytest.raises(UserError, match="sample rate is '16000'"):
            getattr(recognizer, start)("16000")
        assert recognizer.transcribe(bytearray(wav)).text == "ab"
    with pytest.raises(UserError, match="closed"):
        stream.feed(samples)


def test_streams_keep_apart_and_show_their_text_so_far(recognizer):
    first, second = recognizer.stream(), recognizer.stream()
    first.feed(say("ab", 0.5))
    second.feed(say("c", 0.5))
    assert (first.result().text, second.result().text) == ("ab", "c")
    first.feed(say(" c", 11.0, "a"))
    assert first.finish().text == "ab ca"
    assert len({reading.text for reading in first.alternatives(3)}) == 3
    with pytest.raises(UserError, match="finished"):
        first.feed(say("a"))


@pytest.mark.parametrize("kind", ["checkpoint", "pb", "tflite", "onnx"])
def test_threads_may_share_a_recognizer(kind, checkpoint, exports):
    texts = ["abc cab " * 9 + "a", "cc ba " * 12 + "b"] * 4
    with open_recognizer(exports.get(kind, checkpoint), DecoderSettings(beam_width=4)) as loaded:
        clips = [mfcc(say(text), loaded.network.features) for text in texts]
        alone = loaded.network.probabilities(clips)
        with ThreadPoolExecutor(4) as pool:
            for (found,), expected in zip(pool.map(lambda clip: loaded.network.probabilities([clip]), clips), alone):
                np.testing.assert_allclose(found, expected, atol=1e-4)


def test_batches_keep_to_both_limits_and_change_no_result(recognizer):
    limited = Recognizer(recognizer.network, recognizer.decoder, CuttingSettings(batch_size=3, batch_seconds=5))
    batches = limited.in_batches([1, 0, 1, 1, 1, 4, 9, 0, 1], lambda seconds: seconds * RATE)
    assert list(batches) == [[1, 0, 1, 1], [1, 4], [9, 0], [1]]
    samples = say(*SPEECH * 5)
    assert limited.transcribe(samples).text == recognizer.transcribe(samples).text == " ".join(["ab cab cc"] * 5)


def test_real_speech_streams_as_a_whole_clip(reference_data):
    from deepspeech_training.runtime.audio.reading import read_audio

    samples = read_audio(str(reference_data / "ldc93s1/LDC93S1.wav"), RATE)
    with open_recognizer(reference_data / "checkpoints/v0.9.3_layer_norm") as loaded:
        stream = loaded.stream()
        (whole,) = loaded.network.probabilities([mfcc(samples, loaded.network.features)])
        np.testing.assert_allclose(streamed(stream, samples, range(0, len(samples), 1000)), whole, atol=1e-4)
        assert stream.finish().text == "she had your dark suit in greasy wash water all year"


@pytest.mark.parametrize(
    "settings",
    [
        FeatureSettings(),
        FeatureSettings(8000, 25, 10, 4000),
        FeatureSettings(48000, 32, 50, 4000),
        FeatureSettings(8000, 2, 1, 4000),  # Most of its filters fall between the bins.
        FeatureSettings(1000, 2, 2, 500),
    ],
    ids=str,
)
def test_a_streams_compiled_features_equal_those_of_a_clip(settings):
    samples = np.concatenate([say("abc", rate=settings.sample_rate), np.zeros(2000, np.float32)])
    np.testing.assert_allclose(compiled_mfcc(samples, settings), mfcc(samples, settings), rtol=1e-6, atol=3e-6)

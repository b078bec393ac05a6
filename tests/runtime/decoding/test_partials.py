"""A text that is read again and again, and so mostly reused, equals one that is worked out whole."""

import numpy as np
import pytest

from deepspeech_training.runtime import partials
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding import beam_search
from deepspeech_training.runtime.decoding.history import NODE, compact
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.runtime.transcripts import make_segment, make_transcript
from tests.runtime.decoding.helpers import BYTES, SENTENCES, decoder_for, spoken

FEATURES = FeatureSettings()
# Each alphabet with the labels that are heard. The bytes make no-break spaces, and whole and broken characters.
SCRIPTS = {
    "words": (Alphabet((" ", "a", "b")), [0, 1, 2]),
    "no spaces": (Alphabet(("a", "\u0301", "ch")), [0, 1, 2]),
    "bytes": (BYTES, [byte - 1 for byte in b" a\xc2\xa0\xe4"]),
}


def babble(alphabet, labels, count, random):
    frames = np.zeros((count, alphabet.size + 1), np.float32)
    frames[:, [*labels, alphabet.size]] = random.dirichlet(np.full(len(labels) + 1, 0.4), count)
    return frames


@pytest.mark.parametrize("longest_unit", [2, 40])
@pytest.mark.parametrize("script", SCRIPTS)
def test_every_reading_equals_a_fresh_one(script, longest_unit, monkeypatch):
    for name, value in {"HORIZON": 30, "SETTLE_FRAMES": 20, "LONGEST_UNIT": longest_unit}.items():
        monkeypatch.setattr(beam_search, name, value)
    monkeypatch.setattr(partials, "_CHANGING_CHARACTERS", 6)
    (alphabet, labels), random = SCRIPTS[script], np.random.RandomState(0)
    frames, decoder = babble(alphabet, labels, 400, random), decoder_for("", alphabet, beam_width=8)
    search, reader, fed = decoder.stream(), partials.SegmentReader(FEATURES), 0
    while fed < len(frames):
        count = random.choice([0, 1, 2, 5, 45], p=[0.1, 0.3, 0.3, 0.25, 0.05])
        search.feed(frames[fed : fed + count])
        fed += count
        if random.rand() < 0.2:
            branch = search.branch()
            branch.feed(babble(alphabet, labels, 30, random))
            branch.transcripts()
        readings = search.transcripts(random.choice([1, 1, 3]))
        for found, fresh in zip(readings, decoder.decode(frames[:fed], len(readings))):
            assert list(found.labels) == list(fresh.labels) and len(found.labels) == len(list(fresh.labels))
            assert found == make_transcript(list(fresh.labels), fresh.score, alphabet, characters=False)
        if random.rand() < 0.7:
            samples = 320 * fed + random.randint(320)
            assert reader.read(readings[0], samples) == make_segment(readings[0], 0, samples, FEATURES)
    assert len(readings[0].words) > 30


def test_the_work_of_a_reading_does_not_grow_with_the_stream(toy_scorer, monkeypatch):
    frames = spoken(" ".join(SENTENCES), noise=0.8)
    assert len(frames) > 3 * beam_search.HORIZON
    search, reader = decoder_for(toy_scorer).stream(), partials.SegmentReader(FEATURES)
    labels, words = [], []

    def counting(function, sizes, size):
        return lambda first, *others: sizes.append(size(first)) or function(first, *others)

    monkeypatch.setattr(partials, "make_transcript", counting(make_transcript, labels, len))
    monkeypatch.setattr(partials, "make_segment", counting(make_segment, words, lambda text: len(text.words)))
    for start in range(0, len(frames), 16):
        search.feed(frames[start : start + 16])
        segment = reader.read(search.transcripts()[0], 320 * (start + 16))
    assert segment.text == " ".join(SENTENCES)
    assert max(labels) < 40 and max(words) < 10


def test_compaction_keeps_the_ancestors_of_the_beam_and_nothing_else():
    history = np.zeros(7, NODE)
    history["previous"], history["label"] = [0, 0, 1, 1, 2, 3, 3], range(7)
    nodes = np.array([6, 3, 0, 6], np.int32)
    assert compact(history, nodes, np.zeros(7, np.int32)) == 4
    assert history[["previous", "label"]][:4].tolist() == [(0, 0), (0, 1), (1, 3), (2, 6)]
    assert nodes.tolist() == [3, 2, 0, 3]

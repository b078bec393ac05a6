"""A limit takes the shortest or longest clips of a set, and decodes few others."""

import json

import numpy as np
import pytest

from deepspeech_training.corpus.clips import AudioSource
from deepspeech_training.corpus.manifests import write_csv, write_manifest
from deepspeech_training.corpus.prepare import prepare_test_set, prepare_training_set
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.audio.reading import write_wav
from deepspeech_training.runtime.features import Framing
from tests.corpus.sounds import RATE, chirp, encoded

ENGLISH = Alphabet.english()
RANKS = np.random.RandomState(0).permutation(100).tolist()


def write_rows(folder, transcript=lambda rank: "a"):
    write_csv(str(folder / "set.csv"), [(f"{rank}.wav", 0, transcript(rank)) for rank in RANKS])
    return str(folder / "set.csv")


@pytest.fixture
def manifest(tmp_path):
    """The clip N.wav lasts 0.1 s and N hundredths."""
    for rank in RANKS:
        write_wav(str(tmp_path / f"{rank}.wav"), chirp(0.1 + rank / 100), RATE)
    return write_rows(tmp_path)


@pytest.fixture
def decodings(monkeypatch):
    sources, decode = [], AudioSource.decode
    monkeypatch.setattr(AudioSource, "decode", lambda self: sources.append(self) or decode(self))
    return sources


def ranks(clips):
    return [round(100 * duration) - 10 for duration in clips.durations.tolist()]


def training(*paths, limit=3, reverse=False, **settings):
    return ranks(prepare_training_set(paths, ENGLISH, Framing(), CheckSettings(**settings), limit, reverse))


@pytest.mark.parametrize("reverse, expected", [(False, [0, 1, 2]), (True, [99, 98, 97])])
@pytest.mark.parametrize("form", ["csv", "jsonl", "sdb"])
def test_a_limit_decodes_twice_its_clips(manifest, tmp_path, decodings, form, reverse, expected):
    path = str(tmp_path / f"copy.{form}")
    write_manifest(path, prepare_training_set([manifest], ENGLISH, Framing(), CheckSettings()).select(RANKS))
    decodings.clear()
    assert training(path, reverse=reverse) == expected and len(decodings) == 6


def test_a_test_set_keeps_flawed_clips_and_counts_only_real_losses(manifest, tmp_path, decodings):
    write_rows(tmp_path, lambda rank: "?" if rank in (1, 50) else "a")
    (tmp_path / "70.wav").unlink()
    clips, unreadable = prepare_test_set(manifest, ENGLISH, Framing(), CheckSettings(), limit=3)
    assert ranks(clips) == [0, 1, 2] and len(decodings) == 6
    assert [finding.kind for finding in unreadable] == ["missing"]


def test_bad_clips_make_way_for_the_next_and_count_against_the_whole_set(manifest, tmp_path, decodings, caplog):
    for rank in range(3):
        (tmp_path / f"{rank}.wav").write_bytes(b"")
    write_rows(tmp_path, lambda rank: {3: "far too long a text", 4: "?"}.get(rank, "a"))
    assert training(manifest) == [5, 6, 7] and len(set(decodings)) == 12
    assert "5 of the 100 clips" in caplog.text


def test_a_wrong_alphabet_is_found_without_decoding(manifest, tmp_path, decodings):
    write_rows(tmp_path, lambda rank: "ж")
    with pytest.raises(UserError, match="100 of the 100 clips"):
        training(manifest)
    assert not decodings


def test_sizes_are_compared_only_within_a_manifest_and_a_type_of_file(manifest, tmp_path):
    rows = [(f"{rank}.wav", 0, "a") for rank in range(2, 50)]
    (tmp_path / "0.au").write_bytes(encoded(chirp(0.1), format="AU", subtype="DOUBLE"))
    write_csv(manifest, [*rows, ("0.au", 0, "a")])
    write_wav(str(tmp_path / "dense.wav"), chirp(0.11, 96000), 96000)
    (tmp_path / "other.jsonl").write_text(json.dumps({"audio_filepath": "dense.wav", "text": "a"}))
    assert training(manifest, str(tmp_path / "other.jsonl")) == [0, 1, 2]


def test_the_cache_neither_changes_the_choice_nor_is_lost(manifest, tmp_path, decodings):
    write_wav(str(tmp_path / "0.wav"), chirp(0.1, 96000), 96000)
    assert training(manifest) == [1, 2, 3]
    assert training(manifest, limit=0)[:3] == [0, 1, 2]
    write_wav(str(tmp_path / "1.wav"), chirp(0.11, pitch=300), RATE)
    decodings.clear()
    assert training(manifest) == [1, 2, 3] and len(training(manifest, limit=0)) == 100 and len(decodings) == 1

"""However many epochs a run has, it decodes each clip once. The decoder's own calls are counted."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

from deepspeech_training.corpus.clips import AudioSource
from deepspeech_training.feeding import cache
from deepspeech_training.feeding.scratch import Scratch
from deepspeech_training.feeding.settings import DataSettings, LoaderSettings
from deepspeech_training.io.storage import cache_folder
from deepspeech_training.spec import ModelRequest
from deepspeech_training.training.data import open_data
from tests.feeding.clips import RATE, noise

pytestmark = pytest.mark.usefixtures("roomy_disk")

SPEC = ModelRequest(n_hidden=8).new_model()
EPOCHS = 3
FORMS = {
    "vorbis.ogg": (22050, "OGG", "VORBIS"),
    "opus.ogg": (48000, "OGG", "OPUS"),
    "layer3.mp3": (44100, "MP3", None),
    "lossless.flac": (RATE, "FLAC", None),
    "fast.wav": (44100, "WAV", None),
    "adpcm.wav": (RATE, "WAV", "IMA_ADPCM"),
}
PLAIN = {"plain.wav": (RATE, "WAV", None)}
AUGMENTS = {"none": (), "features": ("add",), "spectrogram": ("tempo",), "waveform": ("volume[dbfs=-20~5]", "tempo")}


def write_set(folder, name, forms=FORMS):
    rows = ["wav_filename,transcript"]
    for seed, (ending, (rate, kind, subtype)) in enumerate(forms.items(), ord(name[0])):
        soundfile.write(str(folder / f"{name}-{ending}"), noise(0.5 * rate / RATE, seed), rate, subtype, format=kind)
        rows.append(f"{name}-{ending},ab")
    (folder / f"{name}.csv").write_text("\n".join(rows))
    return str(folder / f"{name}.csv")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Gives the features of every epoch, and how often each file was decoded after the check."""
    decodes, decode = Counter(), AudioSource.decode
    monkeypatch.setattr(
        AudioSource, "decode", lambda source: decodes.update([Path(source.path).name]) or decode(source)
    )

    def run(forms=FORMS, **loader):
        train, dev = (write_set(tmp_path, name, forms) for name in ("train", "dev"))
        settings = DataSettings((train,), (dev,), loader=LoaderSettings(workers=1, **loader))
        with open_data(SPEC, settings) as data:
            decodes.clear()
            features = [
                batch.features.tobytes()
                for epoch in range(EPOCHS)
                for planned in (data.train, *data.dev)
                for (batch,) in planned.loader.steps(planned.plan(epoch, 1), epoch)
            ]
        return features, dict(decodes)

    return run


def each(count, *sets, forms=FORMS):
    return {f"{name}-{ending}": count for name in sets for ending in forms}


@pytest.mark.parametrize("augment", AUGMENTS.values(), ids=list(AUGMENTS))
def test_small_and_large_sets_are_decoded_once_and_give_the_same_features(run, augment):
    expected, decodes = run(augment=augment, memory_bytes=0, scratch_gb=0)
    assert decodes == each(EPOCHS, "train", "dev")
    assert run(augment=augment) == (expected, each(1, "train", "dev"))
    assert run(augment=augment, memory_bytes=0) == (expected, each(1, "train", "dev"))


def test_held_augmentations_are_drawn_again_without_decoding_again(run, tmp_path):
    held = {"augment": AUGMENTS["waveform"], "feature_cache": str(tmp_path / "cache"), "cache_for_epochs": 2}
    expected, decodes = run(scratch_gb=0, **held)
    assert decodes == {**each(2, "train"), **each(1, "dev")}
    assert run(**held) == (expected, each(1, "train", "dev"))


def test_noise_is_decoded_once_whether_or_not_it_fits_in_memory(run, tmp_path, monkeypatch):
    augment = (f"overlay[source={write_set(tmp_path, 'noise')},layers=3]",)
    expected, decodes = run(augment=augment)
    assert decodes == each(1, "train", "dev", "noise")
    monkeypatch.setattr("deepspeech_training.feeding.augment.noise._MOST_KEPT_SAMPLES", 0)
    assert run(augment=augment) == (expected, decodes)


@pytest.mark.parametrize("augment, count", [("none", 1), ("spectrogram", EPOCHS), ("waveform", EPOCHS)])
def test_plain_wav_is_never_copied_into_something_larger(run, augment, count):
    _, decodes = run(PLAIN, augment=AUGMENTS[augment], memory_bytes=0)
    assert decodes == {"train-plain.wav": count, "dev-plain.wav": 1}


def test_past_its_limit_the_rest_is_decoded_again_with_one_warning(run, caplog):
    expected, _ = run(augment=AUGMENTS["waveform"])
    features, decodes = run(augment=AUGMENTS["waveform"], memory_bytes=0, scratch_gb=70_000 / 1e9)  # two clips
    assert features == expected
    assert Counter(decodes.values()) == {1: 2, EPOCHS: 10}
    assert caplog.text.count("--scratch_gb") == 1


def test_a_nearly_full_disk_is_left_alone(run, monkeypatch, caplog):
    monkeypatch.setattr(cache, "RESERVED_BYTES", 1 << 62)
    assert run(memory_bytes=0)[1] == each(EPOCHS, "train", "dev")
    assert caplog.text.count("No more decoded audio is kept") == 1


def test_a_folder_that_cannot_be_made_stops_no_run(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with Scratch() as scratch:
        scratch.put("clip", np.ones(5))
        assert scratch.get("clip") is None
    assert "cannot be written (Not a directory)" in caplog.text


def test_the_file_has_no_name_that_a_killed_run_could_leave_behind():
    with Scratch() as scratch:
        scratch.put("first", np.arange(5))
        scratch.put("second", np.arange(10, 20))
        scratch.put("empty", np.zeros((0, 26)))
        assert os.listdir(cache_folder()) == []
        assert scratch.get("first", 3, 100).tolist() == [3, 4]
        assert scratch.get("second", 2, 3).tolist() == [12, 13, 14]
        assert scratch.get("first", 9).size == scratch.get("empty").size == 0
    assert scratch.get("first") is None

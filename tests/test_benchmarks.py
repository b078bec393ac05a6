"""The arithmetic behind the speed figures, and the sets behind the error rates."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from benchmarks import condition_sets, conditions, corpora, races, speed
from benchmarks.sides import Measurement
from benchmarks.streaming import widened
from benchmarks.workloads import chosen_clips
from deepspeech_training.backends.native.model import NativeModel
from deepspeech_training.network import Geometry
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.features import COEFFICIENTS, FeatureSettings
from deepspeech_training.spec import ModelSpec, TrainedModel


def test_a_rate_leaves_out_the_first_step_and_stops_the_trainer(monkeypatch):
    monkeypatch.setattr(races, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
    trainer = "import signal\nfor step in (0, 1, 1, 2, 3, 4): print('Steps:', step)\nsignal.pause()"
    rate, _ = races.steady_rate(lambda scratch: [sys.executable, "-c", trainer], [1000, 3, 5, 1000], last_step=3)
    assert rate == (3 + 5) / 2


def test_a_trainer_that_fails_gives_no_rate():
    with pytest.raises(races.Failure, match="out of memory"):
        races.steady_rate(lambda scratch: [sys.executable, "-c", "print('Steps: 1'); exit('out of memory')"], [1, 1], 2)


def test_timed_batches_are_whole_ones_from_all_over_the_epoch():
    batches = np.reshape(chosen_clips(count=83, batch_size=4, steps=2), (-1, 4))
    assert batches[:, 0].tolist() == [0, 20, 60, 64, 68] and (np.diff(batches) == 1).all()


def test_rows_share_runs_alternate_and_outlive_a_failure():
    calls = []

    def measure(side, pythons):
        calls.append(side.environment)
        if side.environment == "torch":
            raise races.Failure("no")
        return Measurement(1.0, 1)

    rows = speed.select_rows(speed.CPU_ROWS, ["large-tf1", "large-tf2", "large-torch"])
    results = speed.run_rounds(rows, {"large": SimpleNamespace(measure=measure, title="")}, {}, rounds=2)
    assert calls == ["tf1", "coqui", "tf2", "torch", "tf2", "coqui", "tf1"]
    assert {side.environment: len(runs) for (_, side), runs in results.items()} == {"tf1": 2, "coqui": 2, "tf2": 2}


@pytest.mark.parametrize("layer_norm", [False, True])
def test_a_widened_model_gives_the_same_probabilities(layer_norm):
    random, geometry = np.random.RandomState(0), Geometry(n_hidden=8, layer_norm=layer_norm)
    weights = {name: random.normal(0, 0.4, shape).astype(np.float32) for name, shape in geometry.shapes.items()}
    narrow = TrainedModel(ModelSpec(geometry, FeatureSettings(), Alphabet.english()), weights)
    wide = widened(narrow, 24)
    assert {name: value.shape for name, value in wide.weights.items()} == Geometry(24, layer_norm=layer_norm).shapes
    clips = [random.normal(size=(20, COEFFICIENTS)).astype(np.float32)]
    np.testing.assert_allclose(*(NativeModel(model).probabilities(clips) for model in (wide, narrow)), atol=1e-4)


def level_db(samples, reference):
    return 10 * np.log10(np.mean(samples**2) / np.mean(reference**2))


def test_the_conditions_have_their_stated_band_and_levels(tmp_path):
    time = np.arange(16000) / 16000
    hum, voice = 0.2 * np.sin(2 * np.pi * 50 * time), 0.2 * np.sin(2 * np.pi * 1000 * time)
    soundfile.write(tmp_path / "clip.wav", hum + voice, 16000)
    (tmp_path / "test.csv").write_text("wav_filename,wav_filesize,transcript\nclip.wav,0,a b\n")
    noise, late_and_faint = np.random.RandomState(0).normal(size=5000), 0.01 * np.eye(800)[500]
    condition_sets.write_sets(tmp_path / "test.csv", tmp_path / "made", [noise], [late_and_faint])

    sets = conditions.read_sets(tmp_path, "test", tmp_path / "made")
    assert list(sets) == ["Clean", "Telephone", "Noise", "Room", "Quiet"]
    clean, telephone, noisy, room, quiet = (clips[0].read(16000) for clips in sets.values())
    form = soundfile.info(tmp_path / "made/telephone/0.wav")
    assert (form.samplerate, form.subtype) == (8000, "ULAW")
    assert level_db(telephone, voice) == pytest.approx(0, abs=0.1)
    assert level_db(noisy - clean, clean) == pytest.approx(-10, abs=0.01)
    assert level_db(quiet, clean) == pytest.approx(-24, abs=0.01)
    np.testing.assert_allclose(room[32:], clean[:-32], atol=1e-3)


def test_mboshi_keeps_its_new_voice_and_that_voices_sentences_out_of_training(tmp_path):
    said = {
        "train": {"abiayi_1": "wa", "martial_1": "ngá", "kouarata_1": "wa", "kouarata_2": "bísí"},
        "dev": {"abiayi_2": "mwána", "martial_2": "mwána", "kouarata_3": "poo"},
    }
    for part, clips in said.items():
        folder = tmp_path / "full_corpus_newsplit" / part
        folder.mkdir(parents=True)
        for name, text in clips.items():
            (folder / f"{name}.wav").touch()
            (folder / f"{name}.mb.cleaned").write_text(f"{text}\n", "utf-8")
    assert {name: {clip.audio.stem for clip in clips} for name, clips in corpora.mboshi(tmp_path).items()} == {
        "train": {"abiayi_1", "martial_1"},
        "dev": {"abiayi_2"},
        "test": {"martial_2"},
        "more/new-voice-dev": {"kouarata_2"},
        "more/new-voice-test": {"kouarata_3"},
    }

import logging
import os
import threading
import time

import numpy as np
import pytest
import soundfile

from deepspeech_training.corpus.clips import Clip
from deepspeech_training.corpus.prepare import prepare_test_set, prepare_training_set
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.loader import Loader
from deepspeech_training.feeding.plan import heaviest_step, plan_epoch
from deepspeech_training.feeding.settings import LoaderSettings, PlanSettings
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.features import FeatureSettings, Framing, mfcc
from tests.feeding.clips import RATE, noise, write_set

ENGLISH, FEATURES, FRAMING = Alphabet.english(), FeatureSettings(), Framing(RATE, 512, 320)
TRANSCRIPTS = ["a", "all too good", "bc", "d e", "f", "gh", "i"]
WAVEFORM, SPECTRAL, CEPSTRAL = "volume[dbfs=-9:-30~5]", "tempo[factor=1:1.3~0.2] vtlp", "add[stddev=1:2]"
EVERY_DOMAIN = (WAVEFORM, "time_mask[domain=signal]", SPECTRAL, CEPSTRAL)

pytestmark = pytest.mark.usefixtures("roomy_disk")


@pytest.fixture
def clips(tmp_path):
    manifest = write_set(tmp_path, "clip", [noise(0.3 + number / 10, number) for number in range(7)], TRANSCRIPTS)
    return prepare_training_set([manifest], ENGLISH, FRAMING, CheckSettings())


@pytest.fixture
def reads(monkeypatch):
    """The clips whose audio has been read."""
    seen, read = [], Clip.read
    monkeypatch.setattr(Clip, "read", lambda clip, rate: seen.append(clip.id) or read(clip, rate))
    return seen


def one_pass(loader, clips, epoch=0, shares=1, start=0):
    """Each clip's features as bytes, by transcript."""
    plan = plan_epoch(clips.durations, PlanSettings(2 // shares), epoch, shares)
    return {
        clip.transcript: frames[:length].tobytes()
        for step in loader.steps(plan, epoch, start, (epoch / 10, (epoch + 1) / 10))
        for batch in step
        for clip, frames, length in zip(batch.clips, batch.features, batch.lengths)
    }


def load(clips, epoch=0, shares=1, start=0, features=FEATURES, **settings):
    with Loader(clips, ENGLISH, features, LoaderSettings(**settings)) as loader:
        return one_pass(loader, clips, epoch, shares, start)


def all_differ(first, second):
    return all(first[name] != second[name] for name in TRANSCRIPTS)


def test_batches_hold_padded_features_and_labels(clips, tmp_path):
    with Loader(clips, ENGLISH, FEATURES) as loader:
        ((batch, empty),) = loader.steps([[np.array([0, 2]), np.array([], int)]])
    pcm, _ = soundfile.read(str(tmp_path / "clip0.wav"), dtype="int16")
    np.testing.assert_allclose(batch.features[0, :14], mfcc(pcm / 32767, FEATURES), rtol=0, atol=2e-5)
    assert batch.features.shape == (2, 24, 26) and not batch.features[0, 14:].any()
    assert (batch.lengths.tolist(), batch.label_lengths.tolist()) == ([14, 24], [1, 2])
    assert batch.labels.tolist() == [[1, 0], [2, 3]]
    assert batch.audio_seconds == pytest.approx(0.8)
    assert (empty.features.shape, empty.labels.shape, empty.lengths.dtype) == ((0, 0, 26), (0, 0), np.int32)


def test_a_test_set_keeps_clips_that_have_no_loss(tmp_path):
    manifest = write_set(tmp_path, "odd", [noise(0.01), noise(0.5)], ["a", "b7"])
    clips, _ = prepare_test_set(manifest, ENGLISH, FRAMING, CheckSettings())
    with Loader(clips, ENGLISH, FEATURES) as loader:
        ((batch,),) = loader.steps([[np.arange(2)]])
    assert (batch.lengths.tolist(), batch.label_lengths.tolist()) == ([0, 24], [1, -1])


def test_augmentation_is_the_same_for_any_towers_threads_or_place_of_resuming(clips):
    whole = load(clips, epoch=2, augment=EVERY_DOMAIN)
    assert load(clips, epoch=2, shares=2, workers=3, augment=EVERY_DOMAIN) == whole
    rest = load(clips, epoch=2, start=2, augment=EVERY_DOMAIN)
    assert len(rest) == 3 and rest.items() <= whole.items()
    assert all_differ(whole, load(clips, epoch=3, augment=EVERY_DOMAIN))
    assert all_differ(whole, load(clips, epoch=2, seed=1, augment=EVERY_DOMAIN))


def test_the_clock_runs_through_the_plan(clips):
    with Loader(clips, ENGLISH, FEATURES, LoaderSettings(("tempo[factor=1:5]",))) as loader:
        steps = loader.steps([[np.array([2])]] * 4, clock=(0.25, 0.75))
        assert [batch.lengths[0] for (batch,) in steps] == [int(24 / factor) for factor in (2, 2.5, 3, 3.5)]


def test_tempo_leaves_frames_for_the_blanks_between_doubled_letters(clips):
    assert len(load(clips, augment=("tempo[factor=10]",))["all too good"]) == (12 + 3) * 26 * 4


def test_the_memory_trial_allows_for_the_slowest_tempo(clips):
    with Loader(clips, ENGLISH, FEATURES, LoaderSettings(("tempo[p=0.1,factor=1.5:1~0.5]",))) as loader:
        (batch,) = loader.trial(heaviest_step(clips.durations, PlanSettings(2)))
    assert batch.features.shape == (2, 88, 26) and batch.lengths.tolist() == [78, 88]


def test_closing_stops_the_threads_in_the_middle_of_a_batch(clips, reads, monkeypatch):
    read = Clip.read
    monkeypatch.setattr(Clip, "read", lambda clip, rate: time.sleep(0.02) or read(clip, rate))
    with Loader(clips, ENGLISH, FEATURES, LoaderSettings(workers=2, memory_bytes=0)) as loader:
        steps = loader.steps([[np.arange(1)]] + [[np.zeros(500, int)]] * 9)
        next(steps)
    assert len(reads) < 500
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("loader")]


def test_a_file_that_vanishes_is_named(clips, tmp_path):
    (tmp_path / "clip4.wav").unlink()
    with pytest.raises(UserError, match="clip4.wav"):
        load(clips)


@pytest.mark.parametrize("memory_bytes, expected", [(1 << 20, 7), (1000, 14)])
def test_only_a_small_set_stays_in_memory(clips, reads, memory_bytes, expected):
    with Loader(clips, ENGLISH, FEATURES, LoaderSettings(memory_bytes=memory_bytes)) as loader:
        assert one_pass(loader, clips, 0) == one_pass(loader, clips, 1)
    assert len(reads) == expected


@pytest.mark.parametrize("augment", [(), (CEPSTRAL,), (SPECTRAL,), EVERY_DOMAIN])
def test_caches_save_reading_and_freeze_no_augmentation(clips, reads, tmp_path, augment):
    expected = [load(clips, epoch, augment=augment, memory_bytes=0) for epoch in (0, 1)]
    reads.clear()
    for _ in range(2):
        with Loader(clips, ENGLISH, FEATURES, LoaderSettings(augment, str(tmp_path / "new/cache"))) as loader:
            assert [one_pass(loader, clips, epoch) for epoch in (0, 1)] == expected
    assert len(reads) == 7


def test_the_cache_follows_the_audio_and_the_settings(clips, reads, tmp_path):
    cache, changed = str(tmp_path / "cache"), tmp_path / "clip3.wav"
    before = load(clips, feature_cache=cache)
    soundfile.write(str(changed), noise(0.6, seed=99), RATE)
    os.utime(changed, (1, 1))
    reads.clear()
    after = load(clips, feature_cache=cache)
    assert reads == [str(changed)]
    assert after == load(clips) != before
    narrow = FeatureSettings(upper_mel_hz=4000)
    assert load(clips, features=narrow, feature_cache=cache) == load(clips, features=narrow) != after


def test_cache_for_epochs_holds_waveform_draws_that_long(clips, reads, tmp_path):
    def held(epoch, cache="cache", augment=(WAVEFORM,)):
        return load(clips, epoch, augment=augment, feature_cache=str(tmp_path / cache), cache_for_epochs=3)

    epochs = [held(epoch) for epoch in range(2, 6)]
    assert len(reads) == 14
    assert all_differ(epochs[0], epochs[1]) and epochs[1] == epochs[2] == epochs[3]
    assert held(5, "lost") == epochs[3]
    assert all_differ(held(5, augment=("reverb",)), epochs[3])
    assert all_differ(held(4, augment=(WAVEFORM, "vtlp")), held(5, augment=(WAVEFORM, "vtlp")))


@pytest.mark.parametrize("with_cache", [False, True])
def test_cache_for_epochs_says_when_it_does_nothing(clips, tmp_path, caplog, with_cache):
    caplog.set_level(logging.INFO)
    load(clips, cache_for_epochs=2, feature_cache=str(tmp_path / "cache") * with_cache)
    assert "--cache_for_epochs has no effect" in caplog.text

"""A model that never heard narrow-band audio says so, once, wherever it is given some."""

import numpy as np
import pytest
import soundfile
import soxr

from deepspeech_training import api
from deepspeech_training.corpus.manifests import write_csv
from deepspeech_training.feeding.augment import Augmentation, parse_augmentations
from deepspeech_training.loading import open_recognizer
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.features import FeatureSettings, mfcc
from deepspeech_training.runtime.narrow_band import is_narrow_band, is_wide_band
from deepspeech_training.runtime.package.client import Model
from deepspeech_training.training import narrow_band
from tests.tones import record, say
from tests.trainer import command, saved, train, write_tone_corpus

pytestmark = pytest.mark.slow


WARNING = "is narrow-band"
NOISE = np.random.RandomState(0).normal(0, 0.05, 48000).astype(np.float32)
SPEECH = (0.3, "ab cab abc bac acb ba ca cba bca ac bc cb abca bcab", 0.5)


def by_telephone(samples, rate=16000):
    return soxr.resample(soxr.resample(samples, rate, 8000), 8000, rate)


def in_16_bits(samples):
    return np.round(samples * 32768) / 32768


@pytest.mark.parametrize("rate", [16000, 24000, 48000])
def test_it_is_told_at_any_models_rate_and_after_storing(rate):
    settings = FeatureSettings(rate, upper_mel_hz=rate / 2)
    clips = NOISE, NOISE / 1000, by_telephone(NOISE, rate), in_16_bits(by_telephone(NOISE, rate))
    assert [is_narrow_band(mfcc(clip, settings), settings) for clip in clips] == [False, False, True, True]


def test_silence_a_beep_a_muffled_sound_and_a_click_are_not_taken_for_it():
    beep = in_16_bits(0.5 * np.sin(2 * np.pi * 2000 * np.arange(16000) / 16000))
    muffled = by_telephone(NOISE) + NOISE / 30
    for clip in np.zeros(16000), beep, muffled, by_telephone(NOISE)[:2000], NOISE[:0]:
        assert not is_narrow_band(mfcc(clip, FeatureSettings()), FeatureSettings())


def test_a_model_whose_features_end_at_4_khz_misses_nothing():
    assert not is_wide_band(FeatureSettings(8000, upper_mel_hz=4000))
    assert not is_wide_band(FeatureSettings(16000, upper_mel_hz=4000))


@pytest.mark.parametrize("rate, count", [(16000, 0), (8000, 1)])
def test_every_command_warns_once(checkpoint, tmp_path, monkeypatch, run, scorer, rate, count):
    monkeypatch.chdir(tmp_path)
    for name in "one", "two":
        record(tmp_path / f"in/{name}.wav", *SPEECH, rate=rate)
        (tmp_path / f"in/{name}.txt").write_text(SPEECH[1])
    write_csv("set.csv", [(f"in/{name}.wav", 0, SPEECH[1]) for name in ("one", "two")])
    model = "--model", checkpoint
    for arguments in (
        ("transcribe", *model, "--src", "in", "--output_dir", "texts", "--beam_width", 4),
        ("evaluate", *model, "--test_files", "set.csv", "--beam_width", 4),
        ("tune", *model, "--test_files", "set.csv", "--scorer_path", scorer, "--n_trials", 2, "--beam_width", 4),
        ("check", *model, "set.csv"),
        ("align", *model, "in", "aligned"),
        ("label", *model, "--beam_width", 4, "in", "labelled"),
    ):
        is_lost = rate == 8000 and arguments[0] in ("align", "label")  # The model then gives nothing worth keeping.
        printed = run(*arguments, status=int(is_lost))
        assert printed.count(WARNING) == printed.count("does not say whether it was trained on") == count, arguments


@pytest.mark.parametrize(
    "give",
    [
        lambda recognizer, audio, rate: recognizer.transcribe(audio, rate),
        lambda recognizer, audio, rate: recognizer.stream(rate).feed(audio),
        lambda recognizer, audio, rate: recognizer.listen(rate).feed(audio),
    ],
)
def test_a_recogniser_warns_once(exports, caplog, give):
    with api.load_recognizer(exports["onnx"], beam_width=4) as recognizer:
        for rate, count in (16000, 0), (8000, 1), (8000, 1):
            give(recognizer, say(*SPEECH, rate=rate), rate)
            assert caplog.text.count(WARNING) == count


def test_a_packages_model_warns_of_a_short_clip(exports, caplog):
    Model(str(exports["onnx"])).stt((by_telephone(NOISE[:8000]) * 32768).astype(np.int16))
    assert caplog.text.count(WARNING) == 1


@pytest.mark.parametrize(
    "augmentation, chance",
    [
        ("resample", 1),
        ("resample[p=0.2,rate=7000~1000]", 0.2),
        ("resample[rate=12000~8000]", 0.29),
        ("resample[rate=12000]", 0),
        ("volume", 0),
    ],
)
def test_the_share_that_resampling_makes_narrow(augmentation, chance):
    assert narrow_band._chance(*parse_augmentations([augmentation])) == pytest.approx(chance, abs=0.02)


def test_the_share_that_a_telephone_makes_narrow():
    assert narrow_band._chance(Augmentation("telephone", "sample", 0.3, {})) == 0.3


@pytest.fixture
def calls(tmp_path):
    """A corpus in which a quarter of the clips are at 8 kHz."""
    write_tone_corpus(tmp_path, "train", 8, seed=1)
    for path in tmp_path / "train0.wav", tmp_path / "train1.wav":
        soundfile.write(str(path), soxr.resample(soundfile.read(str(path))[0], 16000, 8000), 8000)
    return tmp_path


def test_a_command_that_loads_its_model_twice_warns_once(tones, calls):
    uses = "--test_files", calls / "train.csv", "--one_shot_infer", calls / "train0.wav", "--beam_width", 1
    printed = train(tones, calls / "run", *uses)
    assert printed.count(WARNING) == printed.count("was not trained on such audio") == 1
    assert "not trained on narrow-band audio" in command("inspect", calls / "run")


def test_narrow_band_clips_are_heard_and_stay_so_in_fine_tuning_and_exports(tones, calls, caplog):
    assert WARNING not in train(calls, calls / "run", "--test_files", calls / "train.csv", "--beam_width", 1)
    formats = "pb", "tflite", "onnx"
    command(
        *("train", "--train_files", tones / "dev.csv", "--epochs", 1),
        *("--load_checkpoint_dir", calls / "run", "--save_checkpoint_dir", calls / "tuned"),
        *("--export_dir", calls / "export", "--export_format", ",".join(formats)),
    )
    for path in [calls / "tuned", *(calls / f"export/output_graph.{kind}" for kind in formats)]:
        with open_recognizer(path, DecoderSettings(beam_width=1)) as recognizer:
            assert not recognizer.network.narrow_band.is_pending


def test_a_run_hears_it_from_the_command_that_augments(tones, tmp_path):
    train(tones, tmp_path, "--augment", "resample[p=0.01]")
    assert saved(tmp_path).heard_narrow_band is False
    train(tones, tmp_path, "--augment", "resample[p=0.2]")
    assert saved(tmp_path).heard_narrow_band is True

"""Several channels to one, and --channel in the commands that read sets."""

import io

import numpy as np
import pytest
import soundfile

from deepspeech_training.cli.main import main
from deepspeech_training.corpus.clips import AudioSource, Clip
from deepspeech_training.runtime.audio.arrays import mono_samples
from deepspeech_training.runtime.audio.channels import Mixer
from deepspeech_training.runtime.audio.reading import decode, read_blocks
from deepspeech_training.runtime.live.sources import Pipe, SourceSettings

NOISES = np.random.RandomState(0).randint(-8000, 8000, (2, 64000)).astype(np.float32) / 32768
IS_FIRST_HALF = np.arange(64000) < 32000
ANN, BEN = NOISES[0] * IS_FIRST_HALF, NOISES[1] * ~IS_FIRST_HALF


def saved(path, *channels):
    soundfile.write(str(path), np.stack(channels, 1), 16000, "FLOAT")
    return str(path)


@pytest.mark.parametrize("gain", [-1, -0.97, -0.5])
def test_channels_that_cancel_are_not_averaged(tmp_path, caplog, gain):
    path = saved(tmp_path / "a.wav", ANN, gain * ANN)
    np.testing.assert_array_equal(decode(path).samples, ANN)
    np.testing.assert_array_equal(np.concatenate(list(read_blocks(path, 16000))), ANN)
    assert caplog.text.count("a.wav: its channels cancel each other, so channel 1 alone is used") == 1
    np.testing.assert_array_equal(mono_samples(soundfile.read(path)[0]), ANN)


@pytest.mark.parametrize(
    "other, is_warned", [(BEN, True), (0.5 * ANN, False), (np.roll(ANN, 30), False), (0.01 * NOISES[1], False)]
)
def test_other_channels_are_averaged_and_two_voices_are_named(tmp_path, caplog, other, is_warned):
    np.testing.assert_allclose(decode(saved(tmp_path / "a.wav", ANN, other)).samples, (ANN + other) / 2)
    assert ("hold different sounds, which are mixed. --channel" in caplog.text) == is_warned


def test_one_short_block_does_not_overturn_what_came_before():
    mixer, moment = Mixer(), ANN[:320]
    mixer.mono(np.stack([ANN, ANN], 1))
    assert not mixer.mono(np.stack([moment, -moment], 1)).any()


def test_a_pipe_gives_the_channel_that_is_picked(tmp_path):
    with io.FileIO(saved(tmp_path / "a.wav", ANN, BEN)) as file, Pipe(SourceSettings(), file.fileno()) as pipe:
        pipe.channel = 1
        np.testing.assert_array_equal(np.concatenate(list(pipe.blocks(16000))), BEN)


def test_convert_picks_a_channel(tmp_path, capsys):
    source, target = saved(tmp_path / "a.wav", ANN, BEN), str(tmp_path / "b.wav")
    assert main(["convert", source, target, "--channel", "3"]) == 1
    assert "no channel 3" in capsys.readouterr().out
    assert main(["convert", source, target, "--channel", "2"]) == 0
    np.testing.assert_array_equal(decode(target).samples, BEN)


def test_what_is_remembered_of_one_channel_does_not_pass_for_another(tmp_path):
    path = saved(tmp_path / "a.wav", ANN, 0 * ANN)
    (tmp_path / "a.csv").write_text("wav_filename,transcript\na.wav,yes\n")
    assert [main(["check", str(tmp_path / "a.csv"), "--channel", number]) for number in "120"] == [0, 1, 1]
    assert len({Clip(AudioSource(path, channel=channel)).stamp() for channel in (-1, 0, 1)}) == 3


@pytest.mark.parametrize("form", ["WAV", "AIFF", "W64", "RF64"])
@pytest.mark.parametrize("lost, is_damaged", [(0.04, False), (0.09, False), (0.2, True)])
def test_a_header_may_be_a_little_too_long(form, lost, is_damaged):
    file = io.BytesIO()
    soundfile.write(file, NOISES.T, 16000, "PCM_16", format=form)
    recording = decode(file.getvalue()[: -4 * round(lost * 16000)], "a")
    assert bool(recording.truncation) == is_damaged and len(recording.samples) == round((4 - lost) * 16000)

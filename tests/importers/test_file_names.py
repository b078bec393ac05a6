"""What the names of files say: which is a text, and who speaks."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from deepspeech_training.aligning.sources import find_readings
from deepspeech_training.errors import UserError
from deepspeech_training.importers.speaker_names import speaker_in
from tests.importers.corpora import column, lay_out, noise, run_import, samples, sound


@pytest.mark.parametrize(
    "name, extension",
    [("a.lab", ""), ("a.TRN", "trn"), ("a.wav.trn", ".trn"), ("a.normalized.txt", "*.normalized.txt")],
)
def test_other_texts(tmp_path, name, extension):
    source = lay_out(tmp_path / "own", {"a.wav": sound(), name: "Good day", "a.original.txt": "Other"})
    assert run_import("folder", source, tmp_path, "--text_extension", extension) == 0
    assert column(tmp_path / "own.csv") == ["good day"]
    (reading,) = find_readings(str(source), "", tmp_path / "clips", print, extension)
    assert reading.text.name == name


def test_timed_labels_are_no_transcript(tmp_path, capsys):
    source = lay_out(tmp_path / "own", {"a.wav": sound(), "a.lab": "0 1200000 sil\n1200000 2000000 a\n"})
    assert run_import("folder", source, tmp_path) == 1 and "a list of timed labels" in capsys.readouterr().out


@pytest.mark.parametrize(
    "pattern, speaker",
    [("{speaker}_*", "2021"), ("*_{speaker}_*", "Ann-B"), ("*_{speaker}", "07"), ("?????{speaker:3}*.wav", "Ann")],
)
def test_the_speakers_place_in_a_name(pattern, speaker):
    assert speaker_in(Path("day/2021_Ann-B_story_07.wav"), pattern) == speaker


@pytest.mark.parametrize("pattern, message", [("{speaker}_*", "does not fit"), ("2", "must have {speaker} once")])
def test_a_pattern_that_does_not_fit_is_refused(pattern, message):
    with pytest.raises(UserError, match=message):
        speaker_in(Path("ann-1.wav"), pattern)


def test_a_folder_with_speakers_in_the_names_and_speech_on_one_channel(tmp_path):
    source = lay_out(tmp_path / "own", {"ann_1.txt": "yes"})
    soundfile.write(str(source / "ann_1.wav"), np.stack([noise(1), noise(1, seed=1)], 1), 16000)
    assert run_import("folder", source, tmp_path, "--speaker_pattern", "{speaker}_*", "--channel", 2) == 0
    assert column(tmp_path / "own.csv", "speaker") == ["ann"]
    np.testing.assert_array_equal(samples(tmp_path / "own.csv"), [noise(1, seed=1)])

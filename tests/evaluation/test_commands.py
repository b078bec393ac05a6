import json

import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.commands import outcome, tune_threshold
from tests.runtime.decoding.helpers import decoder_for, spoken
from tests.tones import manifest, record

PHRASES = ["{room} = hall | kitchen", "light [the] {room} -> light", "turn (on|off)"]


@pytest.mark.parametrize(
    "reference, hypothesis, expected",
    [
        ("Light the hall!", "light hall", "right"),
        ("light the hall", "light the kitchen", "wrong"),
        ("turn on", "turn off", "wrong"),
        ("turn on", "", "missed"),
        ("turn on it", "turn on", "falsely accepted"),
        ("", "turn on", "falsely accepted"),
        ("türn", "", "rejected"),
    ],
)
def test_a_clip_is_judged_by_what_its_words_mean(reference, hypothesis, expected):
    assert outcome(reference, hypothesis, decoder_for().with_phrases(PHRASES)) == expected


def test_the_tuned_threshold_parts_commands_from_speech_that_is_like_them():
    decoder = decoder_for().with_phrases(PHRASES)
    references = ["light the kitchen", "turn on", "fight the kitchen", "hello"]
    clips = list(map(spoken, references))
    assert decoder.decode_batch(clips)[2] == "light the kitchen"
    tuned = decoder.with_threshold(tune_threshold(decoder, clips, references))
    assert tuned.decode_batch(clips) == ["light the kitchen", "turn on", "", ""]
    with pytest.raises(UserError, match="have 2 and 0"):
        tune_threshold(decoder, clips[:2], references[:2])


def test_the_commands_take_phrases(checkpoint, run, tmp_path):
    (tmp_path / "phrases.txt").write_text("{x} = cab | bac\nab {x} -> call\n")
    flags = "--model", checkpoint, "--phrases", tmp_path / "phrases.txt"
    said = [("ab cab", "ab cab"), ("ab cab", "ab bac"), ("ab bac", "cc"), ("cc", "cc"), ("ba", "ab cab"), ("", 1.0)]
    clips = manifest(tmp_path, said)
    reports = "--test_output_file", tmp_path / "test.json", "--test_html_file", tmp_path / "test.html"
    printed = run("evaluate", *flags, "--test_files", clips, *reports)
    summary = "Of 3 commands: 1 missed (33.3%), 1 wrong (33.3%). Of 3 other clips: 1 falsely accepted (33.3%)."
    assert summary in printed and summary in (tmp_path / "test.html").read_text("utf-8")
    results = sorted(json.loads((tmp_path / "test.json").read_text()), key=lambda clip: clip["wav_filename"])
    outcomes = ["right", "wrong", "missed", "rejected", "falsely accepted", "rejected"]
    assert [clip["outcome"] for clip in results] == outcomes
    assert "Best threshold: --phrase_threshold 0." in run("tune", *flags, "--dev_files", clips)

    audio = record(tmp_path / "long.wav", 1.0, "cc", 2.0, "ab bac", 1.0)
    run("transcribe", *flags, "--src", audio, "--dst", tmp_path / "long.jsonl")
    (line,) = map(json.loads, (tmp_path / "long.jsonl").read_text().splitlines())
    assert (line["text"], line["command"], line["slots"]) == ("ab bac", "call", {"x": "bac"})

"""What a test's figures hold for: voices, overlap with training, cautions, and the two opening sentences."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from deepspeech_training.checkpoints.sidecar import RunState
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.evaluation.analysis import analyse
from deepspeech_training.evaluation.overlap import Overlap, find_overlap
from deepspeech_training.evaluation.report import scope_lines
from deepspeech_training.evaluation.results import SetResult
from deepspeech_training.evaluation.unknown_words import UnknownWords
from deepspeech_training.evaluation.verdict import verdict
from deepspeech_training.io.cautions import collected_cautions
from deepspeech_training.voices import TrainingSpeech, add_speakers
from tests.evaluation.test_reports import Page, clip, page_of
from tests.tones import manifest
from tests.trainer import saved, train, write_tone_corpus

WORDS = "abc " * 20


def speech(*speakers, hours=2.0, source=None):
    """`source` is the record of a run that was fine-tuned, which may be empty."""
    record = add_speakers(source or "", speakers, source is not None)
    return TrainingSpeech(frozenset(record.split()), 3600 * hours, source is not None)


def result_of(training, wrong_by_speaker, unknown_errors=0, **more):
    """Ten clips of 20 words for each speaker, with so many of them wholly wrong."""
    clips = [
        clip(WORDS, "xyz " * wrong + WORDS[4 * wrong :], speaker=speaker, trained_on=training.has(speaker))
        for speaker, wrong in wrong_by_speaker.items()
    ]
    more.setdefault("unknown_words", UnknownWords("word", unknown_errors, unknown_errors, 100, 0, ""))
    return SetResult("set", tuple(clips * 10), training=training, **more)


def lines_of(result):
    return [" ".join(line.split()) for line in scope_lines(result, analyse(result))]


@pytest.mark.parametrize(
    "training, answers",
    [
        (speech("ann"), ["yes", "no", "not known"]),
        (speech("ann", ""), ["yes", "not known", "not known"]),
        (TrainingSpeech(), ["not known"] * 3),
        (speech("ann", source=""), ["yes", "not in fine-tuning", "not known"]),
        (speech("cy", source=add_speakers("", ["ann"], False)), ["yes", "no", "not known"]),
    ],
)
def test_whether_a_voice_was_trained_on(training, answers):
    assert [training.has(speaker) for speaker in ("ann", "bob", "")] == answers


def with_speakers(path, *speakers):
    header, *rows = path.read_text("utf-8").splitlines()
    rows = [f"{row},{speakers[number % len(speakers)]}" for number, row in enumerate(rows)]
    path.write_text("\n".join([f"{header},speaker", *rows, ""]), "utf-8")
    return path


def test_a_checkpoint_knows_its_voices_and_its_sources_without_their_names(run, tmp_path):
    with_speakers(write_tone_corpus(tmp_path, "train", 4, seed=1), "Annabel")
    train(tmp_path, tmp_path / "source")
    with_speakers(write_tone_corpus(tmp_path, "train", 4, seed=2), "Roberto")
    train(tmp_path, tmp_path / "source", "--save_checkpoint_dir", tmp_path / "tuned")
    assert not any("Roberto" in path.read_text() for path in (tmp_path / "tuned").glob("*.json"))
    clips = with_speakers(write_tone_corpus(tmp_path, "test", 3, seed=3), "Annabel", "Roberto", "Cyrus")
    flags = "--test_output_file", tmp_path / "clips.json", "--test_html_file", tmp_path / "page.html"
    printed = run("evaluate", "--model", tmp_path / "tuned", "--test_files", clips, "--beam_width", 2, *flags)
    answers = {each["speaker"]: each["trained_on"] for each in json.loads((tmp_path / "clips.json").read_text())}
    assert answers == {"Annabel": "yes", "Roberto": "yes", "Cyrus": "no"} and "\n  Cyrus " in printed
    assert any(
        text.startswith(f"Model: {saved(tmp_path / 'tuned').prefix} (") for text in Page(tmp_path / "page.html").texts
    )


def test_a_source_that_stays_the_best_has_not_heard_the_voices_of_the_fine_tuning():
    source = add_speakers("", ["ann"], False)
    state = RunState("run", 0.1, source="source", source_speakers=source, speakers=add_speakers(source, ["bob"], True))
    assert [replace(state, epoch=epoch).training_speech.has("bob") for epoch in (0, 1)] == ["no", "yes"]


def test_few_speakers_are_listed_and_many_are_pooled():
    few = lines_of(result_of(speech("ann"), {"ann": 2, "b\x1bob": 10}))
    assert few[3:] == ["ann 10 10.0% 7.5% yes", "b\\x1bob 10 50.0% 37.5% no"]
    many = lines_of(result_of(speech("s0", "s1"), {f"s{number}": number for number in range(9)}))
    assert many[3:] == [
        *("7 speakers 70 25.0% 18.8% no", "2 speakers 20 2.5% 1.9% yes"),
        *("best: s0 10 0.0% 0.0% yes", "worst: s8 10 40.0% 30.0% no"),
    ]


@pytest.mark.parametrize(
    "training, speaker, reason",
    [
        (speech("ann"), "", "the set names no speakers"),
        (speech(""), "bob", "not all of the training clips name a speaker"),
        (TrainingSpeech(), "bob", "exports and older checkpoints do not record their speakers"),
    ],
)
def test_it_is_said_why_a_voice_is_not_known(tmp_path, training, speaker, reason):
    result = result_of(training, {speaker: 2})
    expected = f"It is not known whether these voices were trained on: {reason}."
    assert lines_of(result)[-1] == expected and expected in page_of(tmp_path, result).texts


def test_a_rate_over_one_is_shown_as_it_is():
    assert lines_of(SetResult("set", (clip("a", "b b b"),)))[0].startswith("Word error rate 300.0% (1 clip: too few")


MANY = speech(*"abcdefghij")


@pytest.mark.parametrize(
    "result, good_for, would_help",
    [
        (result_of(speech("a"), {"a": 5}), "drafts that a person corrects, with the voice that", "from only one"),
        (result_of(speech("a"), {"a": 5, "z": 19}), "and not yet good for transcription with new", "more speakers"),
        (
            result_of(MANY, {"a": 3, "z": 9}),
            "good for rough drafts that need much correction with new",
            "clearly worse",
        ),
        (result_of(speech("a"), {"a": 5, "z": 5}), "with new voices as with the voice", "trained on 2.0 hours"),
        (result_of(speech("a", hours=0.2), {"z": 18}), "is not yet good for transcription", "12 minutes only"),
        (result_of(MANY, {"z": 5}, unknown_errors=25), "voices that it was not trained on", "make 50% of the word"),
        (result_of(MANY, {"z": 5}, unknown_words=None), "drafts", "is a scorer"),
        (result_of(MANY, {"a": 1}), "only light checking", "a test with new voices"),
        (result_of(TrainingSpeech(), {"": 5}), "is not known", "more transcribed speech of this kind"),
        (result_of(MANY, {"z": 5}, condition=("add",)), "As tested under simulated conditions,", "such conditions"),
        (result_of(MANY, {"z": 1}, overlap=Overlap(known_sentences=9)), "were in its training", "a test in the rooms"),
        (result_of(MANY, {"z": 1}, overlap=Overlap(in_training=5)), "cannot say", "kept out of training"),
        (result_of(MANY, {"z": 1}, model_labelled=5), "cannot say", "a person has checked"),
        (SetResult("set", (clip("你好" * 20, "你号" + "你好" * 19),)), "very few clips, this model is good", "a test"),
    ],
)
def test_the_page_opens_with_two_sentences_that_follow_from_the_figures(tmp_path, result, good_for, would_help):
    first, second = verdict([result])
    assert good_for in first and would_help in second
    texts = [text for text in page_of(tmp_path, result).texts if text.strip()]
    assert texts[3:5] == [first, second]  # after the title, the style and the heading


def test_shared_clips_and_shared_sentences_are_counted_apart(tmp_path, caplog):
    def clips(name, *rows):
        return read_clips([str(manifest(tmp_path, rows, name))], labelled=True)

    training = clips("train", ("ab", "ab"), ("cab", "cab"), ("a", "a"))
    test = clips("test", ("ab", "ab"), ("cab", 0.3, "cab"), ("bb", "b"))
    assert find_overlap(test, training, [test.select([0])]) == Overlap(in_training=1, in_dev=1, known_sentences=1)
    assert "shares the sentences of 1 of its 3 clips" in caplog.text
    assert find_overlap(clips("other", ("a", 0.3, "a"), ("abc " * 9, "abc")), training, []) == Overlap()


def test_the_page_has_every_warning_of_the_terminal_at_any_log_level(run, checkpoint, tmp_path):
    clips = manifest(tmp_path, [("ab", 0.1, "ab"), ("añb", 0.1, "ab")])
    clips.write_text(clips.read_text("utf-8") + "<b>.wav,0,ab\n", "utf-8")
    command = "evaluate", "--model", checkpoint, "--test_files", clips, "--beam_width", 2, "--test_html_file"
    warnings = [line[2:].strip() for line in run(*command, tmp_path / "1.html").splitlines() if line.startswith("W ")]
    assert len(warnings) > 3 and set(warnings) <= {text.strip() for text in Page(tmp_path / "1.html").texts}
    assert "\nW " not in "\n" + run(*command, tmp_path / "2.html", "--log_level", 3)
    assert (tmp_path / "1.html").read_bytes() == (tmp_path / "2.html").read_bytes()


def test_the_page_warns_of_narrow_band_audio(run, checkpoint, tmp_path):
    soundfile.write(str(tmp_path / "call.wav"), np.random.RandomState(0).normal(0, 0.1, 8000), 8000)
    (tmp_path / "calls.csv").write_text("wav_filename,wav_filesize,transcript\ncall.wav,0,a\n")
    flags = "--test_files", tmp_path / "calls.csv", "--beam_width", 2, "--test_html_file", tmp_path / "page.html"
    run("evaluate", "--model", checkpoint, *flags)
    assert "narrow-band" in (tmp_path / "page.html").read_text("utf-8")


def test_a_program_with_no_log_still_sees_warnings_and_those_of_the_machine_are_no_cautions(monkeypatch, capsys):
    logger = logging.getLogger("deepspeech_training")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", False)
    with collected_cautions() as cautions:
        logger.getChild("data.prepare").warning("of the data")
        logger.getChild("devices.hardware").warning("of the machine")
    assert cautions == ["of the data"] and not logger.handlers
    assert capsys.readouterr().err == "of the data\nof the machine\n"


def test_a_recording_that_stands_in_for_its_speaker_is_no_new_voice():
    assert speech("a01.wav", "a02.WAV").voice_count == 0
    assert speech("a01.wav", "a02.wav").has("a03.opus") == speech("anna").has("a03.opus") == "not known"

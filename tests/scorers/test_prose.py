"""Scorers from text as it is found: running prose, with numbers and abbreviations."""

import logging
import textwrap

import pytest

from deepspeech_training import api
from deepspeech_training.cli.data_commands import run_scorer
from deepspeech_training.errors import UserError
from deepspeech_training.jobs.building.texts import HeldOutSentences, without_held_out
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.scorers import reading
from deepspeech_training.scorers.reading import SentenceReader
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.scorers.spelling import ScorerSpelling
from deepspeech_training.scorers.tokens import read_texts
from deepspeech_training.text.cleaner import TextSettings
from tests.text.test_sentences import STORY

BOOK = """\
Chapter 2

Adm. Byrd paid 25% more than the other gentle-
men did in London that year. Was it wise of
him? They say that it was not.
"""
SAID = """\
chapter two
admiral byrd paid twenty five per cent more than the other gentlemen did in london that year
was it wise of him
they say that it was not
"""


@pytest.fixture
def write(tmp_path):
    def written(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return str(tmp_path / name)

    return written


def test_a_book_gives_the_scorer_of_its_spoken_sentences(write, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    book, table = write("book.txt", BOOK), write("table.csv", "Adm.,admiral\n%,per cent\n")
    scorers = [tmp_path / f"{name}.scorer" for name in ("command", "api", "said")]
    run_scorer(["--text", book, "--language", "EN", "--replace", table, "--output", str(scorers[0])])
    assert "book.txt: split running prose into 4 sentences." in caplog.text
    api.build_scorer(text=book, language="en", replace=table, output=scorers[1])
    api.build_scorer(text=write("said.txt", SAID), output=scorers[2])
    assert scorers[0].read_bytes() == scorers[1].read_bytes() == scorers[2].read_bytes()


@pytest.mark.parametrize("drops", [False, True])
def test_a_doubtful_number_is_counted_and_keeps_its_neighbours_apart(write, caplog, drops):
    path = write("text.txt", "on the 5th day at 10:30 with 2 men\n")
    settings = ScorerSettings("unused", (path,), language="en", drop_unknown_characters=drops)
    words, (tokens,) = read_texts([path], ScorerSpelling(settings, Alphabet.english()), False, 3, None)
    assert " ".join(words[token] for token in tokens) == "<s> on the <unk> day at <unk> with two men </s>"
    assert "text.txt: skipped numbers whose reading is doubtful (2), such as '5th', '10:30'." in caplog.text


@pytest.mark.parametrize("width", [40, 72, 10**6])
def test_prose_is_streamed_without_cutting_a_sentence(write, monkeypatch, width):
    monkeypatch.setattr(reading, "_BLOCK", 700)
    monkeypatch.setattr(reading, "MAX_LINE_LENGTH", 1000)
    path = write("book.txt", textwrap.fill(" ".join(STORY * 40), width))
    assert list(SentenceReader(TextSettings(language="en"), "auto").written(path)) == STORY * 40


def test_lines_of_one_sentence_are_left_alone_and_a_chapter_among_them_is_not(write, monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK", 10_000)
    lines = [*STORY, "Ask Adm. Byrd."] * 30
    path = write("text.txt", "\n".join([*lines, " ".join(STORY * 8), *lines]))
    assert list(SentenceReader(TextSettings(language="en"), "auto").written(path)) == [*lines, *STORY * 8, *lines]


@pytest.mark.parametrize(
    "clip, kept",
    [
        ("byrd paid twenty five per cent more than the other gentlemen", [0, 2, 3]),
        ("in london that year was it wise", [0, 3]),
        ("chapter two", [1, 2, 3]),
    ],
)
def test_a_held_out_clip_takes_its_sentences_out_of_prose(write, tmp_path, clip, kept):
    table = write("table.csv", "Adm.,admiral\n%,per cent\n")
    settings = ScorerSettings("unused", ("unused",), language="en", replacements=table)
    held_out = HeldOutSentences([clip], Alphabet.english(), settings)
    book = write("book.txt", BOOK)
    (copy,) = without_held_out(book, held_out, str(tmp_path / "copies"))
    sentences = list(held_out.reader.written(book))
    assert list(filter(None, held_out.reader.written(copy))) == [sentences[index] for index in kept]


def test_the_layout_can_be_stated_and_a_manifest_is_never_split(write):
    def read(path, layout):
        return list(SentenceReader(TextSettings(), layout).written(path))

    assert read(write("a.txt", "One. Two.\n"), "lines") == ["One. Two."]
    assert read(write("b.txt", "One. Two.\nA much longer line.\n"), "prose") == ["One.", "Two.", "A much longer line."]
    assert read(write("c.csv", "wav_filename,wav_filesize,transcript\na.wav,1,One. Two.\n"), "prose") == ["One. Two."]


@pytest.mark.parametrize(
    "flags, message",
    [("--text a.txt --language xx", "--language is 'xx'"), ("--lm a.arpa --language en", "of --lm")],
)
def test_a_language_that_can_do_nothing_is_refused(tmp_path, flags, message):
    with pytest.raises(UserError, match=message):
        run_scorer([*flags.split(), "--output", str(tmp_path / "a.scorer")])

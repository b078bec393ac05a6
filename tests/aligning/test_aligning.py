"""Finding a text in what a model hears, and cutting there. `Reader.aligned` checks every clip's words and length."""

import tracemalloc

import numpy as np
import pytest

from deepspeech_training.aligning.forward_pass import Block
from deepspeech_training.aligning.script import Script
from deepspeech_training.aligning.search import OFF_TEXT, Search
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.text.cleaner import TextSettings
from deepspeech_training.text.replacements import Replacements
from tests.aligning.readings import ENGLISH, PLAIN, Music, Reader, printed, prose, with_pauses

SENTENCES = prose(60)
HAN = [chr(0x4E00 + number) for number in range(400)]


@pytest.mark.parametrize("errors, delay", [(0, 0), (0.5, 0), (0.3, 0.4)])
def test_each_sentence_is_a_clip_whatever_the_model(errors, delay):
    reader = Reader(with_pauses(SENTENCES, 0.3), errors=errors, delay=delay)
    assert reader.aligned(printed(SENTENCES)) == SENTENCES
    found = [(word.start, word.end) for word in reader.alignment.words]
    assert np.median(np.abs(np.subtract(found, [word[1:] for word in reader.words]))) < 0.05


def test_what_only_one_side_has_is_left_out():
    unread, unwritten = prose(3000, seed=1), prose(70, seed=2)
    text = [*unread[:2000], *SENTENCES[:10], unread[0][::-1], *SENTENCES[10:30], *unread[2000:], *SENTENCES[30:]]
    said = [*unwritten[:68], *SENTENCES[:10], unwritten[68], *SENTENCES[10:20], unwritten[69], *SENTENCES[20:]]
    reader = Reader(with_pauses(said), errors=0.4)
    assert reader.aligned(printed(text)) == SENTENCES
    assert len(reader.alignment.asides) == 3


def test_passages_may_be_repeated_or_out_of_order():
    text = [*SENTENCES[:30], *SENTENCES[:5], *SENTENCES[30:]]
    said = [*text[40:], *text[:20], *text[17:40]]
    assert Reader(with_pauses(said), errors=0.3).aligned(printed(text)) == said


def test_another_recordings_text_gives_nothing():
    reader = Reader(with_pauses(SENTENCES), errors=0.3)
    assert reader.aligned(printed(prose(500, seed=1))) == []
    assert reader.alignment.words == []


@pytest.mark.parametrize("slip", ["skipped", "added", "changed"])
def test_a_slip_of_one_word_costs_only_its_phrase(slip):
    before, after = SENTENCES[3], SENTENCES[4]
    said = {
        "skipped": "one two three four",
        "added": "one two quiz very three four",
        "changed": "one two milk three four",
    }
    reader = Reader([*with_pauses(SENTENCES[:3]), before, 0.3, said[slip], 0.3, after], errors=0.2)
    text = printed([*SENTENCES[:3], f"{before}, one two very three four, {after}"])
    assert reader.aligned(text) == SENTENCES[:5]


def test_a_long_sentence_is_cut_at_its_comma_and_short_ones_are_joined():
    first, second, third = prose(3, words=(15, 16))
    said = [first, 0.5, second, 0.25, third, 0.6, "yes", 0.4, "truly", 0.4, "quite right", 0.6]
    text = printed([f"{first} {second}, {third}", "yes", "truly", "quite right"])
    assert Reader(said).aligned(text) == [f"{first} {second}", third, "yes truly quite right"]


def test_speech_without_a_pause_is_never_cut():
    (endless,) = prose(1, words=(60, 61))
    assert Reader(with_pauses([SENTENCES[0], endless, SENTENCES[1]])).aligned(
        printed([SENTENCES[0], endless, SENTENCES[1]])
    ) == [SENTENCES[0], SENTENCES[1]]


@pytest.mark.parametrize("errors, delay", [(0, 0), (0.1, 0.1)])
def test_a_reader_who_hardly_pauses_is_cut_at_dips(errors, delay):
    reader = Reader(with_pauses(SENTENCES, 0.04), errors=errors, delay=delay)
    assert " ".join(reader.aligned(printed(SENTENCES))) == " ".join(SENTENCES)


def test_a_dip_is_not_cut_at_where_pauses_will_do():
    first, second, third = prose(3, words=(8, 9))
    said = [first, 0.04, second, 0.6, third, 0.6]
    assert Reader(said).aligned(printed([first, second, third])) == [f"{first} {second}", third]


def test_music_is_in_no_clip():
    reader = Reader([SENTENCES[0], 0.5, "yes", 0.5, Music(4), 0.5, "indeed", 0.5, SENTENCES[1]])
    text = printed([SENTENCES[0], "yes", "indeed", SENTENCES[1]])
    assert reader.aligned(text) == [f"{SENTENCES[0]} yes", f"indeed {SENTENCES[1]}"]
    assert [round(aside.end - aside.start) for aside in reader.alignment.asides] == [5]


def test_a_number_is_written_out_or_else_costs_only_its_phrase():
    said = [SENTENCES[0], 0.3, "some twelve of them", 0.3, SENTENCES[1], 0.6, SENTENCES[2]]
    text = printed([f"{SENTENCES[0]}, some 12 of them, {SENTENCES[1]}", SENTENCES[2]])
    assert Reader(said).aligned(text) == SENTENCES[:3]
    assert "some twelve of them" in " ".join(Reader(said).aligned(text, TextSettings(language="en")))


@pytest.mark.parametrize("language", ["", "en"])
@pytest.mark.parametrize(
    "form", ["{0} {1}.", "{0} {2},", "{0}{1}.", "3:{0} {1}.", "¹²{1}.", "¹² {1}.", "{1}.¹", "OLD BEN: {1}."]
)
def test_what_is_printed_round_each_verse_and_not_read_costs_no_speech(form, language):
    verses = SENTENCES[:14]
    text = " ".join(form.format(number, verse.capitalize(), verse) for number, verse in enumerate(verses, 1))
    clips = Reader(with_pauses(verses), errors=0.3).aligned(text, TextSettings(language=language))
    assert " ".join(clips) == " ".join(verses)


def test_a_number_that_opens_a_sentence_may_be_read():
    said = [SENTENCES[0], f"twelve {SENTENCES[1]}", SENTENCES[2]]
    text = f"{printed(said[:1])} 12 {SENTENCES[1]}. {printed(said[2:])}"
    assert " ".join(Reader(with_pauses(said)).aligned(text, TextSettings(language="en"))) == " ".join(said)
    assert Reader(with_pauses(said)).aligned(text) == [SENTENCES[0], SENTENCES[2]]


def test_bytes_mode():
    sentences = prose(12, letters="абвгдежзиклмнопрстуя", words=(4, 7))
    reader = Reader(with_pauses(sentences[2:]), Alphabet.utf8_bytes(), errors=0.2)
    assert reader.aligned(printed(sentences)) == sentences[2:]


@pytest.mark.parametrize("alphabet", [Alphabet(HAN), Alphabet.utf8_bytes()], ids=["characters", "bytes"])
def test_a_language_without_spaces(alphabet):
    sentences = [sentence.replace(" ", "") for sentence in prose(12, letters=HAN, words=(6, 9))]
    text = "".join(f"{sentence[:9]}\n{sentence[9:20]}，{sentence[20:]}。" for sentence in sentences)
    reader = Reader(with_pauses(sentences[2:]), alphabet, errors=0.2)
    assert reader.aligned(text, space="") == sentences[2:]


def test_a_letter_that_the_alphabet_lacks_stays_in_the_transcript():
    reader = Reader(with_pauses([f"{SENTENCES[0]} naive {SENTENCES[1]}"]))
    reader.words = [(word.replace("naive", "naïve"), *times) for word, *times in reader.words]
    sentence = f"{SENTENCES[0]} naïve {SENTENCES[1]}"
    assert reader.aligned(printed([sentence])) == [sentence]


def test_the_score_falls_with_the_models_errors():
    scores = []
    for errors in 0, 0.4:
        reader = Reader(with_pauses(SENTENCES[:9]), errors=errors)
        reader.aligned(printed(SENTENCES))
        scores.append([clip.score for clip in reader.alignment.clips])
    assert min(scores[0]) > 0.99 and max(scores[1]) < 0.7


def test_the_search_holds_only_the_path():
    reader = Reader(with_pauses(SENTENCES))
    search, blocks = Search(Script(printed(SENTENCES), PLAIN, ENGLISH), ENGLISH), list(reader.blocks())
    peaks = []
    for times in 1, 1, 4:  # The first may compile.
        tracemalloc.start()
        frames = search.best_path(Block(*block) for _ in range(times) for block in blocks)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (frames.places[frames.is_onset] != OFF_TEXT).sum() == 4 * len(search.script.labels)
    assert peaks[2] - peaks[1] < 100 * len(frames.times)


@pytest.mark.parametrize(
    "text, transcript",
    [
        ("An unbro-\nken, soft\u00adly hy\u00ad\nphened word.", "an unbroken softly hyphened word"),
        ("A well-\nknown and well-known Anglo-\nSaxon.", "a well known and well known anglo saxon"),
        ("‘Don’t,’ he said--and (so) _left_…now,then.", "don't he said and so left now then"),
        ("* * *\n\n— Yes?[3] [No] [14]", "yes no"),
        ("Dr. Who saw 21 cats & Mr. X.", "doctor who saw twenty one cats and mr x"),
    ],
)
def test_text_as_it_is_found(text, transcript):
    settings = TextSettings(language="en", replacements=Replacements((("Dr.", "doctor"), ("&", "and"))))
    script = Script(text, settings, ENGLISH)
    assert script.transcript(0, len(script.words)) == transcript


def test_each_word_knows_how_and_where_it_is_printed():
    script = Script("Title\n\n— We saw 21\ncats, some-\nwhere.", TextSettings(language="en"), ENGLISH)
    found = [(word.text, script.as_printed(at, at + 1), script.line(at)) for at, word in enumerate(script.words)]
    assert found == [
        ("title", "Title", 1),
        ("we", "— We", 3),
        ("saw", "saw", 3),
        ("twenty one", "21", 3),
        ("cats", "cats,", 4),
        ("somewhere", "somewhere.", 4),
    ]


@pytest.mark.parametrize("word, named", [("1984", "'1'"), ("5%", "'5'"), ("№", "'№'"), ("Москва", "CYRILLIC")])
def test_a_word_that_cannot_be_listened_for_says_why(word, named):
    faults = [each.fault for each in Script(f"See {word} here.", PLAIN, ENGLISH).words]
    assert not faults[0] and named in faults[1] and not faults[2]


def test_transcripts_keep_the_capitals_and_hyphens_of_the_models_alphabet():
    script = Script("-Ab-ba -- ab.", PLAIN, Alphabet(tuple(" -Aab")))
    assert script.transcript(0, len(script.words)) == "Ab-ba ab"

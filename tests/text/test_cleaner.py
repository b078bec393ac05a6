"""What the one cleaner makes of text as people write it."""

import logging

import pytest

from deepspeech_training.corpus.report import list_unspoken_labels
from deepspeech_training.importers.subtitles import parse_subtitles
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.text.cleaner import Cleaner, TextSettings
from deepspeech_training.text.corpus_rules import Rejected, plain_sentence
from deepspeech_training.text.letters import LETTERS_FILE, find_letters, remembered_letters


def cleaned(text, folder="", **settings):
    cleaner = Cleaner(TextSettings(**settings).for_corpus(str(folder), [text]))
    transcript = cleaner.clean(text)
    cleaner.finish(str(folder))
    return transcript


PUNCTUATION = [
    ("Well...we went. Bread,milk and tea", "well we went bread milk and tea"),
    ("Tea and/or milk // please", "tea and or milk please"),
    ("Really?Yes;no—maybe•so", "really yes no maybe so"),
    ("բարի լույս։ ինչո՞ւ", "բարի լույս ինչու"),
    ("صبح بخیر۔", "صبح بخیر"),
    ("መልካም፡ቀን።", "መልካም ቀን"),
    ("សួស្តី មិត្ត។", "សួស្តី មិត្ត"),
    ("မြန်မာ၏ ပါ။", "မြန်မာ၏ ပါ"),
    ("ᑖᓂᓯ ᓂᑑᑌᒼ᙮ ꓡꓲ꓿ ᱥᱟ᱾", "ᑖᓂᓯ ᓂᑑᑌᒼ ꓡꓲ ᱥᱟ"),
    ("『你好』，《世界》。", "你好世界"),
    ("བཀྲ་ཤིས།", "བཀྲ་ཤིས"),
    ("Soft\u00adly\u200b \u2066spo\u2060ken\u2069 ♪ ❤\ufe0f", "softly spoken"),
    ("می\u200cروم.", "می\u200cروم"),
    ("Col·legi, l’«home»; λέει·", "col·legi l'home λέει"),
    ('The U.S.A., EU:n, צה"ל.', "the usa eun צהל"),
    ("Işık ılık.", "ışık ılık"),
    ("A bro-\nken word.", "a broken word"),
]
QUOTES = [
    ("'Come home,' she said.", "come home she said"),
    ("‘Don’t go. Stay here,’ said the boys’ aunt.", "don't go stay here said the boys' aunt"),
    ("He said 'yes' and `no'.", "he said yes and no"),
    ("Er sagte ‚ja‘.", "er sagte ja"),
    ("’Tis rock ’n’ roll, un po’.", "'tis rock 'n' roll un po'"),
    ("Ko Sione ‘oku ‘alu ki kolo ta’ Mele.", "ko sione 'oku 'alu ki kolo ta' mele"),
    ("‘Oku ne pehē, ‘Ko au ‘oku ‘alu,’ ‘o ‘ikai.", "'oku ne pehē ko au 'oku 'alu 'o 'ikai"),
    ("'a ba'", "'a ba'"),
]
SOUNDS = [
    ("Ra na:na bi ze:ka lo:.", "ra na:na bi ze:ka lo:"),
    ("!Kung ba!la!", "!kung ba!la"),
    ("'Ba!la !kung!'", "ba!la !kung"),
    ("?aba Ma?a ?", "?aba ma?a"),
    ("Ma55 ta21.", "ma55 ta21"),
    ("Ma⁵⁵ tã²¹.", "ma⁵⁵ tã²¹"),
    ("Ŋa˧ ta˥˩ ꜜmi.", "ŋa˧ ta˥˩ ꜜmi"),
    ("Ka=ni bo=ta.", "ka=ni bo=ta"),
]
NOT_SAID = [
    ("In the beginning[1] it† was* so,² and[a] good³ too.", "in the beginning it was so and good too"),
    ("\\id GEN x\n\\c 1\n\\p\n\\v 1-2 The \\nd Lord\\nd*\\f + \\fr 1:1 \\ft Or God\\f* said.", "the lord said"),
    ('\\q1 \\w Grace|strong="H1"\\w* be\\x - \\xt Jn 1:1\\x* yours', "grace be yours"),
    ("GEN 1:13 and so it was", "and so it was"),
    ("1 Samuel 3:4 Here I am (Luke 1:38).", "here i am"),
    ("Mateo 5:10 uno\nMateo 5:11 dos", "uno dos"),
    ("1 One.\n2 Two.\n3 Three.", "one two three"),
    ("12And so.", "and so"),
    (">> DR. LEE (V.O.): Come in. >> Thanks.", "come in thanks"),
    ("sil red sp boats sil", "red boats"),
    ("Ze všech sil.", "ze všech sil"),
    ("ANN: Yes.\nANN: No.", "yes no"),
    ("NATO: no comment.", "nato no comment"),
    ("Listen: Come in.", "listen come in"),
]


@pytest.mark.parametrize("text, transcript", [*PUNCTUATION, *QUOTES, *SOUNDS, *NOT_SAID])
def test_text_as_it_is_written(text, transcript):
    assert cleaned(text) == transcript
    assert cleaned(transcript) == transcript


@pytest.mark.parametrize(
    "text, named",
    [
        ("At 10:30 John left.", "'1'"),
        ("Ten km² of it, and no more than that.", "'²'"),
        ("A [noise] b", r"'\['"),
        ("*laughs* Yes", r"'\*'"),
        ("I saw xxx there", "'xxx'"),
        ("Some km/h", "'/'"),
        ("Pay in €", "'€'"),
        ("It is ma55 here", "--letters=0123456789"),
    ],
)
def test_what_was_said_in_an_unknown_way_is_rejected(text, named):
    with pytest.raises(Rejected, match=named):
        cleaned(text)


def test_tone_digits_are_no_numbers():
    assert cleaned("Ma55 ta21 3 ko33", language="en") == "ma55 ta21 three ko33"
    with pytest.raises(Rejected, match="'3'"):
        cleaned("Ma55 ta21 3 ko33")


def test_a_slip_in_much_text_makes_no_letter():
    assert find_letters(["Why? Who? Where? What? How? He said:come, why?not, how?so."]) == ""
    assert find_letters(["Stop 'em.", "And so on. " * 100]) == ""


@pytest.mark.parametrize("glottal", "'’ʻ")
def test_an_apostrophe_is_written_as_the_alphabet_has_it(glottal):
    assert cleaned("‘Oku fa'a.", alphabet=Alphabet(tuple(f" afkou{glottal}"))) == f"{glottal}oku fa{glottal}a"


def test_what_is_taken_from_words_is_shown_with_the_way_to_keep_it(caplog):
    assert cleaned("Ma:ta well-known, well-fed.") == "ma ta well known well fed"
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    assert "'-' (2), as in 'well-known,'; ':' (1), as in 'Ma:ta'" in record.message and "--letters=:" in record.message
    assert cleaned("Ma:ta well-known.", letters=":-") == "ma:ta well-known"


def test_letters_are_decided_once_for_a_corpus(tmp_path, caplog):
    cleaned("Na:na ze:ka.", tmp_path)
    assert cleaned("Lo: ?aba", tmp_path) == "lo: aba" and remembered_letters(str(tmp_path)) == ":"
    assert cleaned("Lo: ?aba", tmp_path, letters="?") == "lo ?aba" and "changed from ':' to '?'" in caplog.text
    assert cleaned("A-b?", tmp_path, alphabet=Alphabet(tuple(" ab-"))) == cleaned("A-b?", tmp_path) == "a-b"


@pytest.mark.parametrize("content", [":#", "\ufeff#\u00a0My notes\r\n\r\n# :\r\n", "#\n:\n"])
def test_the_file_of_letters_may_be_edited(tmp_path, content):
    (tmp_path / LETTERS_FILE).write_bytes(content.encode())
    assert remembered_letters(str(tmp_path)) == "#:"


def test_nobody_is_told_to_delete_the_letters_of_the_corpus(tmp_path):
    cleaned("Na:na ze:ka˥.", tmp_path)
    assert list_unspoken_labels(Alphabet(tuple(" a:˥,")), [str(tmp_path / "a.csv")])[0].endswith("letters: ','")


def test_common_voice_keeps_deepspeechs_rule(tmp_path):
    cleaner = Cleaner(TextSettings(), plain_sentence)
    assert cleaner.clean("NOTE: 'Yes,no' and/or l’an") == "note 'yesno' and/or l'an"
    cleaner.finish(str(tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "cues, said",
    [
        (["JOHN: COME IN.", "- MAN 2: Yes.\n- A: No."], ["COME IN.", "Yes. No."]),
        (["<i>John:</i> Come in.", "Mary Lee:\nThanks."], ["Come in.", "Thanks."]),
        (["Listen: Come in.", "He said: No."], ["Listen: Come in.", "He said: No."]),
    ],
)
def test_speakers_names_leave_subtitles(cues, said):
    text = "".join(f"{at}\n00:00:0{at},000 --> 00:00:0{at},900\n{cue}\n\n" for at, cue in enumerate(cues, 1))
    assert [cue.text for cue in parse_subtitles(text, "a.srt")[0]] == said


@pytest.mark.parametrize("mark", "=+@")
def test_one_word_does_not_make_a_sign_a_letter(mark):
    assert find_letters(["hello", f"{mark}sum of it"]) == ""
    assert find_letters([f"{mark}khoab ge", f"{mark}an ta"]) == mark

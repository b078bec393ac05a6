import copy
import struct
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.errors import UserError
from deepspeech_training.runtime import alphabet as alphabets
from deepspeech_training.runtime.alphabet import Alphabet, parse_alphabet, read_alphabet


def read(tmp_path, content):
    (tmp_path / "alphabet.txt").write_bytes(content)
    return read_alphabet(str(tmp_path / "alphabet.txt"))


def test_the_packaged_alphabet_is_the_one_in_data():
    packaged = Path(alphabets.__file__).with_name("english_alphabet.txt")
    assert packaged.read_bytes() == (Path(__file__).parents[2] / "data/alphabet.txt").read_bytes()
    assert "".join(Alphabet.english().labels) == " abcdefghijklmnopqrstuvwxyz'"


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_comments_escapes_and_line_endings(tmp_path, start, ending):
    lines = [b"# comment", b" ", b"", b"a", b"\\#", b"\\", b"ch", "\u2028".encode()]
    assert read(tmp_path, start + ending.join(lines)).labels == (" ", "a", "#", "\\", "ch", "\u2028")


def test_the_longest_label_wins():
    alphabet = Alphabet((" ", "c", "h", "ch", "sch", "]"))
    assert alphabet.encode("sch chc]") == [4, 0, 3, 1, 5]
    assert alphabet.unknown_characters("schs") == "s"
    with pytest.raises(UserError, match=r"U\+0073 LATIN SMALL LETTER S"):
        alphabet.encode("schs")


def test_a_shorter_label_is_taken_where_the_longest_leads_nowhere():
    alphabet = Alphabet((" ", "a", "ab", "bc"))
    assert alphabet.encode("ab abc") == [2, 0, 1, 3]
    assert (alphabet.unknown_characters("abc, c"), alphabet.drop_unknown("abc, c")) == (",c", "abc")


def test_an_alphabet_survives_copying():
    assert copy.deepcopy(Alphabet((" ", "a", "ab", "bc"))).encode("abc") == [1, 3]
    assert copy.deepcopy(Alphabet.utf8_bytes()).bytes_mode


def test_a_repeated_label_keeps_its_output_and_is_explained(tmp_path, caplog):
    alphabet = read(tmp_path, b" \na\nb\na\n")
    assert (alphabet.size, alphabet.encode("a")) == (4, [3])
    assert "alphabet.txt:4 repeats the label 'a' of line 2" in caplog.text


def test_a_missing_space_is_explained(tmp_path, caplog):
    assert read(tmp_path, b"\na\n").labels == ("a",)
    assert "no space label" in caplog.text


@pytest.mark.parametrize(
    "content, message",
    [
        (b"# nothing\n", "no labels"),
        (b" \na \n", ":2: the label 'a ' has white space"),
        (b" \n\xe9\n", ":2 is not UTF-8"),
        (" \na\n".encode("utf-16-le"), "UTF-16"),
        (b"x" * 33, ":1 has 33 characters"),
        (b"a\n" * 65536, "over 65535 labels"),
        (b"#" * (5 << 20), "too large"),
    ],
    ids=range(7),
)
def test_bad_files_are_explained(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "labels, text, expected",
    [
        (" ab", " A\t\u00a0 b\n", "a b"),
        (" AB", "a b", "A B"),
        (" aA", "a A", "a A"),
        (" Aß", "aß", "Aß"),
        (" iı", "Iİ", "ıi"),
        (" iı", "I", "ı"),
        (" Iİ", "ıi", "Iİ"),
        (" é", "E\u0301", "é"),
        (" e\u0301", "É", "e\u0301"),
        (" e\u0301", "é, ñ", "e\u0301, ñ"),
        (" ê\u0323", "ệ", "ê\u0323"),  # Vietnamese vowels with separate tone marks
        (" eẹ\u0301", "é e\u0301\u0323", "e\u0301 ẹ\u0301"),  # Yoruba
        (" \u095b", "\u091c\u093c", "\u095b"),  # a Devanagari letter that NFC takes apart
        (" \u1112\u1161\u11ab", "한", "\u1112\u1161\u11ab"),
        (" 日\u3000", "日\u3000日  日", "日\u3000日 日"),
        (" fi'", "ﬁ’", "ﬁ’"),  # only canonical equivalents count
        (" ب\u0651\u064e", "ب\u0651\u064e ب\u064e\u0651", "ب\u0651\u064e ب\u064e\u0651"),  # shadda and fatha
        (" ب\u0651\u064e", "ب\u0651\u064e\u0670، x", "ب\u0651\u064e\u0670، x"),  # beside what it cannot spell
        (" \u095b\u091c\u093c", "\u095b \u091c\u093c \u095b।", "\u095b \u091c\u093c \u095b।"),
        (" \u095bé", "\u095be\u0301", "\u095bé"),  # one letter of a word is respelt, and the other is not
        (" eé\u0301", "é e\u0301 E\u0301", "é e\u0301 e\u0301"),
        (" e", "e\u0301", "é"),  # one unknown letter, however it was typed
        (" iı\u0307", "I\u0307", "i"),
        (" 한", "\u1112\u1161\u11ab.", "한."),
        (" \uf900\u8c48", "\uf900", "\uf900"),  # a compatibility ideograph
        ((" ", "aé", "ch"), "Chae\u0301", "chaé"),
    ],
)
def test_transcripts_are_matched_to_the_alphabet(labels, text, expected):
    assert Alphabet(tuple(labels)).normalize(text) == expected


def test_dropping_characters_leaves_no_double_space():
    assert Alphabet.english().drop_unknown("well - it's 5, no?") == "well it's no"


def test_bytes_mode():
    alphabet = Alphabet.utf8_bytes()
    assert alphabet.encode(alphabet.normalize(" É  a")) == [0xC2, 0x88, 31, 96]
    assert alphabet.decode([0xC2, 0x88, 0xC2]) == "É\ufffd"
    assert len(alphabet.serialize()) == 1277
    assert alphabet.normalize("e\u0301\u202fa\u3000\tb\n") == "e\u0301\u202fa\u3000 b"


def test_binary_form():
    assert Alphabet((" ", "é")).serialize() == struct.pack("<HHH1sHH2s", 2, 0, 1, b" ", 1, 2, "é".encode())
    assert len(Alphabet.english().serialize()) == 142


def test_alphabets_are_values():
    assert copy.deepcopy(Alphabet.english()) == Alphabet.english() != Alphabet.utf8_bytes()
    assert len({Alphabet.english(), Alphabet.english()}) == 1


@given(st.text(st.sampled_from("ab#\\ \t\n^]-é\u0301") | st.characters(blacklist_categories=["Cs"]), max_size=40))
def test_any_text_is_an_alphabet_that_survives_saving_or_is_refused(text):
    try:
        alphabet = parse_alphabet(text, "alphabet.txt")
    except UserError as error:
        assert "alphabet.txt" in str(error)
    else:
        assert parse_alphabet(alphabet.to_text(), "again.txt") == alphabet
        assert [alphabet.decode(alphabet.encode(label)) for label in alphabet.labels] == list(alphabet.labels)


@given(st.sets(st.sampled_from("aeéêẹ\u0301\u0302\u0323"), min_size=1), st.text("aeéêẹệ \u0301\u0302\u0323"))
def test_normalising_keeps_the_text_canonically_equivalent(labels, text):
    normalised = Alphabet((" ", *sorted(labels))).normalize(text)
    assert unicodedata.normalize("NFD", normalised) == unicodedata.normalize("NFD", " ".join(text.split()))

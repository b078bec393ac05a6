import sys

import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.importers import common_voice, folder, kaldi, librispeech, voxforge
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.files import read_text
from deepspeech_training.text.cleaner import Cleaner, TextSettings
from deepspeech_training.text.corpus_rules import Rejected, plain_sentence
from deepspeech_training.text.validators import load_validator
from tests.corpus.wrong_files import WRONG_FILES

RULES = [corpus.RULES.clean for corpus in (folder, common_voice, librispeech, voxforge, kaldi)]


def cleaned(labels, text, rule):
    return Cleaner(TextSettings(alphabet=Alphabet(tuple(labels))), rule).clean(text)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "labels, text",
    [
        (" asudhDH", "Das Haus"),
        (" AB", "AB BA"),
        (" ab-_.?5(", "a-b a_b. 5? (a"),
        (" ب\u0651\u064e،", "ب\u0651\u064e، ب"),
        (" \u095b\u091c\u093c", "\u095b"),
        (" 日\u3000", "日\u3000日 日"),
        ((" ", "a", "c’h", "n-g"), "ac’h an-ga"),
        (" qzaA-", "qzqaqzq A-qz qzA"),
    ],
)
def test_no_rule_rewrites_what_the_alphabet_spells(labels, text, rule):
    assert cleaned(labels, text, rule) == text


@pytest.mark.parametrize(
    "labels, text, expected",
    [
        (" asudhH", "„Das Haus“, AUS!", "das Haus aus"),
        (" ab-", "A-b, a\u2011b a—b a_b", "a-b a-b a b a b"),
        (" ab", "a-b a\u2011b", "a b a b"),
        ((" ", "a", "c'h"), "Ac’h.", "ac'h"),
        (" ب\u0651\u064e", "ب\u0651\u064e، ب؟", "ب\u0651\u064e ب"),
    ],
)
@pytest.mark.parametrize("rule", [None, plain_sentence])
def test_the_rule_still_cleans_the_rest(labels, text, expected, rule):
    assert cleaned(labels, text, rule) == expected


@pytest.mark.parametrize("rule", [None, plain_sentence])
def test_a_rule_may_still_reject_the_rest(rule):
    with pytest.raises(Rejected, match="'5'"):
        cleaned(" aA", "A 5", rule)


def test_a_validator_imports_its_neighbours_at_once_or_later(tmp_path, monkeypatch):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/early_neighbour.py").write_text("tidy = str.lower\n")
    (tmp_path / "rules/late_neighbour.py").write_text("MARKS = '!'\n")
    (tmp_path / "rules/cy.py").write_text(
        "from early_neighbour import tidy\n"
        "def validate_label(text):\n"
        "    import late_neighbour\n"
        "    return tidy(text).strip(late_neighbour.MARKS)\n"
    )
    monkeypatch.chdir(tmp_path)
    path_before = list(sys.path)
    validate = load_validator("rules/cy.py")
    monkeypatch.chdir(tmp_path.parent)
    assert validate("Bore da!") == "bore da" and sys.path == path_before


@pytest.mark.parametrize("kind", WRONG_FILES)
@pytest.mark.parametrize("read", [read_text, lambda path: read_text(path, max_bytes=10), load_validator])
def test_a_file_of_another_kind_is_named(tmp_path, read, kind):
    (tmp_path / "file").write_bytes(WRONG_FILES[kind])
    with pytest.raises(UserError, match=kind):
        read(str(tmp_path / "file"))

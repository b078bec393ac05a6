"""What people's own importers and scripts import from DeepSpeech."""

import pickle
import subprocess
import sys
import types
from argparse import Namespace

import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.util import downloader, helpers, importers, text
from tests.importers.conftest import server  # noqa: F401
from tests.trainer import ROOT


@pytest.mark.parametrize(
    "label, cleaned",
    [
        ('"Well-met," she_said!', "well met she said"),
        ("  It's  Déjà ", "it's déjà"),
        ("a , b", "a  b"),
        ("4 of them", None),
        ("[noise]", None),
        ("?!", None),
    ],
)
def test_english_is_cleaned_as_deepspeech_cleaned_it(label, cleaned):
    assert importers.validate_label_eng(label) == cleaned


def test_the_locale_flag(tmp_path):
    (tmp_path / "cy.py").write_text("def validate_label(text):\n    return text.upper()\n")
    parse = importers.get_importers_parser(description="mine").parse_args
    validate = importers.get_validate_label(parse(["--validate_label_locale", str(tmp_path / "cy.py")]))
    assert pickle.loads(pickle.dumps(validate))("ab") == "AB"
    for args in parse([]), Namespace():
        assert importers.get_validate_label(args) is importers.validate_label_eng
    assert importers.get_validate_label(Namespace(validate_label_locale=tmp_path / "absent.py")) is None


def test_counters_add_up_to_a_report(capsys):
    counter, one = importers.get_counter(), importers.get_counter()
    one.update(all=5, failed=1, too_long=2, imported_time=16000 * 61, total_time=16000 * 90000)
    counter += one
    assert importers.get_imported_samples(counter) == 2
    importers.print_import_report(counter, 16000, 10)
    report = capsys.readouterr().out.splitlines()
    assert report[0] == "Imported 2 samples." and report[2] == "Skipped 2 samples that are longer than 10 seconds."
    assert report[3:] == ["Audio imported: 0:01:01 of 25:00:00."]
    assert helpers.secs_to_hours(3599.9) == "0:59:59"


def test_a_download_happens_once_and_an_error_page_is_not_kept(server, tmp_path):  # noqa: F811
    server.files["/a.zip"] = b"content"
    for _ in range(2):
        assert downloader.maybe_download("a", tmp_path / "new", f"{server.url}/a.zip") == str(tmp_path / "new/a")
    assert (tmp_path / "new/a").read_bytes() == b"content" and len(server.requests) == 1
    with pytest.raises(UserError, match="404"):
        downloader.maybe_download("b", tmp_path, f"{server.url}/b.zip")
    assert not (tmp_path / "b").exists()


def test_only_the_bar_needs_progressbar(monkeypatch):
    monkeypatch.setitem(sys.modules, "progressbar", None)
    with pytest.raises(ImportError, match="pip install progressbar2"):
        from deepspeech_training.util.downloader import SIMPLE_BAR
    monkeypatch.setitem(sys.modules, "progressbar", types.SimpleNamespace(Percentage=lambda: "%", Bar=lambda: "|"))
    from deepspeech_training.util.downloader import SIMPLE_BAR

    assert {"%", "|"} <= set(SIMPLE_BAR)


def test_the_alphabet_has_both_generations_of_methods():
    alphabet = text.Alphabet(ROOT / "data/alphabet.txt")
    assert alphabet.encode("a b") == text.text_to_char_array("a b", alphabet) == [1, 0, 2]
    assert (alphabet.decode([1, 0, 2]), alphabet.size()) == ("a b", 28)
    assert alphabet.CanEncode("ab") and not alphabet.CanEncode("Ab")
    with pytest.raises(KeyError):
        alphabet.encode("é")
    for transcript in "é", "":
        with pytest.raises(ValueError, match="of a.wav"):
            text.text_to_char_array(transcript, alphabet, context="a.wav")


def test_the_decoders_alphabet_gives_the_same_labels():
    theirs = pytest.importorskip("ds_ctcdecoder").Alphabet(str(ROOT / "data/alphabet.txt"))
    ours = text.Alphabet(ROOT / "data/alphabet.txt")
    assert list(text.text_to_char_array("it's a z", theirs)) == ours.Encode("it's a z")
    assert theirs.GetSize() == ours.GetSize()


def test_edit_distance_of_characters_and_of_words():
    assert (text.levenshtein("kitten", "sitting"), text.levenshtein(["a", "cat"], ["the", "cat", "sat"])) == (3, 2)


@pytest.mark.parametrize(
    "statement",
    [
        "import deepspeech_training.evaluate",
        "from deepspeech_training import evaluate",
        "from deepspeech_training.train import create_model",
        "import deepspeech_training.util.flags",
        "from deepspeech_training.util import audio",
        "from deepspeech_training.util.config import Config",
        "from deepspeech_training.util.helpers import check_ctcdecoder_version",
    ],
)
def test_other_parts_point_to_the_migration_page(statement):
    result = subprocess.run([sys.executable, "-c", statement], cwd=ROOT, capture_output=True, text=True)
    last_line = result.stderr.splitlines()[-1]
    assert last_line.startswith("ImportError: deepspeech_training.") and "docs/migrating.md" in last_line


def test_what_deepspeech_never_had_is_missing_as_usual():
    assert not hasattr(helpers, "nothing") and not hasattr(downloader, "nothing")
    with pytest.raises(ModuleNotFoundError):
        import deepspeech_training.util.nothing  # noqa: F401

import gzip
import re

import pytest

from deepspeech_training.cli.main import main
from deepspeech_training.runtime.alphabet import read_alphabet
from deepspeech_training.runtime.decoding.scorer import read_scorer
from tests.corpus.sounds import make_set
from tests.corpus.wrong_files import WRONG_FILES, tar_bytes
from tests.runtime.decoding.helpers import BYTES, DATA, decoder_for, spoken

pytestmark = pytest.mark.slow


CLEAN = b"turn the light on\nturn it off\nit's dark\n"
MANIFEST = b"wav_filename,wav_filesize,transcript\na.wav,1,Turn the light on\nb.wav,2,turn it off\nc.wav,3,it's dark\n"


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clean.txt").write_bytes(CLEAN)
    return lambda *arguments: main(["scorer", "--output", "out.scorer", *map(str, arguments)])


def test_three_lines_make_a_working_scorer(build, capsys):
    assert build("--text", "clean.txt", "--default_alpha", "1.5") == 0
    assert "a vocabulary of 8 words; 11 1-grams" in capsys.readouterr().out
    decoder = decoder_for("out.scorer")
    assert (decoder.alpha, decoder.decode_batch([spoken("turn the lighd off")])) == (1.5, ["turn the light off"])


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.txt", "\ufeffTurn the\u00a0light ON.\r\n\r\n* * *\r\n “Turn\tit — off!” \rIt's dark…".encode()),
        ("a.txt", b"<s> turn the light on </s>\nturn it off\nit's dark"),
        ("a.txt", "‘turn the_light’ on\nturn-it—off\nit’s…dark".encode()),
        ("a.TXT.GZ", gzip.compress(CLEAN)),
        ("a.csv", MANIFEST),
        ("a.jsonl", b"".join(b'{"audio_filepath": "a", "text": "%s"}\n' % line for line in CLEAN.splitlines())),
    ],
    ids=["typed", "marked", "typeset", "gzip", "csv", "jsonl"],
)
def test_text_in_any_form_gives_the_same_scorer(build, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert build("--text", "clean.txt", "--output", "clean.scorer") == build("--text", name) == 0
    assert (tmp_path / "out.scorer").read_bytes() == (tmp_path / "clean.scorer").read_bytes()


@pytest.mark.parametrize("given", ["set-0.tar,set-1.tar,set-2.tar", "set-{0..2}.tar"])
def test_the_tars_that_training_reads_give_their_transcripts(build, tmp_path, given):
    for number, line in enumerate(CLEAN.splitlines()):
        (tmp_path / f"set-{number}.tar").write_bytes(tar_bytes([("a.wav", b"RIFF"), ("a.txt", line)]))
    assert build("--text", "clean.txt", "--output", "clean.scorer") == build("--text", given) == 0
    assert (tmp_path / "out.scorer").read_bytes() == (tmp_path / "clean.scorer").read_bytes()


def test_several_files_and_upstreams_form_of_pruning(build):
    assert build("--text", "clean.txt,clean.txt", "--text", DATA / "corpus.txt", "--prune", "0|0|1", "--top_k", 9) == 0
    assert read_scorer("out.scorer").layout.counts[0] == 9 + 3


def test_words_that_cannot_be_spelt_are_reported(build, tmp_path, capsys):
    (tmp_path / "a.txt").write_text("naïve it is\n42 it is", "utf-8")
    assert build("--text", "a.txt") == 0
    output = capsys.readouterr().out
    assert "'naïve'" in output and "U+00EF" in output and "33.33% of the text" in output


def test_another_alphabet_and_bytes_mode(build, tmp_path):
    (tmp_path / "a.txt").write_text("Да нет", "utf-8")
    (tmp_path / "alphabet.txt").write_text("\n".join("данет "), "utf-8")
    alphabet = read_alphabet("alphabet.txt")
    assert build("--text", "a.txt", "--alphabet_config_path", "alphabet.txt") == 0
    assert decoder_for("out.scorer", alphabet).decode_batch([spoken("да нед", alphabet)]) == ["да нет"]
    for options, expected in ([], "Данет"), (["--units", "words"], "Да нет"):
        assert build("--text", "a.txt", "--bytes_output_mode", *options) == 0
        assert decoder_for("out.scorer", BYTES, lm_beta=0).decode_batch([spoken("Да нет", BYTES)]) == [expected]


def test_marks_that_the_alphabet_has_are_spelling(build, tmp_path):
    (tmp_path / "a.txt").write_text("a-b a’b", "utf-8")
    (tmp_path / "alphabet.txt").write_text("\n".join("ab-’' "), "utf-8")
    alphabet = read_alphabet("alphabet.txt")
    assert build("--text", "a.txt", "--alphabet_config_path", "alphabet.txt") == 0
    assert decoder_for("out.scorer", alphabet).decode_batch([spoken("a-b a’b", alphabet)]) == ["a-b a’b"]


@pytest.mark.parametrize("text, warned", [("да нет", True), ("你好世界", False), ("你 好 世 界", False)])
def test_a_scorer_that_would_lose_the_spaces_says_so(build, tmp_path, capsys, text, warned):
    (tmp_path / "a.txt").write_text(text, "utf-8")
    assert build("--text", "a.txt", "--bytes_output_mode") == 0
    assert ("--units words" in capsys.readouterr().out) == warned


def test_a_scorer_of_any_name_can_be_built_again(build):
    assert build("--text", "clean.txt", "--output", "lm") == build("--text", "clean.txt", "--output", "lm") == 0


@pytest.mark.parametrize(
    "arguments, content, message",
    [
        ("", b"", "either --text"),
        ("--text absent", b"", "Cannot read absent"),
        ("--text bad", b" \n...\n", "no text in bad"),
        ("--text bad", "café".encode("cp1252"), "not UTF-8"),
        ("--text bad", "cafe".encode("utf-16-le"), "UTF-16"),
        ("--text bad", "да".encode(), "--alphabet_config_path"),
        ("--text bad", b"a" * 2**20 + b"a", "bad:1 has over"),
        ("--text bad", MANIFEST, "starts like a manifest"),
        ("--text bad", b"\n\\data\\\n", "Give it as --lm"),
        ("--text bad.gz", gzip.compress(WRONG_FILES["tar archive"]), "is a tar archive"),
        ("--text bad.gz", gzip.compress(CLEAN)[:-9], "Cannot read bad.gz"),
        ("--text clean.txt --order 7", b"", "orders 2 to 6"),
        ("--text clean.txt --prune 1,1", b"", "start at 0"),
        ("--text clean.txt --prune 0,x", b"", "whole numbers"),
        ("--text clean.txt --prune 0,9", b"", "Prune less"),
        ("--text clean.txt --units characters", b"", "--bytes_output_mode"),
        ("--text clean.txt --alphabet_config_path bad", b"a\nb\n", "no space label, and"),
        ("--text clean.txt --output clean.txt", b"", "would replace an input"),
        ("--text clean.txt --output bad", b"my notes", "is not a scorer"),
        ("--text clean.txt --output bad", (DATA / "trie.binary").read_bytes(), "is not a scorer"),
        ("--text clean.txt --output new/", b"", "cannot be written. Give a file"),
        ("--lm /dev/null", b"", "a folder or a pipe"),
        ("--lm bad --order 4", b"", "--order applies to --text"),
        ("--lm bad", (DATA / "trie.binary").read_bytes()[:5000], "is truncated"),
        ("--lm bad --bytes_output_mode", (DATA / "trie.binary").read_bytes(), "--units words"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_explained_and_nothing_is_lost(build, tmp_path, capsys, arguments, content, message):
    files = {"bad": content, "bad.gz": content, "out.scorer": b"earlier", "clean.txt": CLEAN}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert build(*arguments.split()) == 1
    assert message in capsys.readouterr().out
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_dropping_gives_the_very_text_that_training_sees(build, tmp_path, capsys):
    manifest = make_set(tmp_path, ["It’s a well-known café, 42 - no?", "co_op…x"])
    assert main(["check", manifest, "--drop_unknown_characters", "--write_clean", "trained.csv"]) == 0
    assert "its a wellknown caf no" in (tmp_path / "trained.csv").read_text()
    assert build("--text", "trained.csv", "--output", "trained.scorer") == build("--text", manifest) == 0
    assert "If training had --drop_unknown_characters" in capsys.readouterr().out
    assert build("--text", manifest, "--drop_unknown_characters") == 0
    assert "'’' '-' 'é'" in capsys.readouterr().out
    assert (tmp_path / "out.scorer").read_bytes() == (tmp_path / "trained.scorer").read_bytes()


def test_dropping_applies_to_an_arpa_model_and_its_word_list(build, tmp_path):
    (tmp_path / "a.arpa").write_text((DATA / "two_unknowns.arpa").read_text().replace("north", "Nor-th"))
    (tmp_path / "words").write_text("Nor-th up")
    assert build("--lm", "a.arpa", "--vocab", "words", "--drop_unknown_characters") == 0
    assert decoder_for("out.scorer").decode_batch([spoken("north up")]) == ["north up"]


@pytest.mark.parametrize("kind", [kind for kind in WRONG_FILES if kind != "compressed"])
@pytest.mark.parametrize(
    "arguments",
    [
        "--text x",
        "--text x.gz",
        "--text x.csv",
        "--lm x",
        "--lm a.arpa --vocab x",
        "--text clean.txt --alphabet_config_path x",
    ],
)
def test_a_file_of_another_kind_is_named(build, tmp_path, capsys, arguments, kind):
    (tmp_path / "a.arpa").write_bytes((DATA / "corpus.arpa").read_bytes())
    (tmp_path / arguments.split()[-1]).write_bytes(WRONG_FILES[kind])
    assert build(*arguments.split()) == 1 and re.search(kind, capsys.readouterr().out)


def test_gzipped_text_is_read_under_any_name(build, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(CLEAN))
    assert build("--text", "packed", "--output", "packed.scorer") == build("--text", "clean.txt") == 0
    assert (tmp_path / "packed.scorer").read_bytes() == (tmp_path / "out.scorer").read_bytes()


def test_no_path_is_a_pattern(build, tmp_path):
    (tmp_path / "[c]lean*.txt").write_text("only")
    assert build("--text", "[c]lean*.txt", "--output", "[a]?/*.scorer") == 0
    assert read_scorer("[a]?/*.scorer").layout.word_count == 3


def test_dev_text_weighs_the_files_and_shows_what_the_vocabulary_lacks(build, tmp_path, capsys):
    (tmp_path / "dev.txt").write_text("Turn the lamp off!\nTurn the heater on, please.\n")
    (tmp_path / "list.txt").write_text("lamp\n")
    assert build("--text", "clean.txt", "--text", DATA / "corpus.txt", "--dev_files", "dev.txt") == 0
    output = capsys.readouterr().out
    assert float(re.search(r"Mixing weights: ([\d.]+)% clean.txt, [\d.]+% .*corpus.txt", output)[1]) > 60
    assert "33.3% of the words (3 of 9) are outside" in output and "Build the scorer with --open_vocabulary" in output
    assert build("--text", "clean.txt", "--words", "list.txt", "--dev_files", "dev.txt", "--open_vocabulary") == 0
    output = capsys.readouterr().out
    assert "22.2% of the words (2 of 9) are outside" in output and "To have fewer of them to spell out" in output
    assert decoder_for("out.scorer").decode_batch([spoken("turn the heater on")]) == ["turn the heater on"]


def test_dev_text_that_is_also_counted_gets_a_warning(build, capsys):
    assert build("--text", "clean.txt", "--dev_files", "./clean.txt") == 0
    assert "W A file of --dev_files is also a --text" in capsys.readouterr().out


def test_an_alphabet_without_a_space_gets_an_open_scorer_of_its_labels(build, tmp_path, capsys):
    (tmp_path / "alphabet.txt").write_text("a\nch\nt\n")
    (tmp_path / "text.txt").write_text("Chat, at 12!\ntach")
    flags = "--text", "text.txt", "--alphabet_config_path", "alphabet.txt"
    assert build(*flags) == 1 and "add --open_vocabulary" in capsys.readouterr().out
    assert build(*flags, "--open_vocabulary") == 0 and "a vocabulary of 3 characters" in capsys.readouterr().out
    alphabet = read_alphabet("alphabet.txt")
    assert decoder_for("out.scorer", alphabet).decode_batch([spoken("tachat", alphabet)]) == ["tachat"]


@pytest.mark.parametrize(
    "flags, message",
    [
        (("--words", "clean.txt"), "--words widens the vocabulary of --text"),
        (("--text", "clean.txt", "--words", "absent.txt"), "Cannot read absent.txt"),
        (("--text", "clean.txt", "--dev_files", "empty.txt"), "There is no text in empty.txt"),
        (("--text", "clean.txt", "empty.txt", "--dev_files", DATA / "corpus.txt"), "There is no text in empty.txt"),
        (("--text", *["clean.txt"] * 17, "--dev_files", "empty.txt"), "Join those of a kind"),
    ],
)
def test_mistakes_in_mixing(build, tmp_path, capsys, flags, message):
    (tmp_path / "empty.txt").write_text("\n")
    assert build(*flags) == 1 and message in capsys.readouterr().out
    assert not (tmp_path / "out.scorer").exists()

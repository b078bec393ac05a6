import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import deepspeech_training
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding.scorer import read_scorer
from deepspeech_training.runtime.decoding.vocabulary import accepts
from deepspeech_training.scorers.ngram_model import hash_of
from deepspeech_training.scorers.package import write_weights
from tests.corpus.wrong_files import WRONG_FILES
from tests.runtime.decoding.helpers import (
    BYTES,
    DATA,
    ENGLISH,
    KENLM_TYPES,
    Arpa,
    decoder_for,
    query,
    scorer_from_model,
    scorer_from_text,
    spoken,
)


def test_words_hash_as_in_kenlm():
    assert (hash_of("the"), hash_of("greasy wash")) == (0xA43B27AC1AE5A22B, 0x8FBCDA23DB554079)


@pytest.mark.parametrize("kind", KENLM_TYPES)
def test_each_type_of_kenlm_binary_gives_its_arpa_files_scores(kind, tmp_path):
    scorer, arpa = read_scorer(str(scorer_from_model(tmp_path, DATA / f"{kind}.binary"))), Arpa(DATA / "corpus.arpa")
    assert scorer.layout.kind == KENLM_TYPES.index(kind)
    assert bool(scorer.layout.orders[1].pointer_entries > 1) == ("array" in kind)
    errors = [abs(query(scorer, words) - arpa.query(words)) for words in arpa.questions()]
    # The text has a few more 4-grams than 8 bits have bins.
    assert max(errors) < (0.1 if kind == "quantised_array_trie" else 1e-5) and np.median(errors) < 1e-5


def test_the_released_scorers_are_read(reference_data):
    scorer = decoder_for(reference_data / "scorers/pruned_lm.scorer").scorer
    assert (scorer.alpha, scorer.beta, scorer.word_id(b"the")) == pytest.approx((0.75, 1.85, 2293))
    scores = [query(scorer, text.split()) * np.log(10) for text in ("<s> she", "<s> she had", "had your dark suit")]
    assert scores == pytest.approx([-4.976410, -0.970071, -2.046021], abs=1e-5)
    words = (reference_data / "scorers/vocab.pruned.txt").read_text().split()
    assert all(accepts(scorer.vocabulary, ENGLISH.encode(f"{word} ")) for word in words[::10])
    characters = decoder_for(reference_data / "scorers/pruned_lm.bytes.scorer", BYTES)
    assert characters.decode_batch([spoken("greasy", BYTES)]) == ["greasy"]


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:d0cf\nsize 953363776\n", "Git LFS pointer"),
        ((DATA / "corpus.arpa").read_bytes(), "ARPA language model.*--lm"),
        (gzip.compress(b"\\data\\"), "compressed"),
        ((DATA / "probing.binary").read_bytes(), "bare KenLM binary.*--lm"),
        (b"EIRT\x05\0\0\0", "0.6 or older"),
        (b"<!DOCTYPE html>", "web page"),
        (b"the cat sat", "not a scorer"),
        (WRONG_FILES["tar archive"], "tar archive"),
        (WRONG_FILES["Parquet file"], "Parquet file"),
    ],
    ids=range(10),
)
def test_another_kind_of_file_is_named(content, message, tmp_path):
    (tmp_path / "x.scorer").write_bytes(content)
    with pytest.raises(UserError, match=message):
        decoder_for(tmp_path / "x.scorer")


def test_a_missing_path_or_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in ("absent", "does not exist"), ("pipe", "not a regular file"):
        with pytest.raises(UserError, match=message):
            decoder_for(tmp_path / name)


def test_a_cut_anywhere_is_called_truncation(toy_scorer, tmp_path):
    content, model_end = toy_scorer.read_bytes(), read_scorer(str(toy_scorer)).layout.end
    for size in [*range(1, len(content), 97), model_end - 1, model_end, model_end + 1, len(content) - 1]:
        (tmp_path / "cut").write_bytes(content[:size])
        with pytest.raises(UserError, match="bare KenLM.*--vocab" if size == model_end else "is truncated"):
            read_scorer(str(tmp_path / "cut"))


def swapped(first, second):
    return Alphabet(tuple({first: second, second: first}.get(label, label) for label in ENGLISH.labels))


@pytest.mark.parametrize(
    "alphabet, reason",
    [
        (Alphabet(ENGLISH.labels[:-1]), "at least 28 labels, and this alphabet has 27"),
        (Alphabet((*ENGLISH.labels[1:], " ")), "does not know"),
        (Alphabet(tuple(label.upper() for label in ENGLISH.labels)), "does not know"),
        (swapped("r", "s"), "does not know"),
        (BYTES, "not for --bytes_output_mode"),
    ],
    ids=["smaller", "shifted", "capitals", "two letters swapped", "bytes"],
)
def test_another_alphabet_is_noticed(toy_scorer, alphabet, reason):
    with pytest.raises(UserError, match=f"made for another alphabet.*{reason}"):
        decoder_for(toy_scorer, alphabet)


def test_a_doubt_about_one_rare_letter_is_a_warning_and_added_labels_are_fine(toy_scorer, caplog):
    decoder_for(toy_scorer, Alphabet((*ENGLISH.labels, "é")))
    assert not caplog.records
    decoder_for(toy_scorer, swapped("'", "é"))
    assert "neighbourés" in caplog.text


def test_a_bytes_scorer_needs_a_bytes_model(tmp_path):
    with pytest.raises(UserError, match="bytes-mode scorer"):
        decoder_for(scorer_from_text(tmp_path, "abc", BYTES, characters=True))


def damaged_copies(content, count):
    random = np.random.RandomState(0)
    for _ in range(count):
        copy, length = bytearray(content), random.choice([1, 4, 64, 2000])
        start = random.randint(88, random.choice([160, len(content), len(content)]))
        length = min(length, len(content) - start)
        copy[start : start + length] = [random.bytes(length), b"\xff" * length, bytes(length)][random.randint(3)]
        yield copy


@pytest.mark.parametrize("kind", KENLM_TYPES)
@pytest.mark.parametrize("back_end", ["builtin", "ds_ctcdecoder"])
def test_damage_gives_a_message_or_a_transcript(kind, back_end, tmp_path):
    if back_end == "ds_ctcdecoder":
        pytest.importorskip("ds_ctcdecoder")
    clip, refusals = spoken("the old ferryman sees the river", noise=2), 0
    for copy in damaged_copies(scorer_from_model(tmp_path, DATA / f"{kind}.binary").read_bytes(), 60):
        path = tmp_path / "damaged"
        path.write_bytes(copy)
        try:
            assert len(decoder_for(path, decoder=back_end).decode_batch([clip])) == 1
        except UserError as error:
            assert str(path) in str(error)
            refusals += 1
        path.unlink()
    assert refusals > 10


def test_new_weights_change_nothing_else(toy_scorer, tmp_path):
    content, path, link = toy_scorer.read_bytes(), tmp_path / "real.scorer", tmp_path / "link.scorer"
    path.write_bytes(content)
    path.chmod(0o640)
    link.symlink_to(path)
    running = read_scorer(str(link))
    write_weights(str(link), 1.5, -0.25)
    changed = read_scorer(str(path))
    assert (changed.alpha, changed.beta, path.stat().st_mode & 0o777, link.is_symlink()) == (1.5, -0.25, 0o640, True)
    assert running.ngrams.data.tobytes() == content
    with pytest.raises(UserError, match="alpha is nan"):
        write_weights(str(path), float("nan"), 0)
    write_weights(str(path), running.alpha, running.beta)
    assert path.read_bytes() == content and sorted(tmp_path.iterdir()) == [link, path]


def test_compiled_code_is_cached_where_the_package_folder_cannot_hold_it(tmp_path):
    package = tmp_path / "runtime"
    source = Path(deepspeech_training.__file__).with_name("runtime")
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "decoding/__pycache__").touch()  # Unlike a permission, a file in the way stops root too.
    script = (
        "import numpy; from runtime.decoding.ngram_lookup import word_hash as f;"
        "f(numpy.zeros(1, 'u1'), 0, 1); print(len(f.stats.cache_hits))"
    )
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    runs = [subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment) for _ in range(2)]
    assert runs == [b"0\n", b"1\n"] and list((tmp_path / "cache").rglob("*.nbc"))

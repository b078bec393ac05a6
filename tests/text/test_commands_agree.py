"""For any text and alphabet, import, align, label and the scorer give the same words, and the scorer has them all."""

import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from deepspeech_training.aligning.script import Script
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.prepare import alphabet_from_manifests
from deepspeech_training.importers.folder import import_folder
from deepspeech_training.importers.settings import ImportSettings
from deepspeech_training.labelling.screening import Label, Screening
from deepspeech_training.labelling.settings import LabelSettings
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.audio.reading import write_wav
from deepspeech_training.runtime.decoding.scorer import read_scorer
from deepspeech_training.scorers.package import build_scorer
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.teachers.labeller import Hypothesis
from deepspeech_training.text.cleaner import TextSettings
from tests.corpus.sounds import RATE, chirp
from tests.test_text_is_kept import stored_entries

SEEDS = range(40)
SCRIPTS = ["abeknoŋɛé", "абвеноя", "αβελοω", "աբելո", "ابتسمن", "መልካምቀን", "ᑖᓂᓯᑌ", ["का", "मि", "न", "स्त"]]
# Each is how a language writes a sound, as what is typed and what is kept, and whether it may start a word.
SOUNDS = [("‘", "'", True), ("'", "'", True), (":", ":", False), ("?", "?", True), ("!", "!", True)]
SOUNDS += [("55", "55", False), ("²¹", "²¹", False), ("˥", "˥", False), ("", "", False)]
BETWEEN = [" "] * 6 + [", ", ",", ";", "...", "…", " — ", "—", "-", "--", "፡", "، ", "\u00a0", "\u200b ", "[12] ", "† "]
STOPS = [".", "։", "۔", "።", "᙮", "।", "…"]
QUOTES = [("", "")] * 4 + [("“", "”"), ("« ", " »"), ('"', '"'), ("„", "“"), ("「", "」")]
OPENINGS = [""] * 4 + ["\\v 7 ", "GEN 1:3 ", ">> ", "— ", "\\p \\v 2 \\f + \\ft note\\f*"]
SECONDS = 6


def language_and_text(chance):
    """Sentences as they are printed, and as they are said."""
    letters, (typed, kept, may_start) = chance.choice(SCRIPTS), chance.choice(SOUNDS)
    printed, said = [], []
    for _ in range(3):
        sentence, words = "", []
        for number in range(chance.randint(4, 6)):
            head, tail = ("".join(chance.choices(letters, k=2)) for _ in range(2))
            parts = ["", head + tail] if may_start and number % 2 else [head, tail]
            words.append(kept.join(parts))
            word = typed.join(parts) + chance.choice(["", "", "\u00ad"])
            between = chance.choice(BETWEEN) if parts[0] else " "  # Elsewhere a leading mark may close a quotation.
            sentence += between + word if number else word.capitalize()
        opener, closer = chance.choice(QUOTES + [("'", "'"), ("‘", "’")] * (kept != "'"))
        printed.append(chance.choice(OPENINGS) + opener + sentence + chance.choice(STOPS) + closer)
        said.append(" ".join(words))
    return printed, said


def imported(folder, printed, text):
    (folder / "in").mkdir()
    for number, sentence in enumerate(printed):
        write_wav(str(folder / f"in/{number}.wav"), chirp(SECONDS + number / 10), RATE)
        (folder / f"in/{number}.txt").write_text(sentence, "utf-8")
    import_folder(str(folder / "in"), str(folder / "corpus"), ImportSettings(text, dev_fraction=0, test_fraction=0))
    return list(read_manifest(str(folder / "corpus/in.csv"))[0].transcripts)


def aligned(corpus, printed, text, model):
    book = "\n".join(printed)
    script = Script(book, text.for_corpus(corpus, [book], model), model)
    return script.transcript(0, len(script.words))


def labelled(corpus, printed, text):
    clip = SimpleNamespace(span=SimpleNamespace(seconds=4))
    labels = [Label(clip, Hypothesis(sentence, 0.9)) for sentence in printed]
    settings = LabelSettings("unused", corpus, text, language="xx", teacher="unused")
    Screening(labels, settings, SimpleNamespace(alphabet=None, min_confidence=0)).run()
    return [label.transcript for label in labels]


def scorers_words(path, printed, alphabet):
    Path(path).write_text("\n".join(printed), "utf-8")
    build_scorer(ScorerSettings(f"{path}.scorer", text=(path,), order=2), alphabet)
    vocabulary = read_scorer(f"{path}.scorer").vocabulary
    return {alphabet.decode(labels).strip() for labels in stored_entries(vocabulary, vocabulary.start)}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_four_commands_give_the_same_words(tmp_path, seed):
    chance = random.Random(seed)
    printed, said = language_and_text(chance)
    given = Alphabet(tuple(sorted(set(" ".join(said))))) if seed % 2 else None
    text, corpus = TextSettings(alphabet=given), str(tmp_path / "corpus")

    assert imported(tmp_path, printed, text) == said
    trained = given or alphabet_from_manifests([f"{corpus}/in.csv"])
    # The corpus remembers its letters, whatever the model spells with.
    for model in trained, Alphabet((*trained.labels, "-", ",")), Alphabet.utf8_bytes():
        assert aligned(corpus, printed, TextSettings(), model) == " ".join(said)
    assert labelled(corpus, printed, TextSettings()) == said
    for path in f"{corpus}/book.txt", f"{tmp_path}/elsewhere.txt":
        assert scorers_words(path, printed, trained) == set(" ".join(said).split())

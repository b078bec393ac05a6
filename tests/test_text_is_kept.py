"""For any alphabet and any text made of its labels, training, importers and scorers all keep that text."""

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from deepspeech_training.corpus.manifests import write_csv
from deepspeech_training.corpus.prepare import prepare_training_set
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.feeding.loader import Loader
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.audio.reading import write_wav
from deepspeech_training.runtime.decoding.scorer import read_scorer
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.scorers.package import build_scorer
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.text.cleaner import Cleaner, TextSettings
from tests.corpus.sounds import RATE, chirp

pytestmark = pytest.mark.slow


# Characters that normalising, folding of case or cleaning would change, in groups that act on one another.
SCRIPTS = [
    "abc",
    "aAbB-'’.,_5",
    "iIıİß\u0307σςΣ",
    "eéêẹ\u0301\u0302\u0323",
    "با\u0651\u064e\u0650\u0654أ،",
    "\u095b\u091c\u093c\u094d\u09c7\u09be\u09cb\u09df",
    "ש\u05c1\u05bc\u05b8\ufb2a",
    "\u1112\u1161\u11ab한하\uf900\u8c48\u212bÅ",
]
OWN_SPACES = ["\u00a0", "\u202f", "\u3000"]
ANY_CHARACTERS = st.text(st.characters(blacklist_categories=["Cs", "Cc", "Zs", "Zl", "Zp"]), min_size=1, max_size=6)


@st.composite
def alphabets_with_words(draw):
    characters = draw(st.sampled_from(SCRIPTS) | st.sampled_from(SCRIPTS) | ANY_CHARACTERS)
    label = st.sampled_from(characters) | st.text(characters, min_size=1, max_size=3)
    labels = draw(st.lists(label, min_size=1, max_size=10)) + draw(st.lists(st.sampled_from(OWN_SPACES), max_size=1))
    word = st.lists(st.sampled_from(labels), min_size=1, max_size=5).map("".join)
    in_bytes = draw(st.integers(0, 5)) == 5
    alphabet = Alphabet.utf8_bytes() if in_bytes else Alphabet(tuple(draw(st.permutations([" ", *labels]))))
    return alphabet, draw(st.lists(word, min_size=1, max_size=4))


def stored_entries(vocabulary, state, labels=()):
    first, count = int(vocabulary.states["first"][state]), int(vocabulary.states["arcs"][state])
    if np.isfinite(vocabulary.states["weight"][state]):
        yield labels
    for arc in vocabulary.arcs[first : first + count]:
        yield from stored_entries(vocabulary, arc["target"], (*labels, int(arc["label"]) - 1))


@settings(max_examples=200)
@given(alphabets_with_words(), st.booleans())
@example((Alphabet((" ", "a", "ab", "bc")), ["abc", "ab"]), False)
@example((Alphabet((" ", "a", "c’h", "n-g")), ["c’han-g"]), False)
@example((Alphabet((" ", "A.")), ["A.A."]), False)
def test_what_training_encodes_and_the_scorer_stores_decode_to_the_text(tmp_path_factory, drawn, drops):
    alphabet, words = drawn
    text = " ".join(words)
    assume(text.strip())
    folder, features = tmp_path_factory.mktemp("kept"), FeatureSettings()
    manifest, output = str(folder / "set.csv"), str(folder / "set.scorer")
    write_csv(manifest, [("a.wav", write_wav(str(folder / "a.wav"), chirp(10), RATE), text)])

    assert Cleaner(TextSettings(alphabet=alphabet).for_corpus("", [text])).clean(text) == text

    clips = prepare_training_set([manifest], alphabet, features.framing, CheckSettings("stop", drops))
    with Loader(clips, alphabet, features) as loader:
        (batch,) = next(loader.steps([[np.array([0])]]))
    trained = batch.labels[0].tolist()
    assert alphabet.decode(trained) == text

    build_scorer(ScorerSettings(output, text=(manifest,), drop_unknown_characters=drops), alphabet)
    scorer = read_scorer(output)
    entries = stored_entries(scorer.vocabulary, scorer.vocabulary.start)
    stored = {alphabet.decode(labels)[:-1]: labels for labels in entries}
    assert stored.keys() == set(words) and all(scorer.word_id(word.encode()) for word in words)
    # Equal text is not enough: the search can follow only the labels that the model has learnt.
    assert [label for word in words for label in stored[word]][:-1] == trained

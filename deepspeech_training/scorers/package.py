"""Building a `.scorer` from text, an ARPA model or a KenLM binary."""

import io
import logging
import os
import shutil
from dataclasses import replace
from functools import partial
from typing import IO, Callable, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import check_destinations, replacing
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.files import read_head
from deepspeech_training.runtime.base.settings import given_or
from deepspeech_training.runtime.decoding.kenlm_layout import SIGNATURE, TRIE, WORD_STRINGS_FLAG, Layout, read_layout
from deepspeech_training.runtime.decoding.ngram_lookup import UNKNOWN_WORD, is_sound, log10_probability, map_ngrams
from deepspeech_training.runtime.decoding.open_vocabulary import OpenVocabulary
from deepspeech_training.runtime.decoding.scorer import (
    Scorer,
    check_alphabet,
    damage_error,
    mapped,
    read_scorer,
    space_label,
    split_units,
    stored_spelling,
    trailer,
    unit_labels,
    word_id,
)
from deepspeech_training.runtime.decoding.settings import DEFAULT_ALPHA, DEFAULT_BETA, OpenWeights, check_weight
from deepspeech_training.runtime.decoding.vocabulary import all_units, serialize_vocabulary
from deepspeech_training.scorers.arpa import read_arpa
from deepspeech_training.scorers.corpus import TextCorpus, read_corpus, read_dev, sampled_corpus, word_model
from deepspeech_training.scorers.coverage import advice_on_unknown_words, describe_share
from deepspeech_training.scorers.extension import Extension
from deepspeech_training.scorers.ngram_model import NgramModel, write_trie
from deepspeech_training.scorers.open_models import build_open_vocabulary
from deepspeech_training.scorers.reading import read_lines
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.scorers.spelling import ScorerSpelling, without_sentence_marks
from deepspeech_training.scorers.tokens import split_by_spelling

log = logging.getLogger(__name__)

_MOST_WORDS_WITHOUT_NGRAMS = 2_000_000
_LEAST_UNKNOWN_SHARE = 0.005  # A text that repeats itself says nothing of how common new words are.


class BuiltScorer(NamedTuple):
    """The size of a scorer that was written."""

    counts: Tuple[int, ...]  # of n-grams, order by order
    vocabulary_size: int
    file_bytes: int
    unknown_share: Optional[float] = None  # of the dev files' words, those outside the vocabulary


class _WordModel(NamedTuple):
    counts: Sequence[int]
    words: Sequence[str]
    write: Callable[[IO[bytes]], None]  # writes the KenLM binary
    unigram: Callable[[str], Tuple[int, float]]  # a word's id and probability
    corpus: Optional[TextCorpus] = None
    weights: Tuple[float, float] = (DEFAULT_ALPHA, DEFAULT_BETA)


def build_scorer(settings: ScorerSettings, alphabet: Alphabet) -> BuiltScorer:
    """Write the scorer. The output takes its name only once it is whole."""
    has_space = space_label(alphabet) is not None
    if settings.characters and not (alphabet.bytes_mode or (settings.open_vocabulary and not has_space)):
        raise UserError(
            "Characters can be the units only with --bytes_output_mode, or with --open_vocabulary and an alphabet "
            "that has no space."
        )
    if not settings.characters and not has_space:
        raise UserError(
            "The alphabet has no space label, and a scorer needs one to end each word. For a language without spaces, "
            "add --open_vocabulary; or, for the stock clients, train and build the scorer with --bytes_output_mode."
        )
    _check_output(settings)
    try:
        built = _write_scorer(settings, alphabet)
    except MemoryError:
        raise UserError(
            f"The memory that this process may use ran out, so {settings.output} was not written. Make a binary model "
            "with KenLM's lmplz and build_binary, which work on disk, and package it with --lm."
        ) from None
    ngrams = ", ".join(f"{count:,} {order}-grams" for order, count in enumerate(built.counts, 1))
    units = f"{built.vocabulary_size:,} {'characters' if settings.characters else 'words'}"
    log.info("Wrote %s (%s bytes): a vocabulary of %s; %s.", settings.output, f"{built.file_bytes:,}", units, ngrams)
    return built


def _write_scorer(settings: ScorerSettings, alphabet: Alphabet) -> BuiltScorer:
    with replacing(settings.output) as file:
        dev = read_dev(settings, alphabet)
        source = _existing_model(settings, alphabet) if settings.lm else _estimate(settings, alphabet, dev)
        units, _ = split_by_spelling(source.words, alphabet, settings.vocab or settings.lm)
        if settings.characters:
            example = next((unit for unit in units if len(split_units(unit, alphabet, True)) > 1), None)
            if example:
                raise UserError(f"{settings.lm} has words, such as {example!r}, not characters. Add --units words.")
        source.write(file)
        file.write(trailer(settings.characters, *map(given_or, (settings.alpha, settings.beta), source.weights)))
        entries = (unit_labels(alphabet, unit, settings.characters) for unit in units)
        file.write(serialize_vocabulary(entries, file.tell()))
        unknown_share = _report_unknown_words(dev, units, settings) if dev else None
        if source.corpus and not (dev or settings.words or settings.open_vocabulary):
            _foresee_unknown_words(source.corpus, settings)
        if settings.open_vocabulary:
            for part in _open_vocabulary(settings, alphabet, source, units, dev).serialized(file.tell()):
                file.write(part)
        return BuiltScorer(tuple(source.counts), len(units), file.tell(), unknown_share)


def _count_unknown(dev: Sequence[Sequence[str]], units: Sequence[str]) -> Tuple[int, int]:
    """How many units of the dev text are outside the vocabulary, and how many it has."""
    known = set(units)
    return sum(unit not in known for sentence in dev for unit in sentence), sum(map(len, dev))


def _report_unknown_words(dev: Sequence[Sequence[str]], units: Sequence[str], settings: ScorerSettings) -> float:
    unknown, total = _count_unknown(dev, units)
    share = describe_share(unknown, total, "character" if settings.characters else "word")
    advice = advice_on_unknown_words(unknown / total, settings.open_vocabulary)
    level = logging.WARNING if advice and not settings.open_vocabulary else logging.INFO
    log.log(level, "%s", f"In the dev text, {share}.\n{advice}".rstrip())
    return unknown / total


def _foresee_unknown_words(corpus: TextCorpus, settings: ScorerSettings) -> None:
    share = corpus.new_word_share
    advice = advice_on_unknown_words(share, False)
    if advice:
        units = "characters" if settings.characters else "words"
        log.info("In more such text, about %.0f%% of the %s would be new; --dev_files counts them.", 100 * share, units)
        log.info("%s", advice)


def _open_vocabulary(
    settings: ScorerSettings,
    alphabet: Alphabet,
    source: _WordModel,
    units: Sequence[str],
    dev: Sequence[Sequence[str]],
) -> OpenVocabulary:
    unigrams = {unit: source.unigram(unit) for unit in units}
    corpus = source.corpus or sampled_corpus(units, np.array([unigrams[unit][1] for unit in units]), dev)
    unknown, total = _count_unknown(dev, units)
    share = (unknown + 1) / (total + 2) if dev else max(corpus.new_word_share, _LEAST_UNKNOWN_SHARE)
    return build_open_vocabulary(corpus, unigrams, alphabet, settings.characters, share)


def _check_output(settings: ScorerSettings) -> None:
    output = settings.output
    inputs = (*settings.text, *settings.words, *settings.dev_files, settings.lm, settings.vocab)
    check_destinations([(output, "--output")], inputs)
    if os.path.exists(output) and os.path.getsize(output) and not (output.endswith(".scorer") or _is_scorer(output)):
        raise UserError(f"--output {output} exists and is not a scorer. Give another name, or delete it.")


def _is_scorer(path: str) -> bool:
    try:
        read_scorer(path)
    except UserError:
        return False
    return True


def _in_memory(model: NgramModel, words: Sequence[str]) -> _WordModel:
    ids = {word: index for index, word in enumerate(model.words)}

    def unigram(word: str) -> Tuple[int, float]:
        return ids[word], 10 ** float(model.levels[0].probabilities[ids[word]])

    return _WordModel([len(level.keys) for level in model.levels], words, partial(write_trie, model), unigram)


def _estimate(settings: ScorerSettings, alphabet: Alphabet, dev: Sequence[Sequence[str]]) -> _WordModel:
    if len(settings.text) > 1 and not dev:
        log.info("The texts are pooled. With --dev_files, each would get the weight that suits those.")
    if set(map(os.path.realpath, settings.text)) & set(map(os.path.realpath, settings.dev_files)):
        log.warning("A file of --dev_files is also a --text, so it gets too much weight and no word seems unknown.")
    corpus = read_corpus(settings, alphabet, dev)
    model = word_model(corpus, settings)
    if len(model.levels) < 2:
        raise UserError("No pair of words is left after --prune and --top_k, and a scorer needs one. Prune less.")
    if len(model.levels) < settings.order:
        log.info("No %d-gram is left to store, so the order is %d.", len(model.levels) + 1, len(model.levels))
    return _in_memory(model, corpus.words)._replace(corpus=corpus)


def _existing_model(settings: ScorerSettings, alphabet: Alphabet) -> _WordModel:
    path = settings.lm
    if os.path.exists(path) and not os.path.isfile(path):
        raise UserError(f"--lm {path} is a folder or a pipe. Give the model as a file; an ARPA file may be gzipped.")
    if not read_head(path).startswith(SIGNATURE):
        spelling = ScorerSpelling(settings, alphabet)
        model = read_arpa(path, spelling.as_trained)
        spelling.report()
        words = _listed_words(settings, alphabet, set(model.words).__contains__) if settings.vocab else model.words
        if not settings.adds_to_lm:
            return _in_memory(model, words)
        trie = io.BytesIO()
        write_trie(model, trie)
        data = np.frombuffer(trie.getvalue(), np.uint8)
        return _extended(settings, alphabet, data, read_layout(data), words)
    if settings.drop_unknown_characters and not (settings.vocab or settings.adds_to_lm):
        log.warning("--drop_unknown_characters cannot change the words of a KenLM binary. Give its ARPA file or text.")
    with mapped(path) as data:
        return _binary_model(settings, alphabet, data)


def _binary_model(settings: ScorerSettings, alphabet: Alphabet, data: np.ndarray) -> _WordModel:
    path, layout = settings.lm, read_layout(data)
    ngrams = map_ngrams(data, layout)
    if not is_sound(ngrams):
        raise damage_error(path)

    def is_known(word: str) -> bool:
        return word_id(ngrams, word.encode("utf-8")) > UNKNOWN_WORD

    weights = DEFAULT_ALPHA, DEFAULT_BETA
    if settings.vocab:
        words = _listed_words(settings, alphabet, is_known)
    elif layout.has_word_strings:
        words = sorted(filter(is_known, set(data[layout.end :].tobytes().decode("utf-8", "replace").split("\0"))))
        if len(words) < layout.word_count:
            log.warning("%s names only %d of its %d words; it may be truncated.", path, len(words), layout.word_count)
    elif layout.end < len(data):
        scorer = read_scorer(path)
        words, weights = list(filter(is_known, _words_of(scorer, settings, alphabet))), (scorer.alpha, scorer.beta)
    else:
        raise UserError(f"{path} does not hold the spellings of its words. List them in a file, and add --vocab FILE.")
    if settings.adds_to_lm:
        return _extended(settings, alphabet, data, layout, words)._replace(weights=weights)

    def copy(file: IO[bytes]) -> None:
        file.write(data[:WORD_STRINGS_FLAG].tobytes() + b"\0")
        file.write(data[WORD_STRINGS_FLAG + 1 : layout.end].data)

    def unigram(word: str) -> Tuple[int, float]:
        index = word_id(ngrams, word.encode("utf-8"))
        return index, 10 ** log10_probability(ngrams, np.array([index], np.int32), 1)

    return _WordModel(layout.counts, words, copy, unigram, weights=weights)


def _words_of(scorer: Scorer, settings: ScorerSettings, alphabet: Alphabet) -> List[str]:
    """Its language model has only their hashes, so they are read from its vocabulary."""
    check_alphabet(scorer, alphabet)
    if scorer.open_vocabulary:
        fate = "is made again without its text, and is then weaker" if settings.open_vocabulary else "is left out"
        log.warning("The open vocabulary of %s %s. If you have its text, build from that.", scorer.path, fate)
    units = all_units(scorer.vocabulary, scorer.layout.counts[0] + _MOST_WORDS_WITHOUT_NGRAMS)
    return sorted(alphabet.decode(labels).rstrip(" ") for labels in units)


def _extended(
    settings: ScorerSettings, alphabet: Alphabet, data: np.ndarray, layout: Layout, words: Sequence[str]
) -> _WordModel:
    if layout.kind < TRIE:
        raise UserError(f"{settings.lm} is a probing model, which keeps no n-grams to add to. Give a trie or its ARPA.")
    corpus = read_corpus(replace(settings, order=len(layout.counts)), alphabet, [])
    extension = Extension(data, layout, corpus, settings)
    logs = extension.unigram_logs()

    def unigram(word: str) -> Tuple[int, float]:
        index = extension.word_id(word)
        return index, 10 ** logs[index]

    return _WordModel(extension.counts, sorted({*words, *corpus.words}), extension.write, unigram)


def _listed_words(settings: ScorerSettings, alphabet: Alphabet, is_known: Callable[[str], bool]) -> List[str]:
    """The words of --vocab that the model knows. The search could never choose the others."""
    spelling = ScorerSpelling(settings, alphabet)
    lines = (spelling.as_trained(without_sentence_marks(line)) for _, line in read_lines(settings.vocab))
    written = {word for line in lines for word in line.split(" ")}
    listed = {stored_spelling(word, alphabet, is_known) for word in written if word}
    known = sorted(filter(is_known, listed))
    if not known:
        raise UserError(f"{settings.lm} knows no word of {settings.vocab}. Its words must be in the alphabet's case.")
    if len(known) < len(listed):
        examples = ", ".join(repr(word[:40]) for word in sorted(listed.difference(known))[:5])
        log.warning(
            "Left out %d words that %s does not know, such as %s.", len(listed) - len(known), settings.lm, examples
        )
    return known


def write_weights(
    path: str, alpha: float, beta: float, open_weights: Optional[OpenWeights] = None, is_open: Optional[bool] = None
) -> None:
    """Store the alpha and beta of closed decoding, and perhaps an open scorer's other weights and how to decode it.

    A patched copy replaces the file, so a failure or a running reader does no harm.
    """
    for name, weight in [("alpha", alpha), ("beta", beta), *zip(OpenWeights._fields, open_weights or ())]:
        check_weight(name, weight)
    scorer, target = read_scorer(path), os.path.realpath(path)
    patches = {scorer.layout.end: trailer(scorer.bytes_mode, alpha, beta)}
    opened = scorer.open_vocabulary
    if opened:
        changed = replace(opened, weights=open_weights or opened.weights, in_use=given_or(is_open, opened.in_use))
        patches[opened.offset] = changed.header()
    elif open_weights or is_open:
        raise UserError(f"{path} has a closed vocabulary. Build it with `scorer --open_vocabulary`.")
    with replacing(target, durable=True) as file:
        for offset, patch in patches.items():
            file.write(scorer.ngrams.data[file.tell() : offset].data)
            file.write(patch)
        file.write(scorer.ngrams.data[file.tell() :].data)
        shutil.copymode(target, file.name)
